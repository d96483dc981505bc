"""Add to each block's order the nodes that only probes need. Needs `schedule`.

Each goes as early as it can, so that it keeps nothing alive, and the rest of the order is that of an ordinary build.
"""

from splicer.ir.graph import Graph, Node
from splicer.ir.ordering import cone, prerequisites
from splicer.ir.uses import by_block, needed
from splicer.support.gpus import Gpu

_AT_START = -1


def schedule_probes(graph: Graph, gpu: Gpu) -> None:
    for block, nodes in by_block(graph, needed(graph)).items():
        order = block.order
        assert order is not None
        before = prerequisites(block, nodes)
        slot = {node: index for index, node in enumerate(order)}
        following: dict[int, list[Node]] = {}
        for node in cone(nodes, before, slot):
            slot[node] = max((slot[earlier] for earlier in before[node]), default=_AT_START)
            following.setdefault(slot[node], []).append(node)
        merged = following.get(_AT_START, [])
        for index, node in enumerate(order):
            merged += [node, *following.get(index, ())]
        # A probe's load must precede the next write, even if an ordinary build works its address out only later.
        block.order = cone(merged, {node: before.get(node, []) for node in merged}) if following else merged
