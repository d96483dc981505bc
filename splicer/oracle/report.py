"""Judging two payloads: every stage's comparison, the first difference, and every reason not to call it a match."""

import io
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from splicer.oracle.causes import Cause, find_causes
from splicer.oracle.payload import FLAWS, Mask, ProbePayload, Reports, read_reports, slot_places
from splicer.oracle.stage import StageComparison
from splicer.plan.probes.records import PayloadLayout, Record
from splicer.support.errors import Diagnostic
from splicer.verify.bit_patterns import contrast, hexadecimal, ulps_apart
from splicer.verify.verdict import DIFFERENT, IDENTICAL, INCONCLUSIVE, Difference, Verdict

UNREACHED = "not reached"
UNREPORTED = "not reported"
_FLAW_HINTS = {
    "short": "the dump is cut off, or the place lies outside it",
    "missing": "check that this build ran, with the grid and block of the launch that it was made for",
    "wrong-side": "give the original's first, and check that each run loaded its own build",
    "stale": "run the builds that were made together with this description",
    "overwritten": "something else uses that memory; choose another place",
}


@dataclass(frozen=True)
class StageDifference(Difference):
    """`call` counts the thread's earlier visits to the stage. `word` is the register's place among its words."""

    phase: int | None = None
    row: int | None = None
    column: int | None = None
    word: int | None = None

    @property
    def is_numeric(self) -> bool:
        return True


@dataclass
class StageReport:
    """`statuses` has a verdict's name for each stage, or says that it was not reached or not reported."""

    layout: PayloadLayout
    stages: list[StageComparison] = field(default_factory=list)
    statuses: dict[str, str] = field(default_factory=dict)
    doubts: list[Diagnostic] = field(default_factory=list)
    visits_needed: int = 0  # the room that the original lacked, if any

    @cached_property
    def first(self) -> StageComparison | None:
        """The stage that differs earliest in time, which in a loop need not be the earliest in the text."""
        return min(
            (stage for stage in self.stages if stage.differing), key=lambda stage: stage.first_time, default=None
        )

    @cached_property
    def causes(self) -> list[Cause]:
        return find_causes(self.first) if self.first else []

    def add_to(self, verdict: Verdict) -> None:
        verdict.register_bytes += sum(stage.compared_bytes for stage in self.stages)
        verdict.differences += [_difference(self.first)] if self.first else []
        verdict.doubts += self.doubts

    def npz(self) -> bytes:
        stream = io.BytesIO()
        arrays: dict[str, Any] = {}
        for stage in self.stages:
            arrays |= stage.arrays()
        np.savez(stream, **arrays)
        return stream.getvalue()

    def to_json(self) -> dict[str, object]:
        stages = [
            {
                "name": stage.name,
                "status": self.statuses[stage.name],
                "cut": stage.record.cut,
                "line": stage.record.line,
                "type": stage.geometry.type,
                "shape": list(stage.geometry.shape),
                "compared": stage.compared,
                "differing": stage.differing,
            }
            for stage in self.stages
        ]
        return {
            "stages": stages,
            "causes": [asdict(cause) for cause in self.causes],
            "ulp_histogram": self.first.ulp_histogram if self.first else {},
            "mismatch_map": self.first.mismatch_map.tolist() if self.first else None,
        }


def compare_payloads(
    layout: PayloadLayout, original: ProbePayload, spliced: ProbePayload, *, nans_are_equal: bool = True
) -> StageReport:
    report = StageReport(layout)
    doubts: dict[str, Diagnostic] = {}
    for record in layout.records:
        expected, found = (read_reports(layout, record, side) for side in (original, spliced))
        stage = StageComparison.of(layout, record, expected, found, nans_are_equal=nans_are_equal)
        sides = [(original, expected), (spliced, found)]
        absence = _absence(record, expected, found)
        own = list(_absence_doubts(record, absence) if absence else _doubts(layout, record, sides))
        for key, doubt in own:  # one of a kind says it, since the cause is seldom one stage's
            doubts.setdefault(key, doubt)
        report.stages.append(stage)
        report.statuses[record.stage] = absence or _status(stage, is_in_doubt=bool(own))
        if expected.counts.max() > record.visits:
            report.visits_needed = max(report.visits_needed, int(expected.counts.max()))
    report.doubts = list(doubts.values()) or list(_empty_doubts(report))
    return report


def _status(stage: StageComparison, *, is_in_doubt: bool) -> str:
    if stage.differing:
        return DIFFERENT
    return INCONCLUSIVE if is_in_doubt else IDENTICAL


def _absence(record: Record, expected: Reports, found: Reports) -> str | None:
    if expected.flaws or found.flaws or found.counts.any():
        return None
    if not expected.counts.any():
        return UNREACHED
    return UNREPORTED if record.is_by_hand else None


def _absence_doubts(record: Record, absence: str) -> Iterator[tuple[str, Diagnostic]]:
    if record.is_named and absence == UNREACHED:
        message = f"no probed block reached `{record.stage}`, at line {record.line}"
        yield record.stage, Diagnostic("stage-not-reached", message, hint="choose other blocks or inputs")
    elif record.is_named:
        yield record.stage, _unreported(f"the body of `{record.cut}` never reports `{record.stage}`", record)


def _unreported(message: str, record: Record) -> Diagnostic:
    hint = f"add SPLICE_STAGE({record.stage}, ...) to it; {record.cut}.h lists each stage's words"
    return Diagnostic("stage-not-reported", message, hint=hint)


def _doubts(
    layout: PayloadLayout, record: Record, sides: list[tuple[ProbePayload, Reports]]
) -> Iterator[tuple[str, Diagnostic]]:
    for payload, reports in sides:
        for flaw, where in reports.flaws.items():
            message = f"in {payload.origin}, {where.sum():,} records of `{record.stage}` {FLAWS[flaw]}"
            message += f", the first {_first(layout, where)}"
            yield payload.origin + flaw, Diagnostic(f"payload-{flaw}", message, hint=_FLAW_HINTS[flaw])
    (_, expected), (_, found) = sides
    if (uneven := expected.is_sound & found.is_sound & (expected.counts != found.counts)).any():
        counts = f"{expected.counts[uneven][0]} times in the original and {found.counts[uneven][0]} in the splice"
        message = f"`{record.stage}` is reported {counts}, {_first(layout, uneven)}"
        yield (
            "count",
            Diagnostic("stage-count", message, hint="each lane must report it whenever the original passes it"),
        )
    elif (most := expected.counts.max()) > record.visits:
        message = f"`{record.stage}` was reached {most:,} times, and its records are short: they hold {record.visits:,}"
        yield "room", Diagnostic("payload-short", message, hint=f"use `--visits {most}`")


def _empty_doubts(report: StageReport) -> Iterator[Diagnostic]:
    by_hand: dict[str | None, list[StageComparison]] = {}
    for stage in report.stages:
        if stage.record.is_by_hand and report.statuses[stage.name] != UNREACHED:
            by_hand.setdefault(stage.record.cut, []).append(stage)
    silent = [stages for stages in by_hand.values() if _compares_nothing(stages)]
    for stages in silent:
        example = min((stage.record for stage in stages), key=lambda record: record.stage[-1] in "abc")
        yield _unreported(f"the body of `{example.cut}` reports none of the probed stages", example)
    if not silent and _compares_nothing(report.stages):
        yield Diagnostic("stage-not-reached", "no probed block reached any stage", hint="choose other blocks or inputs")


def _compares_nothing(stages: list[StageComparison]) -> bool:
    return not any(stage.compared for stage in stages)


def _first(layout: PayloadLayout, where: Mask) -> str:
    blocks, warps = slot_places(layout)
    slot, lane = np.argwhere(where)[0]
    return f"in block {blocks[slot]}, warp {warps[slot]}, lane {lane}"


def _difference(stage: StageComparison) -> StageDifference:
    record = stage.record
    geometry = stage.geometry
    sample, lane, element = stage.first
    expected, found = int(stage.expected[stage.first]), int(stage.found[stage.first])
    block, warp, visit = (int(numbers[sample]) for numbers in (stage.block, stage.warp, stage.visit))
    row = int(geometry.rows[lane, element])
    column = int(geometry.columns[lane, element])
    word = geometry.word_of(element)
    place = f"row {row}, column {column}" if geometry.is_matrix else f"element {element}"
    holder = f"block {block}, warp {warp}, lane {lane}, word {word} ({record.registers[word]})"
    return StageDifference(
        "stage",
        f"`{record.stage}` is the first stage to differ, at {place}: "
        f"{contrast(expected, found, geometry.bits, geometry.float_type)}; "
        f"{holder}{f', visit {visit}' if record.visits > 1 else ''}",
        cut=record.cut,
        stage=record.stage,
        register=record.registers[word],
        block=block,
        warp=warp,
        lane=lane,
        call=visit,
        expected=hexadecimal(expected, geometry.bits),
        found=hexadecimal(found, geometry.bits),
        ulps=ulps_apart(expected, found, geometry.bits, geometry.float_type),
        count=stage.differing,
        phase=record.phase,
        row=row if geometry.is_matrix else None,
        column=column if geometry.is_matrix else None,
        word=word,
    )
