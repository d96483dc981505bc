"""Move each floating node to the last block that all its users pass through: out of loops, never into one.

Needs `place`.
"""

from collections.abc import Sequence

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node
from splicer.ir.ops import LaneOp, PureOp, SourceOp
from splicer.ir.ops.boundary import Constant
from splicer.ir.uses import User, block_of, needed, uses
from splicer.support.gpus import Gpu


def sink(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    for_probes = set(nodes).difference(needed(graph, by_probes=False))
    users: dict[Node, list[User]] = {}
    for value, user in uses(graph, nodes):
        users.setdefault(value.node, []).append(user)
    for node in reversed(nodes):  # what floats is younger than its arguments, so its users have moved by now
        if not isinstance(node.op, PureOp | SourceOp | LaneOp) or isinstance(node.op, Constant):
            continue
        real = [user for user in users[node] if node in for_probes or user not in for_probes]
        probing = [user for user in users[node] if node not in for_probes and user in for_probes]
        home = _last_block(graph, node, real)
        # A probe must not change an ordinary build, so one that would hold the node back gets a copy.
        if stranded := [user for user in probing if not graph.flow.dominates(home, block_of(user))]:
            copy = _copy_for(graph, node, stranded)
            for_probes.add(copy)
            for argument in node.arguments:
                users[argument.node].append(copy)
        node.block = home


def _copy_for(graph: Graph, node: Node, users: Sequence[User]) -> Node:
    copy = GraphBuilder(graph).duplicate(node)
    copies = dict(zip(node.results, copy.results, strict=True))
    for user in users:
        assert isinstance(user, Node)
        user.arguments = tuple(copies.get(argument, argument) for argument in user.arguments)
    return copy


def _last_block(graph: Graph, node: Node, users: list[User]) -> BasicBlock:
    wanted_in = list(dict.fromkeys(map(block_of, users)))
    flow = graph.flow
    if node.block in wanted_in:
        return node.block
    for block in flow.dominators(wanted_in[0]):
        if block is node.block:
            break
        is_deeper = not flow.loops_round[block] <= flow.loops_round[node.block]
        has_lanes = isinstance(node.op, PureOp) or _have_same_lanes(graph, node.block, block)
        if has_lanes and not is_deeper and all(flow.dominates(block, other) for other in wanted_in):
            return block
    return node.block


def _have_same_lanes(graph: Graph, earlier: BasicBlock, later: BasicBlock) -> bool:
    """What reads other lanes may go only where exactly the same lanes will be."""
    if earlier in graph.flow.looping:
        return graph.are_lanes_renamed and earlier.is_convergent and later.is_convergent
    return later in graph.flow.post_dominators(earlier)
