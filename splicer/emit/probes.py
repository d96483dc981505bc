"""Probes in PTX: the start of a probed kernel, and the code that reports one stage."""

import re
from collections.abc import Iterator, Sequence

from splicer.analysis.ranges import Range
from splicer.plan import Cut
from splicer.plan.probes import records
from splicer.plan.probes.records import Record
from splicer.plan.probes.stages import Stage, words_of
from splicer.plan.probing import Probing
from splicer.ptx import Edit, Function
from splicer.support.templates import render

_PARAMETER = "__splice_probes"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def entry_edits(probing: Probing, stages: Sequence[Stage], build_id: int, *, has_clock: bool) -> Iterator[Edit]:
    """What makes the entry start its records and report `stages`. Only the original keeps a clock."""
    kernel = probing.plan.kernel
    place = probing.place
    if place.is_own:
        yield _added_parameter(kernel.function)
    parameter = _PARAMETER if place.is_own else list(kernel.function.parameter_offsets)[place.param].name
    values = {"layout": probing.layout, "place": place, "parameter": parameter, "build_id": build_id}
    start = render("ptx/probe_start.ptx.j2", format=records, **values)
    yield _before(kernel.function, Range.whole(kernel).start, start)
    by_name = {record.stage: record for record in probing.layout.records}
    for stage in stages:
        yield _before(kernel.function, stage.position, _probe(stage, by_name[stage.name], has_clock))


def body_edits(cut: Cut) -> Iterator[Edit]:
    """The probes of a body that stays PTX."""
    for stage in cut.stages:
        yield _before(cut.range.kernel.function, stage.position, _probe(stage, cut.records[stage.name], False))


def _probe(stage: Stage, record: Record, has_clock: bool) -> str:
    words = [(operand, part) for operand in stage.operands for part in range(words_of(operand))]
    return render("ptx/probe.ptx.j2", format=records, record=record, words=words, has_clock=has_clock)


def _before(function: Function, position: int, text: str) -> Edit:
    """Just after the statement before, so that a jump to a label at `position` does not pass through it."""
    at = function.body.statements[position - 1].end if position else (function.body_span or function.span).start
    return Edit(at, at, "\n" + text.rstrip("\n"))


def _added_parameter(function: Function) -> Edit:
    header = function.header_span
    added = f"\n\t.param .u64 {_PARAMETER}\n"
    text = _COMMENT.sub(lambda comment: " " * len(comment[0]), header.text)
    found = re.search(r"\.entry\s+[^\s(]+(\s*\([^)]*)?", text)
    assert found, "an entry's header names it"
    at = header.start + len(text[: found.end()].rstrip())
    if not found[1]:  # it has no list of parameters
        return Edit(at, at, f"({added})")
    separator = "," if function.parameter_offsets else ""
    return Edit(at, at, separator + added.rstrip())
