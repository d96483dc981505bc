"""Judging a folder of `splice run` by d4r's dump of the same launch: our model against the user's own GPU.

Textures are left out. The run took them from the dump, so they would agree whatever the kernel did.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from splicer.launch.capture_images import image_name
from splicer.launch.contents import pack_ten_bits
from splicer.launch.dump_files import DumpFile
from splicer.oracle.dump_bytes import DAMAGED, FileComparison, compare_files, difference_in, element_at, read_part
from splicer.oracle.dump_pairs import Dump, Pairing, float_type
from splicer.run.record import RunArgument, RunRecord, read_run_record
from splicer.support.errors import Diagnostic, Inconclusive, SpliceError, suggest
from splicer.verify.verdict import DIFFERENT, IDENTICAL, INCONCLUSIVE, Verdict

_CAPTURED_NAME = re.compile(r"alloc-[0-9]+|arg[0-9]{3,}")
_UNPACKED_PIXEL_BYTES = 16
_WHY_DIFFERENT = (
    "give `run` the card's `--target` and `--fp8`, and capture with d4r's native kernels off or exact; "
    "if it still differs, the model or ZLUDA does not do what PTX says"
)


@dataclass(frozen=True)
class _Sides:
    run: Dump
    record: RunRecord
    is_run_first: bool

    def pairing(self, name: str, dumped: DumpFile | None) -> Pairing:
        paths = self.run.others.get(name), dumped.path if dumped else None
        ordered = paths if self.is_run_first else (paths[1], paths[0])
        if dumped is None:
            return Pairing(name, ordered)
        return Pairing(name, ordered, type=float_type(dumped), damage=dumped.damage)


def compare_run(verdict: Verdict, run: Dump, dump: Dump, kernel: str, *, is_run_first: bool) -> list[FileComparison]:
    record = read_run_record(run.path) or _record_from_names(verdict, run, dump, kernel)
    if kernel not in record.entry:
        raise Inconclusive(f"{run.path} is a run of `{record.entry}`", code="nothing-compared", hint="drop `--kernel`")
    files = _dumped_launch(verdict, record, dump)
    verdict.comparisons.append(
        f"the run in {run.path} against launch {files[0].launch} of {record.entry} in {dump.path}"
    )
    verdict.assumptions += record.assumptions
    if record.changed is not None:
        verdict.assumptions.append("only some blocks ran, and the bytes that those did not change would agree too")
    if not record.has_written:
        message = f"the run in {run.path} changed no byte, so agreement would show nothing"
        verdict.doubts.append(Diagnostic("nothing-compared", message, hint="run other blocks, or another launch"))

    sides = _Sides(run, record, is_run_first)
    compared = [_compare(verdict, sides, name, dumped) for name, dumped in _pairs(record, files)]
    if verdict.differences:
        message = "the run is not what the GPU left in the dump"
        verdict.warnings.append(Diagnostic("model-differs", message, hint=_WHY_DIFFERENT))
    return compared


def _record_from_names(verdict: Verdict, run: Dump, dump: Dump, kernel: str) -> RunRecord:
    """A run of a capture names its files by argument and by allocation, which is enough where one launch fits."""
    sizes = {name: path.stat().st_size for name, path in run.others.items() if _CAPTURED_NAME.fullmatch(name)}
    fitting = []
    for launches in dump.launches.values():
        for files in launches:
            named = {argument.name: file for argument, file in zip(_captured_arguments(files), files, strict=True)}
            if kernel in files[0].kernel and sizes == {name: file.size for name, file in named.items()}:
                fitting.append(files)
    if len(fitting) != 1:
        message = f"{run.path} does not say which launch it ran, so its files cannot be paired with {dump.path}"
        raise SpliceError(message, hint="write it again with `splice run`")
    (files,) = fitting
    verdict.assumptions.append(f"{run.path}, which has no record of its launch, holds a run of every block")
    return RunRecord(files[0].kernel, files[0].launch, _captured_arguments(files), [], has_written=True)


def _captured_arguments(files: list[DumpFile]) -> list[RunArgument]:
    buffers = [file for file in files if file.kind == "buffer"]
    arguments = []
    for file in files:
        name = f"alloc-{buffers.index(file)}" if file.kind == "buffer" else image_name(file.argument)
        arguments.append(RunArgument(file.argument, file.kind, name))
    return arguments


def _dumped_launch(verdict: Verdict, record: RunRecord, dump: Dump) -> list[DumpFile]:
    launches = {files[0].launch: files for files in dump.launches.get(record.entry, [])}
    if record.number in launches:
        return launches[record.number]
    if not launches:
        message = f"{dump.path} has no launch of `{record.entry}`"
        raise Inconclusive(message, code="nothing-compared", hint=suggest(record.entry, dump.launches))
    if len(launches) > 1:
        message = f"{dump.path} has {len(launches)} launches of `{record.entry}`, and the run is not known to be of one"
        raise Inconclusive(message, code="nothing-compared", hint="run a launch of the capture that has this dump")
    number, files = launches.popitem()
    verdict.assumptions.append(f"launch {number}, the dump's only one of this kernel, had the run's inputs")
    return files


def _pairs(record: RunRecord, files: list[DumpFile]) -> list[tuple[str, DumpFile | None]]:
    """An allocation is dumped under its first argument alone. What the dump has and the run lacks is listed too."""
    unpaired = {(file.argument, file.kind): file for file in files if file.kind != "texture"}
    pairs: dict[str, DumpFile | None] = {}
    for argument in record.arguments:
        if argument.kind != "texture":
            dumped = unpaired.pop((argument.offset, argument.kind), None)
            pairs[argument.name] = pairs.get(argument.name) or dumped
    strays = [(f"{image_name(file.argument)} {file.kind}", file) for file in unpaired.values()]
    return [*pairs.items(), *strays]


def _compare(verdict: Verdict, sides: _Sides, name: str, dumped: DumpFile | None) -> FileComparison:
    pairing = sides.pairing(name, dumped)
    path = sides.run.others.get(name)
    if path is None or dumped is None:
        return compare_files(verdict, pairing)
    size = path.stat().st_size
    if damage := _damage(dumped, size, sides.record):
        hint = "check that the disk had room, and capture again"
        verdict.doubts.append(Diagnostic("damaged-file", damage, hint=hint))
        return FileComparison(name, pairing.paths, DAMAGED)
    if size != (dumped.pixels * _UNPACKED_PIXEL_BYTES if dumped.is_packed else dumped.size):
        return compare_files(verdict, pairing)

    ours = read_part(path, 0, size)
    theirs = read_part(dumped.path, 0, dumped.size)
    counted = sides.record.changed_bytes(name, size)
    if dumped.is_packed:
        ours = pack_ten_bits(ours.view(np.float32).reshape(-1, 4)).view(np.uint8)
        counted = None if counted is None else _by_pixel(counted, dumped)
    differs = ours != theirs if counted is None else (ours != theirs) & counted
    verdict.memory_bytes += ours.size if counted is None else int(np.count_nonzero(counted))
    left_blank = 0
    if dumped.kind == "surface":
        is_stored = _by_pixel(ours != 0, dumped)
        left_blank = int(np.count_nonzero(differs & ~is_stored))
        differs &= is_stored
    if left_blank:
        verdict.doubts.append(_blank_doubt(name, left_blank))
    if not differs.any():
        return FileComparison(name, pairing.paths, INCONCLUSIVE if left_blank else IDENTICAL)

    offset = int(differs.argmax())
    count = int(np.count_nonzero(differs))
    element = element_at(pairing, offset)
    values = [side[element.start : element.stop] for side in ((ours, theirs) if sides.is_run_first else (theirs, ours))]
    verdict.differences.append(difference_in(pairing, values, offset, count))
    return FileComparison(name, pairing.paths, DIFFERENT, count, offset)


def _damage(dumped: DumpFile, size: int, record: RunRecord) -> str | None:
    """A buffer's name has no size, but a run of the very launch that was dumped tells it."""
    if dumped.kind == "buffer" and dumped.launch == record.number and dumped.size < size:
        return f"{dumped.path} is cut off at {dumped.size:,} of {size:,} bytes"
    return dumped.damage


def _by_pixel(flags: NDArray[np.bool_], image: DumpFile) -> NDArray[np.bool_]:
    """For each byte of the dumped image, whether any flag of its pixel is set."""
    return np.repeat(flags.reshape(image.pixels, -1).any(axis=1), image.size // image.pixels)


def _blank_doubt(name: str, count: int) -> Diagnostic:
    message = f"in `{name}`, {count:,} bytes differ in pixels that the run left as zeros"
    hint = "a capture does not hold what a surface began with, so these may be older than the launch, or lost stores"
    return Diagnostic("unknown-surface", message, hint=hint)
