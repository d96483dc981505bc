"""Dominators and loops of a graph's blocks."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

from splicer.analysis.flow import chain, immediate_dominators, reach, reverse_postorder


class _HasEdges(Protocol):
    @property
    def predecessors(self) -> Sequence[Self]: ...
    @property
    def successors(self) -> Sequence[Self]: ...


B = TypeVar("B", bound=_HasEdges)


class ControlFlow(Generic[B]):
    """`blocks` are in reverse postorder. `last` is the exit, which an endless loop leaves out of them."""

    def __init__(self, blocks: list[B], last: B) -> None:
        self._blocks = blocks
        self._exit = last

    @cached_property
    def dominator(self) -> dict[B, B]:
        """Each block's immediate dominator; the entry's is itself."""
        return immediate_dominators(self._blocks, lambda block: block.predecessors)

    @cached_property
    def looping(self) -> set[B]:
        """The blocks that may run more than once."""
        rank = {block: index for index, block in enumerate(self._blocks)}
        found: set[B] = set()
        for latch in self._blocks:
            for header in latch.successors:
                found.update(self._blocks[rank[header] : rank[latch] + 1])
        return found

    @cached_property
    def loops_round(self) -> dict[B, frozenset[B]]:
        """For each block, the headers of the loops that it is in. A tangled loop counts every block as its header."""
        rank = {block: index for index, block in enumerate(self._blocks)}
        headers: dict[B, set[B]] = {block: set() for block in self._blocks}
        for latch in self._blocks:
            for header in latch.successors:
                if self.dominates(header, latch):
                    for block in self._loop(header, latch):
                        headers[block].add(header)
                elif rank[header] <= rank[latch]:
                    for block in reach([header], lambda each: each.successors) & self._loop(None, latch):
                        headers[block].add(block)
        return {block: frozenset(found) for block, found in headers.items()}

    @staticmethod
    def _loop(header: B | None, latch: B) -> set[B]:
        return reach([latch], lambda block: [] if block is header else block.predecessors)

    def dominates(self, upper: B, lower: B) -> bool:
        return self._subtrees[lower].start in self._subtrees[upper]

    def dominators(self, block: B) -> Iterable[B]:
        """The block, and then those that every way to it passes through, nearest first."""
        return chain(self.dominator, block)

    def post_dominators(self, block: B) -> Iterable[B]:
        """The block, and then those that every way from it passes through, nearest first."""
        return chain(self._post_dominator, block)

    @cached_property
    def _post_dominator(self) -> dict[B, B]:
        order = reverse_postorder(self._exit, lambda block: block.predecessors)
        found = immediate_dominators(order, lambda block: block.successors)
        return {block: found.get(block, self._exit) for block in (*self._blocks, self._exit)}

    @cached_property
    def _subtrees(self) -> dict[B, range]:
        """Numbers the dominator tree so that each block's descendants are one run."""
        entry, *others = self._blocks
        size = dict.fromkeys(self._blocks, 1)
        for block in reversed(others):
            size[self.dominator[block]] += size[block]
        runs = {entry: range(size[entry])}
        used = dict.fromkeys(self._blocks, 1)
        for block in others:
            parent = self.dominator[block]
            start = runs[parent].start + used[parent]
            runs[block] = range(start, start + size[block])
            used[parent] += size[block]
        return runs
