"""Judging two dumps: byte for byte, and stage by stage if an oracle's builds wrote them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from splicer.oracle.dump_bytes import FileComparison, compare_files, read_part
from splicer.oracle.dump_pairs import Dump, Pairing, pair_files
from splicer.oracle.probe_file import ProbeFile, read_probe_file
from splicer.oracle.report import StageReport, compare_payloads
from splicer.oracle.run_against_dump import compare_run
from splicer.support.errors import Diagnostic
from splicer.support.file_names import PAYLOAD_FILE, PROBE_FILE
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


def compare_dumps(paths: tuple[Path, Path], builds: Path | None, kernel: str) -> Compared:
    """`paths` are two files or two folders. `builds` is the folder of the oracle whose builds made them."""
    compared = Compared()
    if paths[0].samefile(paths[1]):
        compared.verdict.warnings.append(Diagnostic("same-dump", f"{paths[0]} is being compared with itself"))
    if builds is not None:
        _compare_probed(compared, read_probe_file(builds), paths)
    elif all((path / PROBE_FILE).exists() for path in paths):
        _compare_builds(compared, paths)
    else:
        _compare_plain(compared, paths, kernel)
    _doubt_if_empty(compared.verdict, paths, kernel)
    return compared


def _compare_plain(compared: Compared, paths: tuple[Path, Path], kernel: str) -> None:
    if paths[0].is_file():
        pairings = [Pairing(paths[0].name, paths)]
    else:
        first, second = (Dump.read(path) for path in paths)
        for run, dump in ((first, second), (second, first)):
            if run.is_run and dump.launches:
                with compared.verdict.doubting_if_inconclusive():
                    compared.files = compare_run(compared.verdict, run, dump, kernel, is_run_first=run is first)
                return
        pairings = pair_files(Dump.read(paths[0], kernel), Dump.read(paths[1], kernel))
    compared.files = [compare_files(compared.verdict, pairing) for pairing in pairings]


def _compare_builds(compared: Compared, paths: tuple[Path, Path]) -> None:
    """The two folders of an oracle, with the payloads of its own run."""
    spots: list[Spot] = [(path / PAYLOAD_FILE, 0) if (path / PAYLOAD_FILE).is_file() else None for path in paths]
    _compare_stages(compared, read_probe_file(paths[0]), paths, spots)
    compared.verdict.assumptions.append("the outputs agree: these folders hold only the stages")


def _compare_probed(compared: Compared, probes: ProbeFile, paths: tuple[Path, Path]) -> None:
    """Each launch's stages, then all else that the kernel's dumps hold."""
    if paths[0].is_file():  # the buffer alone
        _compare_stages(compared, probes, paths, [(path, probes.place.start) for path in paths])
        skipped = range(probes.place.start, probes.place.end)
        compared.files = [compare_files(compared.verdict, Pairing(probes.place.buffer, paths), skipped)]
        return
    dumps = [Dump.read(path).of_entry(probes.entry) for path in paths]
    launches = list(zip(*(dump.payload_places(probes.place) for dump in dumps), strict=False))
    places = {}
    for spots in launches:
        _compare_stages(compared, probes, paths, list(spots))
        for file, start in filter(None, spots):
            places[file] = range(start, start + probes.place.size)
    for pairing in pair_files(*dumps):
        skipped = next((places[path] for path in pairing.paths if path in places), range(0))
        compared.files.append(compare_files(compared.verdict, pairing, skipped))


def _compare_stages(compared: Compared, probes: ProbeFile, paths: tuple[Path, Path], spots: list[Spot]) -> None:
    verdict = compared.verdict
    payloads = []
    for side, (path, spot) in enumerate(zip(paths, spots, strict=True)):
        if spot is None:
            hint = "dump a launch of the probed build, and give the builds' folder with `--oracle`"
            verdict.doubts.append(Diagnostic("payload-missing", f"{path} has no payload of {probes.entry}", hint=hint))
        data = read_part(*spot, probes.layout.size) if spot else np.zeros(0, np.uint8)
        payloads.append(probes.payload(side, data, str(spot and spot[0])))
    if None in spots:
        return
    report = compare_payloads(probes.layout, *payloads)
    earlier = compared.stages
    report.add_to(verdict)
    verdict.comparisons.append(f"the stages in {payloads[1].origin} against those in {payloads[0].origin}")
    if earlier is None or (not earlier.first and (report.first or not earlier.doubts)):
        compared.stages = report


def _doubt_if_empty(verdict: Verdict, paths: tuple[Path, Path], kernel: str) -> None:
    if verdict.compared_bytes or verdict.doubts or verdict.differences:
        return
    message = f"{paths[0]} and {paths[1]} hold no dumped byte"
    if kernel:
        message += f" of a kernel `{kernel}`"
    verdict.doubts.append(Diagnostic("nothing-compared", message, hint="check that the runs wrote there"))
