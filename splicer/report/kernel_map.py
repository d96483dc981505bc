"""A kernel from its first instruction to its last: live registers, phases and cuts, in the picture's units."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from math import floor, log10

from splicer.analysis.phases import Phase
from splicer.plan import Cut, Plan

WIDTH, HEIGHT = 1080, 150
_LABEL_GAP = 18


@dataclass(frozen=True)
class PhaseMark:
    phase: Phase
    x: float
    width: float
    live: int
    is_cut: bool
    is_labelled: bool


@dataclass(frozen=True)
class CutMark:
    cut: Cut
    x: float
    width: float


@dataclass(frozen=True)
class KernelMap:
    """`outline` runs along the most registers live in each column. `flag` is where the first difference shows."""

    outline: list[tuple[float, float]]
    peak: int
    levels: dict[int, float]  # a count of registers, and its y
    lines: list[tuple[int, float]]  # a line's number, and its x
    phases: list[PhaseMark]
    cuts: list[CutMark]
    flag: float | None
    width: int = WIDTH
    height: int = HEIGHT


def map_kernel(plan: Plan, flagged_line: int | None = None) -> KernelMap:
    kernel = plan.kernel
    instructions = kernel.body.instructions
    live = dict(kernel.liveness.counts())
    positions = [i.position for i in instructions]
    counts = [live[i] for i in instructions]
    unit = WIDTH / len(instructions)
    step = _round_step(max(counts) / 4)
    top = (max(counts) // step + 1) * step

    def x_of(position: int) -> float:
        return bisect_left(positions, position) * unit

    def y_of(count: int) -> float:
        return HEIGHT * (1 - count / top)

    edges = sorted({column * len(counts) // WIDTH for column in range(WIDTH + 1)})
    outline = []
    for start, end in pairwise(edges):
        y = y_of(max(counts[start:end]))
        outline += [(start * unit, y), (end * unit, y)]
    phases = []
    labelled_at = float(-_LABEL_GAP)
    for phase in kernel.phases:
        x = x_of(phase.start)
        width = len(phase.instructions) * unit
        has_room = x + width / 2 - labelled_at >= _LABEL_GAP
        labelled_at = x + width / 2 if has_room else labelled_at
        is_cut = any(phase.start in cut.range for cut in plan.cuts)
        phases.append(PhaseMark(phase, x, width, live[phase.instructions[0]], is_cut, has_room))
    ticks = sorted({tick * (len(instructions) - 1) // 8 for tick in range(9)})
    return KernelMap(
        outline=outline,
        peak=max(counts),
        levels={count: y_of(count) for count in range(0, top + 1, step)},
        lines=[(instructions[index].line, index * unit) for index in ticks],
        phases=phases,
        cuts=[CutMark(cut, x_of(cut.range.start), len(cut.range.instructions) * unit) for cut in plan.cuts],
        flag=flagged_line and bisect_left(instructions, flagged_line, key=lambda i: i.line) * unit,
    )


def _round_step(least: float) -> int:
    """The smallest of 1, 2, 5, 10, 20 and so on that is at least this."""
    power: int = 10 ** floor(log10(max(least, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
