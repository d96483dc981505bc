"""The stage report on a terminal, for `oracle` and `compare`."""

from itertools import groupby
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.output import console, say, show_diagnostics, table
from splicer.support.errors import Exit

if TYPE_CHECKING:
    from splicer.oracle.report import StageReport
    from splicer.oracle.stage import StageComparison
    from splicer.verify.verdict import Verdict

Npz = Annotated[Path | None, typer.Option("--npz", metavar="FILE", help="Export the stages as NumPy matrices.")]

_STYLES = {Exit.DONE: "bold green", Exit.FAILED: "bold red", Exit.INCONCLUSIVE: "bold yellow"}
_MAP_ROWS = 32
_MAP_COLUMNS = 64
_BAR_WIDTH = 40
_MOST_FINDINGS = 8


def show_stages(report: "StageReport") -> None:
    """Neighbours with one status share a line, apart from the stage that matters."""
    rows = table("stages", "status", ">values", ">differ")
    for (status, is_first), group in groupby(report.stages, lambda s: (report.statuses[s.name], s is report.first)):
        stages = list(group)
        names = stages[0].name if len(stages) == 1 else f"{stages[0].name} to {stages[-1].name} ({len(stages)})"
        counts = sum(stage.compared for stage in stages), sum(stage.differing for stage in stages)
        rows.add_row(names, status, *(f"{count:,}" for count in counts), style="bold red" if is_first else None)
    console().print(rows)
    if report.first:
        _show_map(report.first)
        _show_histogram(report.first.ulp_histogram)
        for cause in report.causes:
            say(f"likely cause: {cause.message}", "bold")


def show_findings(verdict: "Verdict") -> None:
    show_diagnostics(verdict.warnings, "warning")
    show_diagnostics([difference.diagnostic for difference in verdict.differences[:_MOST_FINDINGS]], "error")
    show_diagnostics(verdict.doubts[:_MOST_FINDINGS], "note" if verdict.differences else "error")
    if more := len(verdict.differences[_MOST_FINDINGS:]) + len(verdict.doubts[_MOST_FINDINGS:]):
        say(f"and {more:,} more findings, which --json lists")
    for assumption in verdict.assumptions:
        say(f"assumes: {assumption}", "dim")


def show_verdict(verdict: "Verdict", summary: str) -> None:
    say(f"{verdict.name}: {summary}", _STYLES[verdict.exit_code])


def _show_map(stage: "StageComparison") -> None:
    from rich.text import Text

    counts = stage.mismatch_map
    rows, columns = stage.geometry.shape
    tall = ceil(rows / _MAP_ROWS)
    wide = ceil(columns / _MAP_COLUMNS)
    axes = "rows by columns" if stage.geometry.is_matrix else "lanes by elements"
    scale = f", {tall}x{wide} to a mark" if tall * wide > 1 else ""
    say(f"\n{stage.name}, line {stage.record.line}: {rows}x{columns} {stage.geometry.type}, {axes}{scale}")
    say(" " * 6 + "".join(f"{column:<8}" for column in range(0, columns, 8 * wide)).rstrip())
    for row in range(0, rows, tall):
        cells = (counts[row : row + tall, column : column + wide].max() for column in range(0, columns, wide))
        marks = (_mark(cell, len(stage.block)) for cell in cells)
        line = Text(f"{row:>5} {''.join(marks)}")
        line.highlight_regex(r"[#+]+", "bold red")
        console().print(line, soft_wrap=True)
    say(f"      # wrong in all {len(stage.block):,} samples, + in some, . in none", "dim")


def _mark(wrong: int, samples: int) -> str:
    if wrong < 0:
        return " "
    if wrong == 0:
        return "."
    return "#" if wrong == samples else "+"


def _show_histogram(histogram: dict[str, int]) -> None:
    if histogram:
        rows = table(">ulps", ">values", "")
        for name, count in histogram.items():
            rows.add_row(name, f"{count:,}", "#" * max(1, _BAR_WIDTH * count // max(histogram.values())))
        console().print(rows)
