"""The range that `splice new` cuts when it is given none.

Every word that crosses a call changes lanes, so the best range is the whole entry, which nothing crosses. Failing
that, it is the one that leaves the fewest products behind and is called least often.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

from splicer.analysis.flow import Block, chain, reach
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import nearest_safe
from splicer.lift.renaming import lasting_doubt
from splicer.plan.cut import Facts

_TRIPS = 8  # what a loop is taken to multiply its cost by


def best_range(facts: Facts, *, is_generated: bool, wants_renaming: bool) -> Range:
    """If no range can be lifted, the whole entry all the same: its problems then say why."""
    whole = Range.whole(facts.kernel)
    loops = _Loops(facts.kernel)

    def is_possible(cut: Range) -> bool:
        return not facts.obstacles(cut, is_generated=is_generated)

    def is_renamed(cut: Range) -> bool:
        return is_possible(cut) and lasting_doubt(cut, facts) is None

    if not whole.instructions:
        return whole
    if not is_possible(whole):
        ranges = [*_widest_ranges(whole, is_renamed)] if wants_renaming else []  # first, so that they win a tie
        ranges += _widest_ranges(whole, is_possible)
        return max(ranges, key=lambda cut: (loops.products(cut), -loops.calls(cut)), default=whole)
    # Gathering on every trip of a loop costs more than a boundary round it. The cause may lie outside the loop.
    if wants_renaming and loops.products(whole) > whole.mma_count and not is_renamed(whole):
        for cut in _widest_ranges(whole, is_renamed):
            if cut.mma_count == whole.mma_count and loops.calls(cut) == 1:
                return cut
    return whole


def _widest_ranges(whole: Range, is_wanted: Callable[[Range], bool]) -> Iterator[Range]:
    """Each phase, widened as far as it stays wanted."""
    covered_to = 0
    for phase in whole.kernel.phases:
        if phase.end <= covered_to:
            continue
        cut = nearest_safe(replace(whole, start=phase.start, end=phase.end))
        if not is_wanted(cut):
            continue
        cut = _widest(cut, [(cut.start, end) for end in range(cut.end + 1, whole.end + 1)], is_wanted)
        cut = _widest(cut, [(start, cut.end) for start in reversed(range(whole.start, cut.start))], is_wanted)
        covered_to = cut.end
        yield cut


def _widest(cut: Range, growing: list[tuple[int, int]], is_wanted: Callable[[Range], bool]) -> Range:
    """What spoils a range mostly spoils all that hold it, so a search by halves finds the last good one."""

    def safe(bounds: tuple[int, int]) -> Range:
        return nearest_safe(Range(cut.kernel, *bounds))

    good = bisect_left(growing, True, key=lambda bounds: not is_wanted(safe(bounds)))
    return safe(growing[good - 1]) if good else cut


class _Loops:
    """How often each statement runs, going by the loops round it."""

    def __init__(self, kernel: Kernel) -> None:
        self.flow = kernel.flow
        self.bodies: dict[Block, set[Block]] = {}  # by header
        for latch in self.flow.order:
            for header in latch.successors:
                if header in chain(self.flow.dominator, latch):
                    self.bodies.setdefault(header, {header}).update(self._back_to(header, latch))

    def products(self, cut: Range) -> int:
        """The mma that the range runs."""
        total = 0
        for phase in cut.phases:
            block = self.flow.block_at(phase.start)
            round_it = [body for body in self.bodies.values() if block in body]
            total += len(phase.instructions) * _TRIPS ** len(round_it)
        return total

    def calls(self, cut: Range) -> int:
        """A loop that lies wholly inside the range does not repeat its call."""
        first = self.flow.block_at(cut.instructions[0].position)
        calls = 1
        for body in self.bodies.values():
            if first in body and any(block.end > cut.end or block.start < cut.start for block in body):
                calls *= _TRIPS
        return calls

    def _back_to(self, header: Block, latch: Block) -> set[Block]:
        return reach([latch], lambda block: [] if block is header else block.predecessors)
