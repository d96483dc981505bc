"""Between placement and scheduling: find what is needed, merge neighbouring loads, and move work towards its users."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from splicer.analysis.flow import Block, chain
from splicer.lift.graph import Access, Graph, Kind, Node, Value
from splicer.lift.thread import SPACES

_WIDEST_LOAD = 4


def needed(graph: Graph, *, by_probes: bool) -> set[Node]:
    regions = graph.regions.values()
    pending = [node for region in regions for node in (*region.effects, *(region.probes if by_probes else ()))]
    pending += [condition.node for region in regions for condition, _ in region.jumps if condition]
    found = set(pending)
    while pending:
        for argument in pending.pop().arguments:
            if argument.node not in found:
                found.add(argument.node)
                pending.append(argument.node)
    return found


def merge_loads(nodes: Iterable[Node]) -> None:
    """The first load of each run of words takes over the others' results."""
    groups: dict[Hashable, dict[int, Node]] = {}
    for node in nodes:
        if node.kind is Kind.LOAD and isinstance(node.data, Access):
            key = (node.block, node.arguments, replace(node.data, offsets=()))
            groups.setdefault(key, {})[node.data.offsets[0]] = node
    for group in groups.values():
        for offset in sorted(group):
            if offset in group:
                _merge_run(group, offset)


def _merge_run(group: dict[int, Node], offset: int) -> None:
    first = group[offset]
    assert isinstance(first.data, Access)
    count = _WIDEST_LOAD
    while not all(offset + 4 * index in group for index in range(count)):
        count //= 2
    first.results = tuple(group.pop(offset + 4 * index).results[0] for index in range(count))
    for index, value in enumerate(first.results):
        value.node, value.index = first, index
    shape = f", {count}, {min(first.data.align, 4 * count)}" if count > 1 else ""
    first.text = f"load<{SPACES[first.data.space]}, u32{shape}>({{0}}, {offset})"


def uses(graph: Graph, nodes: Iterable[Node]) -> Iterator[tuple[Value, Node | Block]]:
    """Each value with its user. What a jump tests, or hands to a phi, is used by the end of a block."""
    for node in nodes:
        if node.kind is Kind.PHI:
            yield from zip(node.arguments, graph.predecessors(node.block), strict=True)
        else:
            yield from ((argument, node) for argument in node.arguments)
    for block, region in graph.regions.items():
        yield from ((condition, block) for condition, _ in region.jumps if condition)


def sink(graph: Graph, nodes: set[Node]) -> None:
    """Move each floating node to the last block that all its users pass through, but never into a loop."""
    flow = graph.flow
    users: dict[Node, list[Node | Block]] = {}
    for value, user in uses(graph, nodes):
        users.setdefault(value.node, []).append(user)
    looping = in_loops(graph)
    for node in sorted(nodes, key=lambda node: -node.number):
        is_alone = node.kind is Kind.PURE
        if not (is_alone or node.kind in (Kind.INPUT, Kind.WARP, Kind.SHUFFLE)) or node.block in looping:
            continue
        blocks = {user if isinstance(user, Block) else user.block for user in users[node]}
        if node.block in blocks:
            continue
        # What reads other lanes may go only where exactly the same lanes will be.
        allowed = None if is_alone else set(chain(flow.post_dominator, node.block))
        for block in chain(flow.dominator, next(iter(blocks))):
            if block is node.block or (
                block not in looping
                and (allowed is None or block in allowed)
                and all(graph.dominates(block, other) for other in blocks)
            ):
                node.block = block
                break


def in_loops(graph: Graph) -> set[Block]:
    order = graph.flow.order
    rank = {block: index for index, block in enumerate(order)}
    return {block for latch in order for header in latch.successors for block in order[rank[header] : rank[latch] + 1]}


def live_at_ends(graph: Graph, nodes: set[Node]) -> dict[Block, set[Value]]:
    """For each block, the values that are still wanted when it ends."""
    live: dict[Block, set[Value]] = {block: set() for block in graph.regions}
    for value, user in uses(graph, nodes):
        home = value.node.block
        if value.node.kind is Kind.CONSTANT or (isinstance(user, Node) and user.block is home):
            continue
        pending = [user] if isinstance(user, Block) else graph.predecessors(user.block)
        while pending:
            block = pending.pop()
            if value not in live[block]:
                live[block].add(value)
                pending += [] if block is home else graph.predecessors(block)
    return live
