"""Which of a graph's nodes are needed, and where their values are used."""

from collections.abc import Iterable, Iterator, Mapping

from splicer.ir.graph import BasicBlock, Graph, Jump, Node, Value
from splicer.ir.ops.boundary import Constant, Phi

# What a jump tests, or hands to a phi, is used by the end of a block.
User = Node | BasicBlock


def needed(graph: Graph, *, by_probes: bool = True) -> list[Node]:
    """The nodes that the effects and jumps rest on, and with `by_probes` the probes, oldest first."""
    pending: list[Node] = []
    for block in graph.blocks:
        pending += block.effects
        pending += [jump.condition.node for jump in block.jumps if jump.condition]
        if by_probes:
            pending += block.probes
    found = set(pending)
    while pending:
        for argument in pending.pop().arguments:
            if argument.node not in found:
                found.add(argument.node)
                pending.append(argument.node)
    return sorted(found, key=lambda node: node.number)


def by_block(graph: Graph, nodes: Iterable[Node]) -> dict[BasicBlock, list[Node]]:
    """The nodes that take a place in each block's order: all but phis and constants."""
    members: dict[BasicBlock, list[Node]] = {block: [] for block in graph.blocks}
    for node in nodes:
        if not isinstance(node.op, Constant | Phi):
            members[node.block].append(node)
    return members


def uses(graph: Graph, nodes: Iterable[Node]) -> Iterator[tuple[Value, User]]:
    for node in nodes:
        if isinstance(node.op, Phi):
            yield from zip(node.arguments, node.block.predecessors, strict=True)
        else:
            for argument in node.arguments:
                yield argument, node
    for block in graph.blocks:
        for jump in block.jumps:
            if jump.condition:
                yield jump.condition, block


def block_of(user: User) -> BasicBlock:
    return user if isinstance(user, BasicBlock) else user.block


def replace_uses(graph: Graph, nodes: Iterable[Node], replacements: Mapping[Value, Value]) -> None:
    """In these nodes and in all jumps."""
    for node in nodes:
        node.arguments = tuple([replacements.get(argument, argument) for argument in node.arguments])
    for block in graph.blocks:
        for index, jump in enumerate(block.jumps):
            if jump.condition and jump.condition in replacements:
                block.jumps[index] = Jump(replacements[jump.condition], jump.target)


def live_at_ends(graph: Graph, nodes: Iterable[Node]) -> dict[BasicBlock, set[Value]]:
    """For each block, the values that are still wanted when it ends."""
    live: dict[BasicBlock, set[Value]] = {block: set() for block in graph.blocks}
    for value, user in uses(graph, nodes):
        home = value.node.block
        if isinstance(value.op, Constant) or (isinstance(user, Node) and user.block is home):
            continue
        pending = [user] if isinstance(user, BasicBlock) else list(user.block.predecessors)
        while pending:
            block = pending.pop()
            if value not in live[block]:
                live[block].add(value)
                if block is not home:
                    pending += block.predecessors
    return live
