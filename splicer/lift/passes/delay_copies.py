"""Split each `cp.async` into a fetch as early, and a store as late, as its block allows. Needs a graph as it was read.

AMD has no copy from global memory to LDS, so the data waits in registers. Done at once, each copy would stall on its
own load. PTX lets a copy land at any time up to the wait that covers its group, so the work between the two hides the
loads. No wait or group is left afterwards.
"""

from dataclasses import dataclass

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops import EffectOp, Op, PureOp, ReadOp, SourceOp
from splicer.ir.ops.boundary import Phi
from splicer.ir.ops.memory import Barrier, CommitCopies, CopyToShared, Fetch, GuardedEffect, Land, Store, WaitForCopies
from splicer.ir.uses import needed
from splicer.support.gpus import Gpu

_MOST_WORDS_IN_FLIGHT = 32


@dataclass
class _InFlight:
    store: Node
    words: int
    commits: int = 0  # since the copy; the first closes its own group


def delay_copies(graph: Graph, gpu: Gpu) -> None:
    reads: dict[Node, list[Node]] = {}
    ends: dict[BasicBlock, int] = {}
    for node in needed(graph):
        ends[node.block] = max(ends.get(node.block, 0), node.position)
        if node.after:
            reads.setdefault(node.after, []).append(node)
    for block in graph.blocks:
        if any(isinstance(_plain(effect.op), CopyToShared | CommitCopies | WaitForCopies) for effect in block.effects):
            _Delayer(graph, block, reads).run(ends[block])


class _Delayer:
    def __init__(self, graph: Graph, block: BasicBlock, reads: dict[Node, list[Node]]) -> None:
        self.build = GraphBuilder(graph)
        self.block = block
        self.reads = reads
        self.effects: list[Node] = []
        self.in_flight: list[_InFlight] = []
        self.earliest = 0  # the place among the effects before which no fetch may go

    def run(self, end: int) -> None:
        for effect in self.block.effects:
            self._take(effect)
            for read in self.reads.get(effect, ()):
                read.after = self._last_writer(read)
        self._land(len(self.in_flight), end)
        self.block.effects = self.effects

    def _take(self, effect: Node) -> None:
        op = _plain(effect.op)
        if isinstance(op, CopyToShared):
            self._start(effect, op)
        elif isinstance(op, CommitCopies):
            for copy in self.in_flight if op is effect.op else ():  # a guarded one is not counted on
                copy.commits += 1
        elif isinstance(op, WaitForCopies):
            # Only a copy that is sure to be among the groups that may stay open is spared.
            is_exact = op.pending is not None and not any(_is_guarded_commit(each) for each in self.block.effects)
            due = [copy for copy in self.in_flight if not is_exact or copy.commits > (op.pending or 0)]
            self._land(len(due), effect.position)
        else:
            assert isinstance(op, EffectOp)
            if not isinstance(op, Barrier | Store):
                self._land(len(self.in_flight), effect.position)
            self.effects.append(effect)
            if "global" in op.writes():
                self.earliest = len(self.effects)

    def _start(self, copy: Node, op: CopyToShared) -> None:
        words = op.size // 4
        if sum(each.words for each in self.in_flight) + words > _MOST_WORDS_IN_FLIGHT:
            self._land(len(self.in_flight), copy.position)
        to, start, count, *guard = copy.arguments
        if not self._are_known_on_entry([start, count, *guard]):
            self.earliest = len(self.effects)
        position = self.effects[self.earliest - 1].position if self.earliest else self.block.position
        self.build.move_to(self.block, position)
        fetch = self._effect(Fetch(op.size, op.from_offset), [start, count], guard)
        self.effects.insert(self.earliest, fetch)
        self.earliest += 1
        store = self._effect(Land(op.size, op.to_offset), [to, count, *fetch.results], guard)
        self.in_flight.append(_InFlight(store, words))

    def _effect(self, op: EffectOp, arguments: list[Value], guard: list[Value]) -> Node:
        return self.build.node(GuardedEffect(op) if guard else op, [*arguments, *guard])

    def _land(self, count: int, position: int) -> None:
        """Store the oldest copies. Later fetches stay behind them, or more would be in flight than was counted."""
        for copy in self.in_flight[:count]:
            copy.store.position = position
            self.effects.append(copy.store)
            self.earliest = len(self.effects)
        del self.in_flight[:count]

    def _are_known_on_entry(self, values: list[Value]) -> bool:
        pending = list(values)
        seen = set(values)
        while pending:
            node = pending.pop().node
            if node.block is not self.block or isinstance(node.op, Phi | SourceOp):
                continue
            if not isinstance(node.op, PureOp):
                return False
            pending += [argument for argument in node.arguments if argument not in seen]
            seen.update(node.arguments)
        return True

    def _last_writer(self, read: Node) -> Node | None:
        assert isinstance(read.op, ReadOp)
        for effect in reversed(self.effects):
            if isinstance(effect.op, EffectOp) and read.op.space in effect.op.writes():
                return effect
        return None


def _plain(op: Op) -> Op:
    return op.inner if isinstance(op, GuardedEffect) else op


def _is_guarded_commit(effect: Node) -> bool:
    return effect.op == GuardedEffect(CommitCopies())
