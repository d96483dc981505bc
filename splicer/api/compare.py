"""`splice compare`: two dumps, byte for byte, and stage by stage if an oracle's builds wrote them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from splicer.oracle.dump_bytes import FileComparison, compare_files, read_part
from splicer.oracle.dump_pairs import Dump, Pairing, pair_files
from splicer.oracle.probe_file import SIDES, ProbeFile, read_probe_file
from splicer.oracle.report import StageReport, compare_payloads
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.file_names import PAYLOAD_FILE, PROBE_FILE
from splicer.support.files import PathLike
from splicer.support.outputs import Inputs, write_output
from splicer.verify.verdict import Verdict

Spot = tuple[Path, int] | None  # a file, and where a payload starts in it


@dataclass
class Compared:
    """`stages` is of the first launch that differs, or else of the first that is in doubt, or else of the last."""

    verdict: Verdict = field(default_factory=Verdict)
    files: list[FileComparison] = field(default_factory=list)
    stages: StageReport | None = None

    def to_json(self) -> dict[str, object]:
        files = [file.to_json() for file in self.files]
        return {**self.verdict.to_json(), "files": files, **(self.stages.to_json() if self.stages else {})}


def compare(
    first: PathLike, second: PathLike, *, oracle: PathLike | None = None, kernel: str = "", npz: PathLike | None = None
) -> Compared:
    """Compare two files, two folders of `splice run` or of d4r's launch dumps, or the two builds of an oracle.

    With `oracle`, the folder of the builds that made the dumps, the original's dump comes first.
    """
    paths, compared = (Path(first), Path(second)), Compared()
    _check_paths(compared.verdict, paths)
    if oracle is None and all((path / PROBE_FILE).exists() for path in paths):
        spots: list[Spot] = [(path / PAYLOAD_FILE, 0) if (path / PAYLOAD_FILE).is_file() else None for path in paths]
        _compare_stages(compared, read_probe_file(paths[0]), paths, spots)
        compared.verdict.assumptions.append("the outputs agree: these folders hold only the stages")
    elif oracle is not None:
        _compare_probed(compared, read_probe_file(Path(oracle)), paths)
    else:
        is_files = paths[0].is_file()
        pairings = [Pairing(paths[0].name, paths)] if is_files else pair_files(*(Dump.read(p, kernel) for p in paths))
        compared.files = [compare_files(compared.verdict, pairing) for pairing in pairings]
    if not compared.verdict.compared_bytes and not compared.verdict.doubts and not compared.verdict.differences:
        message = f"{paths[0]} and {paths[1]} hold no dumped byte{f' of a kernel `{kernel}`' * bool(kernel)}"
        compared.verdict.doubts.append(Diagnostic("nothing-compared", message, hint="check that the runs wrote there"))
    if npz and compared.stages is None:
        raise SpliceError("`--npz` exports stages, and there are none", hint="name the builds with `--oracle`")
    if npz and compared.stages:
        folders = [*paths, *((Path(oracle), Path(oracle, SIDES[0])) if oracle else ())]
        inputs = [*paths, *(folder / name for folder in folders for name in (PAYLOAD_FILE, PROBE_FILE))]
        inputs += [path for file in compared.files for path in file.paths if path]
        compared.verdict.warnings += write_output(Path(npz), compared.stages.npz(), Inputs(inputs))
    return compared


def _check_paths(verdict: Verdict, paths: tuple[Path, Path]) -> None:
    for path in paths:
        if not path.is_dir() and not path.is_file():
            raise SpliceError(f"there is no file or folder {path}", code="unreadable", hint="check the path")
    if paths[0].is_dir() != paths[1].is_dir():
        raise SpliceError("a file cannot be compared with a folder", hint="give two folders, or two files")
    if paths[0].samefile(paths[1]):
        verdict.warnings.append(Diagnostic("same-dump", f"{paths[0]} is being compared with itself"))


def _compare_probed(compared: Compared, probes: ProbeFile, paths: tuple[Path, Path]) -> None:
    """Each launch's stages, then all else that the kernel's dumps hold."""
    if paths[0].is_file():  # the buffer alone
        _compare_stages(compared, probes, paths, [(path, probes.place.start) for path in paths])
        skipped = range(probes.place.start, probes.place.end)
        compared.files = [compare_files(compared.verdict, Pairing(probes.place.buffer, paths), skipped)]
        return
    dumps = [Dump.read(path).of_entry(probes.entry) for path in paths]
    launches = list(zip(*(dump.payload_places(probes.place) for dump in dumps), strict=False))
    for spots in launches:
        _compare_stages(compared, probes, paths, list(spots))
    places = {spot[0]: range(spot[1], spot[1] + probes.place.size) for spots in launches for spot in spots if spot}
    for pairing in pair_files(*dumps):
        skipped = next((places[path] for path in pairing.paths if path in places), range(0))
        compared.files.append(compare_files(compared.verdict, pairing, skipped))


def _compare_stages(compared: Compared, probes: ProbeFile, paths: tuple[Path, Path], spots: list[Spot]) -> None:
    verdict, payloads = compared.verdict, []
    for side, (path, spot) in enumerate(zip(paths, spots, strict=True)):
        if spot is None:
            hint = "dump a launch of the probed build, and give the builds' folder with `--oracle`"
            verdict.doubts.append(Diagnostic("payload-missing", f"{path} has no payload of {probes.entry}", hint=hint))
        data = read_part(*spot, probes.layout.size) if spot else np.zeros(0, np.uint8)
        payloads.append(probes.payload(side, data, str(spot and spot[0])))
    if None in spots:
        return
    report, earlier = compare_payloads(probes.layout, *payloads), compared.stages
    report.add_to(verdict)
    verdict.comparisons.append(f"the stages in {payloads[1].origin} against those in {payloads[0].origin}")
    if earlier is None or (not earlier.first and (report.first or not earlier.doubts)):
        compared.stages = report
