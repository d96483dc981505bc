"""Which values, and which branches, are the same in every block of a grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Flag, auto

from splicer.analysis.uniformity import WARP_LANES
from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops import LaneOp, PureOp, Type
from splicer.ir.ops.bits import HighHalf, Integer, Select
from splicer.ir.ops.boundary import Constant, LaneId, PassWord, Phi, ThreadId
from splicer.ir.ops.floats import Float, FloatCompare
from splicer.ir.ops.memory import Atomic, GuardedEffect, LoadParameter, LoadWords, Store


class _Rests(Flag):
    """What a value rests on, besides constants, parameters and the lane's number."""

    NOTHING = 0
    ON_WARP = auto()
    ON_LOAD = auto()
    ON_BLOCK = auto()  # or on anything else that a kernel before this one cannot know


@dataclass(frozen=True)
class Condition:
    value: Value
    holds: bool


class Independence:
    def __init__(self, graph: Graph, nodes: list[Node]) -> None:
        self.graph = graph
        self._written = _pointers(_store_addresses(nodes))
        self._rests: dict[Node, _Rests] = {}
        for node in nodes:  # what floats is younger than its arguments
            self._rests[node] = self._of(node)
        self._conditions: dict[BasicBlock, tuple[Condition, ...] | None] = {graph.entry: ()}
        for block in graph.blocks[1:]:
            self._conditions[block] = self._conditions_of(block)

    def is_weight(self, values: Iterable[Value]) -> bool:
        """Whether they come from memory, and from nothing that depends on the block."""
        rests = self._together(values)
        return _Rests.ON_LOAD in rests and _Rests.ON_BLOCK not in rests

    def varies_with_warp(self, values: Iterable[Value]) -> bool:
        return _Rests.ON_WARP in self._together(values)

    def conditions(self, block: BasicBlock) -> tuple[Condition, ...] | None:
        """What decides whether a warp runs this block once; None if the block of the grid has a say."""
        return self._conditions[block] if block.is_convergent and not self.graph.flow.loops_round[block] else None

    def _together(self, values: Iterable[Value]) -> _Rests:
        rests = _Rests.NOTHING
        for value in values:
            rests |= self._rests.get(value.node, _Rests.ON_BLOCK)
        return rests

    def _of(self, node: Node) -> _Rests:
        shape = self.graph.shape
        match node.op:
            case Constant() | LaneId():
                return _Rests.NOTHING
            case LoadParameter() if node.arguments[0] in self.graph.parameters:
                return _Rests.NOTHING
            case ThreadId(is_per_lane=False) if shape and shape[0] % WARP_LANES == 0:
                return _Rests.ON_WARP
            case LoadWords(space="global") if self._written.isdisjoint(_pointers(node.arguments)):
                return _Rests.ON_LOAD | self._together(node.arguments)
            case Float() | FloatCompare() if self.graph.flushes_f32 and node.op.format == "f32":
                return _Rests.ON_BLOCK  # the prep kernel keeps subnormals
            case PureOp():
                return self._together(node.arguments)
            case LaneOp() if node.block.is_convergent:
                return self._together(node.arguments)
        return _Rests.ON_BLOCK

    def _conditions_of(self, block: BasicBlock) -> tuple[Condition, ...] | None:
        flow = self.graph.flow
        for above in list(flow.dominators(block))[1:]:
            if block in flow.post_dominators(above) and self._conditions[above] is not None:
                return self._conditions[above]
        source = flow.dominator[block]
        known = self._conditions[source]
        if known is None or block.predecessors != [source] or len(source.jumps) != 2:
            return None
        tested = source.jumps[0].condition
        if tested is None or _Rests.ON_BLOCK in self._together([tested]):
            return None
        return *known, Condition(tested, holds=source.jumps[0].target is block)


def _store_addresses(nodes: list[Node]) -> list[Value]:
    addresses = []
    for node in nodes:
        op = node.op.inner if isinstance(node.op, GuardedEffect) else node.op
        if isinstance(op, Store | Atomic) and op.space in ("global", "generic"):
            addresses.append(node.arguments[0])
        elif isinstance(op, PassWord) and isinstance(node.arguments[0].op, HighHalf):  # the callee may store there
            addresses += node.arguments[0].node.arguments
    return addresses


def _pointers(addresses: Iterable[Value]) -> set[Value]:
    """The parameters that these addresses may be offsets from. What the kernel writes through is not prepared."""
    pending = list(addresses)
    seen = set(pending)
    while pending:
        node = pending.pop().node
        is_step = isinstance(node.op, Integer) and node.op.operator != "mul"  # what is multiplied is an index
        if isinstance(node.op, Phi | Select) or (is_step and node.results[0].type is Type.U64):
            pending += [argument for argument in node.arguments if argument not in seen]
            seen.update(node.arguments)
    return {value for value in seen if isinstance(value.op, LoadParameter) and value.type is Type.U64}
