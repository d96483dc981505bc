"""Make a capture in d4r's layout by running launch files on the CPU, for trying `splice` with no game or GPU.

python extracted/samples/capture.py FOLDER PTX LAUNCH [PTX LAUNCH ...]
"""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from splicer.launch import Buffer, Field, Image, Launch, Pointer, Scalar, Texture, read_launch
from splicer.launch.capture_folder import DUMP_FOLDER, LOG_FOLDER, REPLAY_FOLDER
from splicer.launch.capture_manifest import MANIFEST
from splicer.launch.contents import contents
from splicer.launch.dump_files import format_code
from splicer.launch.model import FILTERS
from splicer.launch.sampling import CUDA_ADDRESS_MODES, NORMALIZED_COORDINATES, READ_AS_INTEGER
from splicer.ptx import Module, read_module
from splicer.run import Options, execute
from splicer.run.arguments import argument_fields, parameter_block
from splicer.support.files import write_files

_FIRST_ALLOCATION = 0x7F00_0000_0000
_ALLOCATION_STRIDE = 1 << 32
_FIRST_HANDLE = 0x7E00_0000_0000
_HANDLE_STRIDE = 0x100


def write_capture(folder: Path, runs: Iterable[tuple[Module, Launch]], options: Options | None = None) -> None:
    """The launches are numbered from 1. Each starts from its own memory, and they share their handles."""
    log = []
    for number, (module, launch) in enumerate(runs, 1):
        launch = _with_blank_surfaces(launch)
        entry = module.entry(launch.entry)
        fields = argument_fields(entry, launch)
        resources = {offset: item for offset, item in fields.items() if not isinstance(item, Scalar)}
        words = _words(resources)
        arguments = parameter_block(entry, launch, words.__getitem__)
        replay = folder / REPLAY_FOLDER / f"replay-{number:06}-{launch.entry}"
        write_files(replay, _replay_files(launch, arguments, resources, words))

        after = execute(module, launch, options or Options()).memory
        dumped = _dump_names(launch, resources, words)
        files = {
            f"launch-{number:03}-{launch.entry}-{tail}.bin": after[name].tobytes() for tail, name in dumped.items()
        }
        write_files(folder / DUMP_FOLDER, files)

        for item, handle in words.items():
            if isinstance(item, Texture):
                log.append(_creation_line(launch.images[item.image], handle))
        log.append(f"replay capture launch[{number}] {launch.entry} -> {replay}")
    write_files(folder / LOG_FOLDER, {"run.log": "".join(f"[d4r nvcuda] {line}\n" for line in log)})


def _with_blank_surfaces(launch: Launch) -> Launch:
    """A capture cannot say what a surface held, so its dump must not depend on that."""
    textures = {item.image for fields in launch.params for item in fields.values() if isinstance(item, Texture)}
    images = dict(launch.images)
    for name in images.keys() - textures:
        images[name] = replace(images[name], data=None, file=None, fills=())
    return replace(launch, images=images)


def _words(resources: Mapping[int, Field]) -> dict[Field, int]:
    """What stands in the arguments for each pointer and handle."""
    buffers = list(dict.fromkeys(item.buffer for item in resources.values() if isinstance(item, Pointer)))
    words: dict[Field, int] = {}
    for item in resources.values():
        if isinstance(item, Pointer):
            words[item] = _FIRST_ALLOCATION + buffers.index(item.buffer) * _ALLOCATION_STRIDE + item.offset
        else:
            words.setdefault(item, _FIRST_HANDLE + len(words) * _HANDLE_STRIDE)
    return words


def _replay_files(
    launch: Launch, arguments: bytes, resources: Mapping[int, Field], words: Mapping[Field, int]
) -> dict[str, str | bytes]:
    shape = " ".join(map(str, (*launch.grid, *launch.block, launch.shared)))
    lines = [f"kernel {launch.entry}", f"launch {shape}", f"args {len(arguments)}"]
    files: dict[str, str | bytes] = {"args.bin": arguments}
    indices: dict[str, int] = {}
    for offset, item in resources.items():
        if not isinstance(item, Pointer):
            lines.append(f"{_kind(item)} {offset}")
            continue
        if item.buffer not in indices:
            index = indices[item.buffer] = len(indices)
            buffer: Buffer = launch.buffers[item.buffer]
            files[f"alloc-{index}.bin"] = contents(buffer).tobytes()
            lines.append(f"alloc {index} {words[item] - item.offset:#x} {buffer.size}")
        lines.append(f"pointer {offset} {indices[item.buffer]} {item.offset}")
    return {**files, MANIFEST: "\n".join(lines) + "\n"}


def _dump_names(launch: Launch, resources: Mapping[int, Field], words: Mapping[Field, int]) -> dict[str, str]:
    """From the end of each file's name to what it holds. An allocation is dumped under its first argument alone."""
    names: dict[str, str] = {}
    for offset, item in resources.items():
        if isinstance(item, Pointer):
            if item.buffer not in names.values():
                place = f"base{words[item] - item.offset:#x}+{item.offset:#x}"
                names[f"arg{offset:03}-buffer-{place}-fmt-1"] = item.buffer
        elif not isinstance(item, Scalar):
            image = launch.images[item.image]
            shape = f"{image.width}x{image.height}x{image.pixel.channels}"
            names[f"arg{offset:03}-{_kind(item)}-{shape}-fmt{format_code(image)}"] = item.image
    return names


def _kind(handle: Field) -> str:
    return "texture" if isinstance(handle, Texture) else "surface"


def _creation_line(image: Image, handle: int) -> str:
    address = CUDA_ADDRESS_MODES.index(image.address)
    flags = NORMALIZED_COORDINATES if image.normalized else 0
    if image.pixel.kind in ("u", "i"):
        flags |= READ_AS_INTEGER
    sampling = f"addr={address},{address} filter={FILTERS.index(image.filter)} flags={flags:#x}"
    return f"cuTexObjectCreate type=0 {sampling} result=0 object={handle:#x}"


if __name__ == "__main__":
    if len(sys.argv) < 4 or len(sys.argv) % 2:
        sys.exit(__doc__)
    pairs = zip(sys.argv[2::2], sys.argv[3::2], strict=True)
    write_capture(Path(sys.argv[1]), [(read_module(Path(ptx)), read_launch(Path(launch))) for ptx, launch in pairs])
