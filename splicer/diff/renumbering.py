"""Matching statements whatever their registers' numbers.

Masking the numbers alone would hide a swapped operand. So statements are aligned masked, and then count as equal only
if they agree with one renaming, one to one, for the whole function.
"""

import re
from collections import Counter
from collections.abc import Sequence

from splicer.diff.sequences import CommonRun, common_runs, pairs

_NUMBERED = re.compile(r"%(?!clock64\b|pm\d|envreg\d|reserved_smem)[A-Za-z_]++\d++(?![\w$])|\$L__[\w$]++", re.ASCII)
_RUN_SIZE = re.compile(r"<\d+>")


def renumbered_runs(before: Sequence[str], after: Sequence[str]) -> list[CommonRun]:
    runs = common_runs(list(map(_masked, before)), list(map(_masked, after)))
    names = {(i, j): list(zip(_names(before[i]), _names(after[j]), strict=True)) for i, j in pairs(runs)}
    votes = Counter(pair for named in names.values() for pair in named)
    renaming: dict[str, str] = {}
    taken = set()
    for (old, new), _ in votes.most_common():
        if old not in renaming and new not in taken:
            renaming[old] = new
            taken.add(new)
    agreed = []
    for (i, j), named in names.items():
        if all(renaming.get(old) == new for old, new in named):
            agreed.append(CommonRun(i, j, 1))
    return [*agreed, runs[-1]]


def _masked(key: str) -> str:
    return _NUMBERED.sub("\n", _RUN_SIZE.sub("<>", key) if key.startswith(".reg") else key)  # no key has a newline


def _names(key: str) -> list[str]:
    return _NUMBERED.findall(key)
