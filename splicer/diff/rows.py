"""A diff laid out as rows with context, for any display."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from splicer.diff.model import Diff, Excerpt, Replacement, Summary
from splicer.recipe.registers import as_runs

_EDGE_LINES = 4  # shown at each end of a folded stretch
_MOST_NAMES = 10
_WIDTH = 400


@dataclass(frozen=True)
class DiffRow:
    """`line` counts in the second module for `+`, else in the first. It is None in a folded stretch's summary."""

    mark: Literal[" ", "-", "+"]
    line: int | None
    text: str


@dataclass
class Hunk:
    """Changes that lie close together."""

    changes: list[Replacement]
    rows: list[DiffRow] = field(default_factory=list)

    @property
    def title(self) -> str:
        first = self.changes[0]
        cuts = [f"cut {change.cut}" for change in self.changes if change.cut]
        return ", ".join([*cuts, *([f"in {first.function}"] if first.function else [])])


def hunks(diff: Diff, context: int = 3) -> list[Hunk]:
    found: list[Hunk] = []

    def unchanged(start: int, stop: int) -> None:
        lines = range(max(start, 1), min(stop, diff.before.line_count + 1))
        found[-1].rows.extend(DiffRow(" ", line, _clipped(diff.before.line_text(line))) for line in lines)

    shown = 0  # the first line after the last change
    for change in diff.changes:
        start = change.before.lines.start
        if not found or start - shown > 2 * context:
            if found:
                unchanged(shown, shown + context)
            found.append(Hunk([]))
            shown = start - context
        unchanged(shown, start)
        found[-1].changes.append(change)
        found[-1].rows += [*side_rows(change.before, "-"), *side_rows(change.after, "+")]
        shown = max(shown, change.before.lines.stop)
    if found:
        unchanged(shown, shown + context)
    return found


def side_rows(side: Excerpt, mark: Literal["-", "+"]) -> list[DiffRow]:
    span = side.span
    source = side.span.source

    def row(line: int) -> DiffRow:
        start = source.line_start(line)
        end = min(source.line_start(line + 1), span.end)
        if source.text[start : span.start].strip():  # the line begins with a statement that has not changed
            start = span.start
        return DiffRow(mark, line, _clipped(source.text[start:end].rstrip()))

    if side.summary is None:
        return list(map(row, side.lines))
    summary = (DiffRow(mark, None, text) for text in _summary_lines(side, side.summary))
    return [*map(row, side.lines[:_EDGE_LINES]), *summary, *map(row, side.lines[-_EDGE_LINES:])]


def _summary_lines(side: Excerpt, summary: Summary) -> Iterator[str]:
    facts = [f"lines {side.lines[0]} to {side.lines[-1]}", f"{side.statements:,} statements"]
    if summary.phases:
        first, last = summary.phases
        facts.append(f"phase {first}" if first == last else f"phases {first} to {last}")
    if summary.mma:
        facts.append(f"{summary.mma} mma")
    if summary.calls:
        facts.append(f"calls {_some(summary.calls)}")
    yield ", ".join(facts)
    for title, names in (("live-in", summary.live_in), ("live-out", summary.live_out)):
        if names is not None:
            yield f"{title} ({len(names)}): {_some(tuple(as_runs(names)))}".rstrip()


def _some(names: tuple[str, ...]) -> str:
    return " ".join(names[:_MOST_NAMES]) + (" and more" if len(names) > _MOST_NAMES else "")


def _clipped(text: str) -> str:
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]} ... ({len(text):,} characters)"
