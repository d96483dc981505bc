"""Putting a page together. Its templates escape every value, so a user's names stay text."""

from collections.abc import Mapping, Sequence
from typing import Any

from splicer import __version__
from splicer.diff import Diff
from splicer.oracle.report import StageReport
from splicer.plan import Plan
from splicer.ptx import Edit
from splicer.report.columns import in_columns
from splicer.report.cycles import MachineView
from splicer.report.heat import SHADES, heat_maps
from splicer.report.kernel_map import map_kernel
from splicer.support.templates import render
from splicer.verify.verdict import Verdict

_JsonObject = Mapping[str, Any]


def build_page(
    plan: Plan,
    report: _JsonObject,
    baselines: _JsonObject,
    diff: Diff | None,
    edits: Sequence[Edit],
    verdict: Verdict | None,
    stages: StageReport | None,
    machine: MachineView,
) -> bytes:
    """`report` is the build's. `baselines` has, for a cut's name, its baseline's costs or else why there are none."""
    columns, left_out = in_columns(diff, edits) if diff else ([], 0)
    return _page(
        "report/build.html.j2",
        plan=plan,
        report=report,
        baselines=baselines,
        map=map_kernel(plan, _first_difference_line(plan, verdict, stages)),
        diff=diff,
        columns=columns,
        left_out=left_out,
        verdict=verdict,
        stages=stages,
        heat_maps=heat_maps(verdict, stages, plan.launch) if verdict else [],
        shades=SHADES,
        machine=machine,
    )


def index_page(batch: _JsonObject, links: Mapping[str, str]) -> bytes:
    """`links` has, for a build's folder, the address of its page."""
    return _page("report/index.html.j2", batch=batch, links=links)


def _page(template: str, **values: object) -> bytes:
    return render(template, version=__version__, **values).encode("utf-8", "replace")


def _first_difference_line(plan: Plan, verdict: Verdict | None, stages: StageReport | None) -> int | None:
    if stages and stages.first:
        return stages.first.record.line
    span = verdict.differences[0].span if verdict and verdict.differences else None
    return span.line if span and span.source is plan.kernel.source else None
