"""A diff in two columns."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, zip_longest

from splicer.diff import Diff, DiffRow, Hunk, hunks
from splicer.ptx import Edit

# A rewrite can change thousands of places, all alike.
MOST_HUNKS = 40


@dataclass(frozen=True)
class Columns:
    title: str
    pairs: list[tuple[DiffRow | None, DiffRow | None]]


def in_columns(diff: Diff, edits: Sequence[Edit]) -> tuple[list[Columns], int]:
    """The hunks, those of cuts always among them, and how many were left out. `edits` made the second module."""
    ends = [edit.end for edit in edits]
    growth = [0, *accumulate(len(edit.written_in(diff.before)) - (edit.end - edit.start) for edit in edits)]

    def line_after(line: int) -> int:
        offset = diff.before.line_start(line + 1) - 1
        return diff.after.line_of(offset + growth[bisect_right(ends, offset)])

    found = hunks(diff)
    kept = found[:MOST_HUNKS]
    for hunk in found[MOST_HUNKS:]:
        if any(change.cut for change in hunk.changes):
            kept.append(hunk)
    return [Columns(hunk.title, _pairs(hunk, line_after)) for hunk in kept], len(found) - len(kept)


def _pairs(hunk: Hunk, line_after: Callable[[int], int]) -> list[tuple[DiffRow | None, DiffRow | None]]:
    pairs: list[tuple[DiffRow | None, DiffRow | None]] = []
    for is_context, group in groupby(hunk.rows, key=lambda row: row.mark == " "):
        rows = list(group)
        if is_context:
            pairs += [(row, DiffRow(" ", row.line and line_after(row.line), row.text)) for row in rows]
        else:
            removed = [row for row in rows if row.mark == "-"]
            added = [row for row in rows if row.mark == "+"]
            pairs += zip_longest(removed, added)
    return pairs
