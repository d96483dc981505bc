"""A diff in two columns."""

from dataclasses import dataclass
from itertools import groupby, zip_longest

from splicer.diff import Diff, Hunk, Row, hunks

# A rewrite can change thousands of places, all alike.
MOST_HUNKS = 40


@dataclass(frozen=True)
class Columns:
    title: str
    pairs: list[tuple[Row | None, Row | None]]


def in_columns(diff: Diff) -> tuple[list[Columns], int]:
    """The hunks, those of cuts always among them, and how many were left out."""
    found = hunks(diff)
    kept = [hunk for index, hunk in enumerate(found) if index < MOST_HUNKS or any(c.cut for c in hunk.changes)]
    return [Columns(hunk.title, _pairs(hunk)) for hunk in kept], len(found) - len(kept)


def _pairs(hunk: Hunk) -> list[tuple[Row | None, Row | None]]:
    pairs: list[tuple[Row | None, Row | None]] = []
    for is_context, group in groupby(hunk.rows, key=lambda row: row.mark == " "):
        rows = list(group)
        if is_context:
            pairs += [(row, Row(" ", row.line and _line_after(hunk, row.line), row.text)) for row in rows]
        else:
            pairs += zip_longest(*([row for row in rows if row.mark == mark] for mark in "-+"))
    return pairs


def _line_after(hunk: Hunk, line: int) -> int:
    """An unchanged line's number in the second module."""
    passed = [change for change in hunk.changes if change.before.lines.stop <= line]
    if passed:
        return line + passed[-1].after.lines.stop - passed[-1].before.lines.stop
    return line + hunk.changes[0].after.lines.start - hunk.changes[0].before.lines.start
