"""Two PTX modules compared by statement, as data that a terminal or a page can show."""

from splicer.diff.compare import compare_edited, compare_modules
from splicer.diff.model import Diff, Excerpt, Ignore, Replacement, Summary
from splicer.diff.patch import unified_patch
from splicer.diff.rows import DiffRow, Hunk, hunks

__all__ = [
    "Diff",
    "DiffRow",
    "Excerpt",
    "Hunk",
    "Ignore",
    "Replacement",
    "Summary",
    "compare_edited",
    "compare_modules",
    "hunks",
    "unified_patch",
]
