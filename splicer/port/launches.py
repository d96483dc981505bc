"""Which of an entry's launches are verified."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, prod
from pathlib import Path

from splicer.analysis.uniformity import WARP_LANES
from splicer.launch.capture_manifest import read_manifest
from splicer.launch.catalogue import ListedLaunch
from splicer.port.blocks import MOST_BLOCKS
from splicer.support import limits
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.tables import read_table

_MOST_LAUNCHES = 3  # of one block shape


@dataclass(frozen=True)
class ChosenLaunch:
    path: Path
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    memory_bytes: int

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
            alike = [alike[0], max(alike[1:-1], key=lambda launch: prod(launch.grid)), alike[-1]]
        chosen += alike
    return chosen, [skipped_launch(problem) for problem in problems[:1]]


def skipped_launch(problem: Diagnostic) -> Diagnostic:
    return Diagnostic("skipped-launch", f"a launch is left out: {problem.message}", problem.span, problem.hint)


def _chosen(launch: ListedLaunch) -> ChosenLaunch:
    outline = launch.outline
    return ChosenLaunch(launch.path, outline.grid, outline.block, sum(item.size for item in outline.memory.values()))


def _stated_block(launch: ListedLaunch) -> tuple[int, ...] | None:
    with suppress(SpliceError):
        if launch.capture:
            return tuple(read_manifest(launch.path).one("launch").numbers[3:6])
        return read_table(launch.path).extent("block", limits.BLOCK_THREADS)
    return None
