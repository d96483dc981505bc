"""Move each floating node to the last block that all its users pass through: out of loops, never into one.

Work that would be done just as often there stays, if its results take fewer registers than what it is made of.
Needs `place`.
"""

from collections.abc import Sequence

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node, Value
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
    origin = {node: node.block for node in nodes}
    for node in reversed(nodes):  # what floats is younger than its arguments, so its users have moved by now
        if not isinstance(node.op, PureOp | SourceOp | LaneOp) or isinstance(node.op, Constant):
            continue
        ordinary = [user for user in users[node] if node in for_probes or user not in for_probes]
        probing = [user for user in users[node] if node not in for_probes and user in for_probes]
        home = _last_block(graph, node, ordinary)
        # A probe must not change an ordinary build, so one that would hold the node back gets a copy.
        if stranded := [user for user in probing if not graph.flow.dominates(home, block_of(user))]:
            copy = _copy_for(graph, node, stranded)
            for_probes.add(copy)
            for argument in node.arguments:
                users[argument.node].append(copy)
        node.block = home

    real = [node for node in nodes if node not in for_probes]
    value_users: dict[Value, list[User]] = {}
    for value, user in uses(graph, real):
        value_users.setdefault(value, []).append(user)
    for group in _groups([node for node in real if _is_only_later(graph, node, origin[node])]):
        if _shrinks(group, value_users):
            for node in group:
                _return(graph, node, origin)


def _is_only_later(graph: Graph, node: Node, origin: BasicBlock) -> bool:
    """Whether it has moved, and runs no less often for that."""
    flow = graph.flow
    if node.block is origin or isinstance(node.op, SourceOp) or node.results[0].known.is_invariant:
        return False
    return flow.loops_round[node.block] == flow.loops_round[origin] and node.block in flow.post_dominators(origin)


def _groups(nodes: list[Node]) -> list[set[Node]]:
    """Those that pass a value on, or share an argument that differs between lanes, belong together."""
    group_of: dict[Node, set[Node]] = {}
    for node in nodes:
        group_of.setdefault(node, {node})
        for argument in filter(_takes_registers, node.arguments):
            small, large = sorted((group_of.setdefault(argument.node, set()), group_of[node]), key=len)
            if small is not large:
                large |= small | {argument.node}
                group_of.update(dict.fromkeys([*small, argument.node], large))
    moved = set(nodes)
    return [group & moved for group in {id(group): group for group in group_of.values()}.values()]


def _shrinks(group: set[Node], users: dict[Value, list[User]]) -> bool:
    arguments = {argument for node in group for argument in node.arguments if argument.node not in group}
    freed = [value for value in arguments if group.issuperset(users[value])]
    made = [value for node in group for value in node.results if not group.issuperset(users.get(value, ()))]
    return sum(map(_takes_registers, made)) < sum(map(_takes_registers, freed))


def _takes_registers(value: Value) -> bool:
    return not value.known.is_uniform and not value.known.is_invariant


def _return(graph: Graph, node: Node, origin: dict[Node, BasicBlock]) -> None:
    node.block = origin[node]
    for argument in node.arguments:
        if not graph.flow.dominates(argument.node.block, node.block):
            _return(graph, argument.node, origin)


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
