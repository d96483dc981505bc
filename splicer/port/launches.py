"""Which of an entry's launches are verified."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, prod
from pathlib import Path

from splicer.analysis.uniformity import WARP_LANES
from splicer.launch.capture_manifest import MANIFEST
from splicer.launch.catalogue import ListedLaunch
from splicer.port.blocks import MOST_BLOCKS
from splicer.support import limits
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import read_source
from splicer.support.tables import read_table

_MOST_LAUNCHES = 3  # of one block shape
_BLOCK_IN_MANIFEST = re.compile(r"^launch(?: +[0-9]+){3}((?: +[0-9]{1,10}){3}) ", re.MULTILINE)


@dataclass(frozen=True)
class ChosenLaunch:
    path: Path
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    memory_bytes: int
    shared_bytes: int = 0  # dynamic

    @property
    def warps_run(self) -> int:
        return min(prod(self.grid), MOST_BLOCKS) * ceil(prod(self.block) / WARP_LANES)


def choose_launches(listed: Sequence[ListedLaunch]) -> tuple[list[ChosenLaunch], list[Diagnostic]]:
    """Of each block shape: the first, the last, and the largest between them. A warning tells of any that cannot serve.

    A capture's first frame resets the history, and so skips code that a later one runs. A build may rely on its
    block's shape, so none is chosen if some shape has no launch that can serve.
    """
    usable = [_chosen(launch) for launch in listed if launch.problem is None]
    shapes = list(dict.fromkeys(launch.block for launch in usable))
    problems = []
    for launch in reversed(listed):
        if problem := launch.problem:
            if not usable or _stated_block(launch) not in (None, *shapes):
                return [], [problem]
            problems.append(problem)
    chosen = []
    for shape in shapes:
        alike = [launch for launch in usable if launch.block == shape]
        if len(alike) > _MOST_LAUNCHES:
            alike = [alike[0], _largest_between(alike), alike[-1]]
        chosen += alike
    return chosen, [skipped_launch(problem) for problem in problems[:1]]


def skipped_launch(problem: Diagnostic) -> Diagnostic:
    return Diagnostic("skipped-launch", f"a launch is left out: {problem.message}", problem.span, problem.hint)


def _largest_between(launches: Sequence[ChosenLaunch]) -> ChosenLaunch:
    """More shared memory than either end has counts first: with the body's own, it may not fit the GPU."""
    first, *between, last = launches
    covered = max(first.shared_bytes, last.shared_bytes)
    return max(between, key=lambda launch: (max(launch.shared_bytes, covered), prod(launch.grid)))


def _chosen(launch: ListedLaunch) -> ChosenLaunch:
    outline = launch.outline
    memory_bytes = sum(item.size for item in outline.memory.values())
    return ChosenLaunch(launch.path, outline.grid, outline.block, memory_bytes, outline.shared)


def _stated_block(launch: ListedLaunch) -> tuple[int, ...] | None:
    """A manifest's comes from its bare text, since any other line may be the damaged one."""
    with suppress(SpliceError):
        if not launch.capture:
            return read_table(launch.path).extent("block", limits.BLOCK_THREADS)
        if stated := _BLOCK_IN_MANIFEST.search(read_source(launch.path / MANIFEST).text):
            return tuple(map(int, stated[1].split()))
    return None
