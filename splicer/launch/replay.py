"""One launch of a d4r capture: a real frame's arguments and memory, taken just before the kernel ran."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from splicer.launch.capture_folder import CaptureFolder, replay_number
from splicer.launch.capture_images import read_images
from splicer.launch.capture_manifest import HANDLE_BYTES, CaptureManifest, ManifestLine, read_manifest
from splicer.launch.dump_files import binary_files
from splicer.launch.model import Buffer, CapturedLaunch, Field, Launchable, Pointer, Scalar, Surface, Texture
from splicer.support import limits
from splicer.support.files import read_bytes

_MOST_PADDING = 15  # bytes that a struct of the arguments may have after the last


@dataclass(frozen=True)
class Replay:
    """All that can be read without the kernel. `launch` has no parameters yet: they are one block, `fields`."""

    manifest: CaptureManifest
    launch: CapturedLaunch
    fields: Mapping[int, Field]

    def launch_of(self, function: Launchable) -> CapturedLaunch:
        """With the block divided among the kernel's parameters."""
        stated = self.manifest.one("args")
        size = stated.numbers[0]
        extents = [(start, start + parameter.size) for parameter, start in function.parameter_offsets.items()]
        needed = extents[-1][1] if extents else 0
        if not needed <= size <= needed + _MOST_PADDING:
            message = f"the capture has {size:,} bytes of arguments, but {function.name} takes {needed:,}"
            raise stated.error(message, "it is of another version of the kernel; capture with the same library")
        for line in _resource_lines(self.manifest):
            offset = line.numbers[0]
            if not any(start <= offset <= end - HANDLE_BYTES for start, end in extents):
                raise line.error(f"no parameter of {function.name} has 8 bytes at {offset}")
        params = []
        for start, end in extents:
            params.append({at - start: self.fields[at] for at in range(start, end) if at in self.fields})
        return replace(self.launch, params=tuple(params))


def read_replay(folder: Path, capture: CaptureFolder) -> Replay:
    """It reads no allocation and no image, only their sizes."""
    manifest = read_manifest(folder)
    shape = manifest.one("launch")
    gx, gy, gz, bx, by, bz, shared = shape.numbers
    if not prod((gx, gy, gz, bx, by, bz)):
        raise shape.error("a grid or block has no thread")
    limits.GRID_BLOCKS.check(gx * gy * gz, shape.span)
    limits.BLOCK_THREADS.check(bx * by * bz, shape.span)
    limits.SHARED_BYTES.check(shared, shape.span)

    arguments = _arguments(manifest)
    buffers = _buffers(manifest)
    images = read_images(manifest, arguments, capture)
    spans = dict.fromkeys(("grid", "block", "shared"), shape.span)
    spans |= {"entry": manifest.one("kernel").span, "params": manifest.one("args").span}
    launch = CapturedLaunch(
        manifest.kernel,
        (gx, gy, gz),
        (bx, by, bz),
        shared,
        buffers,
        images.images,
        path=manifest.path,
        spans=spans,
        assumptions=tuple(images.assumptions),
        number=replay_number(folder),
    )
    limits.BUFFER_BYTES.check(sum(item.size for item in launch.memory.values()), of=str(folder))
    return Replay(manifest, launch, _fields(manifest, arguments, buffers, images.names))


def _arguments(manifest: CaptureManifest) -> bytes:
    stated = manifest.one("args")
    data = read_bytes(manifest.path.with_name("args.bin"), limits.ARGUMENT_BYTES, named_at=stated.span)
    if len(data) != stated.numbers[0]:
        raise stated.error(f"the arguments have {stated.numbers[0]:,} bytes, but args.bin holds {len(data):,}")
    return data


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
            hint = "check that the disk had room, and capture again"
            raise line.error(f"allocation {index} has {size:,} bytes, but {path} {found}", hint)
        buffers[path.stem] = Buffer(size, file=path)
    return buffers


def _resource_lines(manifest: CaptureManifest) -> list[ManifestLine]:
    return manifest.every("pointer", "surface", "texture")


def _fields(
    manifest: CaptureManifest, arguments: bytes, buffers: Mapping[str, Buffer], image_names: Mapping[int, str]
) -> dict[int, Field]:
    fields: dict[int, Field] = {offset: Scalar("u8", byte) for offset, byte in enumerate(arguments)}
    for line in _resource_lines(manifest):
        offset = line.numbers[0]
        if offset + HANDLE_BYTES > len(arguments):
            raise line.error(f"the arguments do not have 8 bytes at {offset}")
        if not all(isinstance(fields.pop(byte, None), Scalar) for byte in range(offset, offset + HANDLE_BYTES)):
            raise line.error(f"the argument at {offset} overlaps an earlier one")
        if line.keyword == "pointer":
            fields[offset] = _pointer(line, buffers)
        else:
            fields[offset] = (Texture if line.keyword == "texture" else Surface)(image_names[offset])
    return fields


def _pointer(line: ManifestLine, buffers: Mapping[str, Buffer]) -> Pointer:
    _, index, delta = line.numbers
    name = f"alloc-{index}"
    if name not in buffers:
        raise line.error(f"there is no allocation {index}")
    if delta > buffers[name].size:
        raise line.error(f"this points {delta:,} bytes into an allocation of {buffers[name].size:,}")
    return Pointer(name, delta)
