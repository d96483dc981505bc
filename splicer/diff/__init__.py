"""Two PTX modules compared by statement, as data that a terminal or a page can show."""

from splicer.diff.compare import compare_edited, compare_modules
from splicer.diff.model import Change, Diff, Ignore, Side, Summary
from splicer.diff.patch import unified_patch
from splicer.diff.rows import Hunk, Row, hunks

__all__ = [
    "Change",
    "Diff",
    "Hunk",
    "Ignore",
    "Row",
    "Side",
    "Summary",
    "compare_edited",
    "compare_modules",
    "hunks",
    "unified_patch",
]
