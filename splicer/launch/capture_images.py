"""A captured launch's textures and surfaces. Its replay has only their handles; their pixels are in the dump."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from splicer.launch.capture_folder import TO_CAPTURE_IMAGES, CaptureFolder, replay_number
from splicer.launch.capture_manifest import HANDLE_BYTES, CaptureManifest, ManifestLine
from splicer.launch.dump_files import TEN_BIT_FORMAT, DumpFile
from splicer.launch.model import Image, TenBitImage
from splicer.launch.sampling import (
    SAMPLING_FILE,
    Sampling,
    default_sampling,
    describe_sampling,
    logged_sampling,
    stated_sampling,
)
from splicer.support import reads
from splicer.support.tables import Table, read_table

_UNSIGNED_BYTES = 1  # a CUarray_format
_AS_FRACTIONS = {"8u": "8unorm", "16u": "16unorm", "8i": "8snorm", "16i": "16snorm"}
_ON_PITCHED_MEMORY = "capture again with LinearInputs off (D4R_SHIM_LINEAR_INPUTS=0), so that input textures are arrays"


@dataclass
class CapturedImages:
    images: dict[str, Image] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # by argument
    sampling: dict[str, Sampling] = field(default_factory=dict)  # of the textures
    unread_logs: list[str] = field(default_factory=list)

    @property
    def assumptions(self) -> Iterator[str]:
        if self.sampling:
            yield "the textures were the same before the captured launch as in the dump taken after it"
        yield from describe_sampling(self.sampling)
        yield from (f"a log was not needed: {problem}" for problem in self.unread_logs)
        if len(self.images) > len(self.sampling):
            yield "the surfaces began as zeros, since a dump holds only what they became"


def image_name(argument: int) -> str:
    return f"arg{argument:03}"


def read_images(manifest: CaptureManifest, arguments: bytes, capture: CaptureFolder) -> CapturedImages:
    found = CapturedImages()
    lines = manifest.every("surface", "texture")
    if not lines:
        return found
    if capture.dump is None:
        message = f"the launch has a {lines[0].keyword}, and there is no dump/ with its pixels"
        elsewhere = "move a dump that lies elsewhere beside replay/, or name it to a command that has `--images`"
        raise lines[0].error(message, f"{TO_CAPTURE_IMAGES}; or {elsewhere}")
    dumped = {file.argument: file for file in _dumped_launch(manifest, capture)}
    stated = _sampling_file(manifest)
    surfaces: dict[int, str] = {}
    for line in lines:
        argument = line.numbers[0]
        file = _checked_file(line, dumped.get(argument), capture.dump)
        handle = int.from_bytes(arguments[argument : argument + HANDLE_BYTES], "little")
        name = image_name(argument)
        if line.keyword == "texture":
            sampling = _sampling(manifest, capture, argument, handle, stated)
            found.images[name], found.sampling[name] = _texture(file, sampling, line)
        else:
            name = surfaces.setdefault(handle, name) if handle else name  # two arguments may name one surface
            found.images[name] = _blank(file)
        found.names[argument] = name
    if any(sampling.is_default for sampling in found.sampling.values()):
        found.unread_logs = [log.problem for log in capture.logs if log.problem]
    return found


def _dumped_launch(manifest: CaptureManifest, capture: CaptureFolder) -> list[DumpFile]:
    """A replay and a dump of one run share the launch's number. A dump that the user named may be of another run."""
    launches = {files[0].launch: files for files in capture.dumped.get(manifest.kernel, [])}
    number = replay_number(manifest.path.parent)
    if number in launches:
        return launches[number]
    if len(launches) == 1 and (capture.images or number is None):
        return launches.popitem()[1]
    if not launches:
        hint = f"{TO_CAPTURE_IMAGES}, and with no D4R_CUDA_LAUNCH_STATS_FILTER that leaves it out"
        raise manifest.one("kernel").error(f"{capture.dump} has no launch of this kernel", hint)
    message = f"{capture.dump} has {len(launches)} launches of this kernel, and none with the capture's number"
    raise manifest.one("kernel").error(message, "use the dump of the same run; empty both folders before capturing")


def _checked_file(line: ManifestLine, file: DumpFile | None, dump: Path) -> DumpFile:
    if file is None or file.kind != line.keyword:
        hint = _ON_PITCHED_MEMORY if line.keyword == "texture" else "capture the launch again"
        is_bare = file is not None and file.kind == "buffer"
        held = "only bare memory, with no shape or format," if is_bare else "no file"
        raise line.error(f"{dump} has {held} for this {line.keyword}", hint)
    if file.pixel_format is None:
        raise line.error(f"{file.path} has a pixel format that is not supported", "describe it in a launch file")
    if file.damage:
        raise line.error(file.damage, "check that the disk had room, and capture again")
    return file


def _sampling_file(manifest: CaptureManifest) -> Table | None:
    path = manifest.path.with_name(SAMPLING_FILE)
    if not path.exists():
        reads.note(path, None)
        return None
    table = read_table(path)
    table.allow([image_name(line.numbers[0]) for line in manifest.every("texture")])
    return table


def _sampling(
    manifest: CaptureManifest, capture: CaptureFolder, argument: int, handle: int, stated: Table | None
) -> Sampling:
    sampling = default_sampling(manifest.kernel, argument)
    name = image_name(argument)
    table = stated.table(name) if stated is not None and name in stated else None
    if table is not None and {"filter", "normalized", "address"} <= set(table):
        return stated_sampling(table, sampling)
    number = replay_number(manifest.path.parent)
    with_launch = [log for log in capture.logs if (number, manifest.kernel) in log.launches]
    for log in with_launch or capture.logs:
        if creation := log.creation(handle, number, manifest.kernel):
            sampling = logged_sampling(creation, sampling)
            break
    return sampling if table is None else stated_sampling(table, sampling)


def _blank(file: DumpFile) -> Image:
    """A dump is taken afterwards. A surface that began with the right answer would hide a store that was dropped."""
    width, height, _ = file.shape
    cuda_format = TEN_BIT_FORMAT if file.format == TEN_BIT_FORMAT else None
    return Image(width, height, str(file.pixel_format), cuda_format=cuda_format)


def _texture(file: DumpFile, sampling: Sampling, line: ManifestLine) -> tuple[Image, Sampling]:
    image = replace(_blank(file), file=file.path)
    if file.is_packed:
        image = TenBitImage(**vars(image))
    is_scaled = file.format == _UNSIGNED_BYTES if sampling.as_integer is None else not sampling.as_integer
    for whole, fraction in _AS_FRACTIONS.items():
        if is_scaled and image.format.endswith(whole):
            image = replace(image, format=image.format.removesuffix(whole) + fraction)
    if sampling.filter == "linear" and image.pixel.kind in ("u", "i"):
        if not sampling.is_default:
            message = f"this texture is read as integers, which cannot be filtered, yet it has {sampling}"
            raise line.error(message, f'write `filter = "point"` or `as_integer = false` in a {SAMPLING_FILE}')
        sampling = replace(sampling, filter="point")
    return replace(image, filter=sampling.filter, normalized=sampling.normalized, address=sampling.address), sampling
