"""What must come before each node of a block."""

from bisect import bisect_right
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import pairwise

from splicer.ir.graph import BasicBlock, Graph, Node
from splicer.ir.ops import EffectOp, ReadOp
from splicer.ir.ops.matrices import ProductOp
from splicer.ir.uses import by_block

Prerequisites = dict[Node, list[Node]]


@dataclass(frozen=True, slots=True)
class Level:
    """The longest run of products, and the number of effects, that a node follows in its block.

    Neither of two products at one depth can rest on the other.
    """

    depth: int = 0
    epoch: int = 0


def prerequisites(block: BasicBlock, nodes: list[Node]) -> Prerequisites:
    """For each of these nodes of a block: its arguments' nodes, and for memory the right side of each write."""
    inside = set(nodes)
    before: Prerequisites = {}
    for node in nodes:
        before[node] = list(dict.fromkeys(argument.node for argument in node.arguments if argument.node in inside))
    for earlier, later in pairwise(block.effects):
        before[later].insert(0, earlier)

    rank = {effect: index for index, effect in enumerate(block.effects)}
    writers: dict[str, list[Node]] = {}
    for effect in block.effects:
        assert isinstance(effect.op, EffectOp)
        for space in effect.op.writes():
            writers.setdefault(space, []).append(effect)
    for node in nodes:
        if isinstance(node.op, ReadOp):
            following = writers.get(node.op.space, [])
            index = 0
            if node.after:
                before[node].append(node.after)
                index = bisect_right(following, rank[node.after], key=rank.__getitem__)
            if index < len(following):
                before[following[index]].append(node)
    return before


def cone(goals: Iterable[Node], before: Prerequisites, done: Container[Node] = ()) -> list[Node]:
    """The goals and all that they still need, each node after its prerequisites."""
    order: list[Node] = []
    path: list[Node] = []
    seen: set[Node] = set()
    stack = [iter(goals)]
    while stack:
        for node in stack[-1]:
            if node not in done and node not in seen:
                seen.add(node)
                path.append(node)
                stack.append(iter(before[node]))
                break
        else:
            stack.pop()
            if path:
                order.append(path.pop())
    return order


def levels(graph: Graph, nodes: list[Node]) -> dict[Node, Level]:
    found = dict.fromkeys(nodes, Level())
    for block, members in by_block(graph, nodes).items():
        before = prerequisites(block, members)
        for node in cone(members, before):
            depth = max((found[earlier].depth for earlier in before[node]), default=0)
            epoch = max((found[earlier].epoch for earlier in before[node]), default=0)
            if isinstance(node.op, ProductOp):
                depth += 1
            if isinstance(node.op, EffectOp):
                epoch += 1
            found[node] = Level(depth, epoch)
    return found
