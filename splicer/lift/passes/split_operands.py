"""On gfx11, let an operand wait as a lane's own share, and complete it for each burst of uses. Needs `schedule`.

gfx11's WMMA wants all 16 k in both half-waves, so an operand takes eight registers where its share takes four. Fetching
the other half-wave's share takes no vector instruction, so it is done again wherever registers are short.
"""

from itertools import pairwise

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops import Type
from splicer.ir.ops.hints import Renew
from splicer.ir.ops.matrices import Fp8Operand, HalfOperand, OperandOfShare, OperandOp, RoundedOperand, ShareOf
from splicer.lift.pressure import BUDGET, Pressure, pressures
from splicer.numerics.wmma_kinds import SHARE_REGISTERS, operand_registers
from splicer.support.gpus import Gpu

_SHORT_WAIT = 2  # nodes


def split_operands(graph: Graph, gpu: Gpu) -> None:
    if operand_registers("half", gpu) == SHARE_REGISTERS:
        return
    if all(pressure.peak(block.order or []) <= BUDGET for block, pressure in pressures(graph, gpu).items()):
        return
    kept = {block: _kept_whole(block, pressure) for block, pressure in pressures(graph, gpu, as_shares=True).items()}
    splitter = _Splitter(graph)
    for block in graph.blocks:  # an operand's block comes before those that use it
        splitter.split(block, kept[block])


def _kept_whole(block: BasicBlock, pressure: Pressure) -> set[tuple[Value, Node]]:
    """The uses for which an operand is still at hand from the use before, shortest waits first."""
    order = block.order or []
    places: dict[Value, list[int]] = {}
    for index, node in enumerate(order):
        for operand in dict.fromkeys(filter(_is_operand, node.arguments)):
            places.setdefault(operand, []).append(index)
    waits = []
    for operand, indices in places.items():
        waits += [(start, end, operand) for start, end in pairwise(indices)]

    room = [pressure.spendable - taken for taken in pressure.profile(order)]
    whole = 2 * SHARE_REGISTERS
    kept = set()
    for start, end, operand in sorted(waits, key=lambda wait: (wait[1] - wait[0], wait[0])):
        if end - start <= _SHORT_WAIT or min(room[start:end]) >= whole:
            kept.add((operand, order[end]))
            room[start:end] = [left - whole for left in room[start:end]]
    return kept


def _is_operand(value: Value) -> bool:
    return value.type in (Type.HALF_OPERAND, Type.FP8_OPERAND)


class _Splitter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.shares: dict[Value, tuple[OperandOp, tuple[Value, ...]]] = {}
        self.latest: dict[Value, Value] = {}

    def split(self, block: BasicBlock, kept: set[tuple[Value, Node]]) -> None:
        order: list[Node] = []
        for node in block.order or ():
            if isinstance(node.op, HalfOperand | OperandOfShare):
                self.shares[node.results[0]] = node.op, node.arguments
            elif isinstance(node.op, Fp8Operand | RoundedOperand):
                order.append(self._make(node, ShareOf(node.op), node.arguments))
                self.shares[node.results[0]] = OperandOfShare(), order[-1].results
            else:
                operands = [value for value in dict.fromkeys(node.arguments) if value in self.shares]
                for operand in operands:
                    if (operand, node) not in kept:
                        order += self._complete(operand, node)
                node.arguments = tuple(self.latest.get(value, value) for value in node.arguments)
                order.append(node)
        block.order = order

    def _complete(self, operand: Value, user: Node) -> list[Node]:
        op, words = self.shares[operand]
        nodes = []
        if operand in self.latest:
            variables = tuple(word for word in dict.fromkeys(words) if word.constant is None)
            nodes.append(self._make(user, Renew(len(variables)), variables))
        nodes.append(self._make(user, op, words))
        self.latest[operand] = nodes[-1].results[0]
        return nodes

    def _make(self, beside: Node, op: OperandOp | Renew, arguments: tuple[Value, ...]) -> Node:
        build = GraphBuilder(self.graph)  # a new one, which has no equal node to offer
        build.move_to(beside.block, beside.position)
        return build.node(op, arguments)
