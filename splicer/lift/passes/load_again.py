"""Where registers are short, load words again for a later use, in place of keeping them. Needs `schedule`."""

from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node
from splicer.ir.ops import EffectOp
from splicer.ir.ops.memory import LoadWords
from splicer.lift.pressure import CROWDED, ROOMY_BUDGET, Pressure, pressures
from splicer.lift.reloadable import reloadable
from splicer.support.gpus import Gpu

_SHORT_WAIT = 32  # nodes


def load_again(graph: Graph, gpu: Gpu) -> None:
    build = GraphBuilder(graph)
    for block, pressure in pressures(graph, gpu, as_shares=True).items():
        assert block.order is not None
        if pressure.peak(block.order) <= CROWDED:
            continue
        nodes = reloadable(graph, block, block.order, pressure.outlives, gpu)
        loads = {node for node in nodes if isinstance(node.op, LoadWords)}
        block.order = _repeated(build, block.order, nodes - loads, replace(pressure, weightless=nodes))
        block.order = _repeated(build, block.order, loads, replace(pressure, weightless=loads))


def _repeated(build: GraphBuilder, order: list[Node], makers: set[Node], pressure: Pressure) -> list[Node]:
    """The order, with a copy of one of `makers` before each use for which its results are not kept."""
    renewed = _not_kept(order, makers, pressure)
    latest: dict[Node, Node] = {}
    repeated: list[Node] = []
    for index, node in enumerate(order):
        for maker in dict.fromkeys(argument.node for argument in node.arguments):
            if (maker, index) in renewed:
                latest[maker] = build.duplicate(maker)
                repeated.append(latest[maker])
        node.arguments = tuple(latest.get(each.node, each.node).results[each.index] for each in node.arguments)
        repeated.append(node)
    return repeated


def _not_kept(order: list[Node], makers: set[Node], pressure: Pressure) -> set[tuple[Node, int]]:
    """Each maker with the places of such uses. The shortest waits are kept first."""
    places: dict[Node, list[int]] = {}
    writes: dict[str, list[int]] = {}
    for index, node in enumerate(order):
        for maker in dict.fromkeys(argument.node for argument in node.arguments if argument.node in makers):
            places.setdefault(maker, []).append(index)
        for space in node.op.writes() if isinstance(node.op, EffectOp) else ():
            writes.setdefault(space, []).append(index)
    made_at = {node: index for index, node in enumerate(order) if node in makers}

    def is_overwritten(maker: Node, end: int) -> bool:
        written = writes.get(maker.op.space, []) if isinstance(maker.op, LoadWords) else []
        return bisect_right(written, made_at[maker]) != bisect_right(written, end)

    waits = [(start, end, maker) for maker, indices in places.items() for start, end in pairwise(indices)]
    room = [ROOMY_BUDGET - taken for taken in pressure.profile(order)]
    renewed = set()
    for start, end, maker in sorted(waits, key=lambda wait: (wait[1] - wait[0], wait[0])):
        size = sum(pressure.sizes[value.type] for value in maker.results if not value.known.is_uniform)
        if end - start <= _SHORT_WAIT or not size or is_overwritten(maker, end) or min(room[start:end]) >= size:
            room[start:end] = [left - size for left in room[start:end]]
        else:
            renewed.add((maker, end))
    return renewed
