"""d4r's replay capture as a launch: a real frame's arguments and memory, taken just before one kernel ran."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from splicer.launch.capture_manifest import CaptureManifest, ManifestLine, read_manifest
from splicer.launch.dump_files import DumpFile, binary_files, launches_in
from splicer.launch.model import (
    ADDRESS_MODES,
    FILTERS,
    Buffer,
    Field,
    HasEntries,
    Image,
    Launch,
    Launchable,
    Pointer,
    Scalar,
    Surface,
    Texture,
)
from splicer.launch.reader import read_launch
from splicer.support import limits, reads
from splicer.support.errors import SpliceError
from splicer.support.files import PathLike, read_bytes
from splicer.support.tables import read_table

# Neither a capture nor a dump says how a texture is sampled. This file, beside the manifest, can.
SAMPLING = "sampling.toml"
_HANDLE_BYTES = 8


@dataclass(frozen=True)
class Capture:
    """A replay folder, and the launch-dump folder that holds its images."""

    folder: PathLike
    images: PathLike | None = None


@dataclass(frozen=True)
class CapturedLaunch(Launch):
    """Allocation N is the buffer `alloc-N`, and the image at byte 88 of the arguments is `arg088`."""

    assumptions: tuple[str, ...] = ()


LaunchSource = PathLike | Capture | Launch


def with_images(launch: PathLike | None, images: PathLike | None) -> PathLike | Capture | None:
    """What `--launch` and `--images` name together."""
    if images is None:
        return launch
    if launch is None or Path(launch).is_file():
        raise SpliceError("`--images` completes a replay capture", hint="name a replay-* folder with `--launch`")
    return Capture(launch, images)


def load_launch(source: LaunchSource, module: HasEntries) -> Launch:
    """A launch file or a capture. A capture's arguments are one block, which `module` says how to divide."""
    if isinstance(source, Launch):
        return source
    if isinstance(source, Capture):
        return read_capture(source, module)
    return read_capture(Capture(source), module) if Path(source).is_dir() else read_launch(Path(source))


def launch_assumptions(launch: Launch | None) -> tuple[str, ...]:
    return launch.assumptions if isinstance(launch, CapturedLaunch) else ()


def read_capture(capture: Capture, module: HasEntries) -> CapturedLaunch:
    reads.note_unknown()  # which files a capture has depends on its folders' listings
    manifest = read_manifest(Path(capture.folder))
    named = manifest.one("kernel")
    shape = manifest.one("launch")
    function = module.entry(named.words[0], named_at=named.span)
    gx, gy, gz, bx, by, bz, shared = shape.numbers
    if not prod((gx, gy, gz, bx, by, bz)):
        raise shape.error("a grid or block has no thread")
    limits.GRID_BLOCKS.check(gx * gy * gz, shape.span)
    limits.BLOCK_THREADS.check(bx * by * bz, shape.span)
    limits.SHARED_BYTES.check(shared, shape.span)

    buffers = _buffers(manifest)
    images = _images(manifest, capture)
    total = sum(buffer.size for buffer in buffers.values()) + sum(image.size for image in images.values())
    limits.BUFFER_BYTES.check(total, of=str(capture.folder))
    sampled = _sampled(manifest, images)
    arguments = manifest.one("args")
    return CapturedLaunch(
        function.name,
        (gx, gy, gz),
        (bx, by, bz),
        shared,
        buffers,
        images | sampled,
        _params(manifest, buffers, function),
        manifest.path,
        {"entry": named.span, "params": arguments.span, **dict.fromkeys(("grid", "block", "shared"), shape.span)},
        tuple(_assumptions(manifest, sampled)),
    )


def _buffers(manifest: CaptureManifest) -> dict[str, Buffer]:
    sizes = binary_files(manifest.path.parent)
    buffers = {}
    for line in manifest.every("alloc"):
        index, _, size = line.numbers
        path = manifest.path.with_name(f"alloc-{index}.bin")
        if path.stem in buffers:
            raise line.error(f"allocation {index} is listed twice")
        if sizes.get(path) != size:
            found = f"holds {sizes[path]:,}" if path in sizes else "is missing"
            raise line.error(f"allocation {index} has {size:,} bytes, but {path} {found}")
        buffers[path.stem] = Buffer(size, file=path)
    return buffers


def _params(
    manifest: CaptureManifest, buffers: Mapping[str, Buffer], function: Launchable
) -> tuple[dict[int, Field], ...]:
    stated = manifest.one("args")
    data = read_bytes(manifest.path.with_name("args.bin"), limits.ARGUMENT_BYTES, named_at=stated.span)
    extents = [(start, start + parameter.size) for parameter, start in function.parameter_offsets.items()]
    needed = extents[-1][1] if extents else 0
    if len(data) != stated.numbers[0]:
        raise stated.error(f"the arguments have {stated.numbers[0]:,} bytes, but args.bin holds {len(data):,}")
    if not needed <= len(data) < needed + 16:  # a struct of them may be padded
        message = f"the capture has {len(data):,} bytes of arguments, but {function.name} takes {needed:,}"
        raise stated.error(message, "it is of another version of the kernel")

    fields: dict[int, Field] = {offset: Scalar("u8", byte) for offset, byte in enumerate(data)}
    for line in manifest.every("pointer", "surface", "texture"):
        offset = line.numbers[0]
        if not any(start <= offset <= end - _HANDLE_BYTES for start, end in extents):
            raise line.error(f"no parameter of {function.name} has 8 bytes at {offset}")
        if not all(isinstance(fields.pop(byte, None), Scalar) for byte in range(offset, offset + _HANDLE_BYTES)):
            raise line.error(f"the argument at {offset} overlaps an earlier one")
        fields[offset] = _resource(line, buffers)
    params = []
    for start, end in extents:
        params.append({at - start: fields[at] for at in range(start, end) if at in fields})
    return tuple(params)


def _resource(line: ManifestLine, buffers: Mapping[str, Buffer]) -> Field:
    if line.keyword != "pointer":
        return (Texture if line.keyword == "texture" else Surface)(_image_name(line))
    _, index, delta = line.numbers
    name = f"alloc-{index}"
    if name not in buffers:
        raise line.error(f"there is no allocation {index}")
    if delta > buffers[name].size:
        raise line.error(f"this points {delta:,} bytes into an allocation of {buffers[name].size:,}")
    return Pointer(name, delta)


def _image_name(line: ManifestLine) -> str:
    return f"arg{line.numbers[0]:03}"


def _images(manifest: CaptureManifest, capture: Capture) -> dict[str, Image]:
    lines = manifest.every("surface", "texture")
    if not lines:
        return {}
    if capture.images is None:
        message = f"the launch has a {lines[0].keyword}, and a capture holds no images"
        raise lines[0].error(message, "give the launch-dump folder of the same run with `--images`")
    files = {(file.kind, file.argument): file for file in _dumped_launch(manifest, Path(capture.images))}
    images = {}
    for line in lines:
        file = files.get((line.keyword, line.numbers[0]))
        if file is None:
            raise line.error(f"{capture.images} has no file for this {line.keyword}", "dump the launch again")
        if file.pixel_format is None or file.damage:
            message = file.damage or f"{file.path} has a pixel format that is not supported"
            raise line.error(message, "dump the launch again, or describe it in a launch file")
        # A dump is taken afterwards. A surface that began with the right answer would hide a store that was dropped.
        images[_image_name(line)] = Image(
            *file.shape[:2], file.pixel_format, file=file.path if file.kind == "texture" else None
        )
    return images


def _dumped_launch(manifest: CaptureManifest, folder: Path) -> list[DumpFile]:
    """A capture and a dump of one run share the launch's number."""
    named = manifest.one("kernel")
    launches = {files[0].launch: files for files in launches_in(binary_files(folder)).get(named.words[0], [])}
    numbered = re.match(r"replay-([0-9]{1,10})-", manifest.path.resolve().parent.name)
    if numbered and int(numbered[1]) in launches:
        return launches[int(numbered[1])]
    if len(launches) == 1:
        return launches.popitem()[1]
    message = f"{folder} has {len(launches)} launches of this kernel, and none with the capture's number"
    raise named.error(message, "use the dump of the same run, or a folder with the files of one launch")


def _sampled(manifest: CaptureManifest, images: Mapping[str, Image]) -> dict[str, Image]:
    path = manifest.path.with_name(SAMPLING)
    if not path.exists():
        return {}
    table = read_table(path)
    sampled = {}
    table.allow([_image_name(line) for line in manifest.every("texture")])
    for name in table:
        item = table.table(name)
        item.allow(("filter", "normalized", "address"))
        sampled[name] = replace(
            images[name],
            filter=item.choice("filter", FILTERS if images[name].pixel.kind not in ("u", "i") else ["point"], "point"),
            normalized=item.get("normalized", bool, False),
            address=item.choice("address", ADDRESS_MODES, "clamp"),
        )
    return sampled


def _assumptions(manifest: CaptureManifest, sampled: Mapping[str, Image]) -> Iterator[str]:
    textures = [_image_name(line) for line in manifest.every("texture")]
    if textures:
        yield "the textures were the same before the captured launch as in the dump taken after it"
    if unstated := [name for name in textures if name not in sampled]:
        yield f"{', '.join(unstated)}: point sampling, pixel coordinates, clamped; {SAMPLING} can say otherwise"
    if manifest.every("surface"):
        yield "the surfaces began as zeros, since a dump holds only what they became"
