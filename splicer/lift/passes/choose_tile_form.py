"""Choose the pairs of values that live in tile form, as `graph.tile_form`. Needs `pair_tiles`.

WMMA wants and gives pairs of words with t0 exchanged (splice/lanes.h). Rows g and g + 8 go through the same
instructions, and an instruction done on both exchanged words gives the exchanged pair of its results. So work between
two products can stay in tile form, and a load can fetch it directly. Starting from the tiles' operands, pairs are
followed back while their two nodes are alike. What rests on a tile's result stays in tile form; elsewhere the exchanges
go where the fewest are needed.
"""

from collections.abc import Callable, Collection, Hashable, Iterable

from splicer.ir.graph import Graph, Node, Value, ValuePair
from splicer.ir.lane_tables import in_tile_form, is_short, is_short_offset, xor_mask
from splicer.ir.ops import PureOp
from splicer.ir.ops.bits import Integer
from splicer.ir.ops.boundary import Phi
from splicer.ir.ops.lanes import Shuffle
from splicer.ir.ops.memory import LaneLoad
from splicer.ir.ordering import Level, levels
from splicer.ir.uses import needed
from splicer.lift.tiles import tiles_among
from splicer.support.gpus import Gpu

_TRIPS = 16  # taken for any loop

Edges = dict[ValuePair, list[ValuePair]]


def choose_tile_form(graph: Graph, gpu: Gpu) -> None:
    if not graph.are_lanes_renamed:
        return
    nodes = needed(graph)
    wanted: list[ValuePair] = []
    given: set[ValuePair] = set()
    for tile in tiles_among(nodes):
        wanted += tile.wanted
        given.update(tile.given)
    sources, users = _followed_back(wanted, levels(graph, nodes))

    anchored = _spread(given.intersection(users), users)
    onward: Edges = {}
    for pair in users:
        if pair not in anchored:
            onward[pair] = [user for user in users[pair] if user not in anchored]
    plain = [pair for pair in onward if pair not in sources and not is_free(pair)]
    ends = set(wanted).union(*(sources.get(pair, ()) for pair in anchored))
    stays_plain = _before_narrowest(plain, ends, onward, lambda pair: _exchange_cost(graph, pair))
    graph.tile_form = {pair: inputs for pair, inputs in sources.items() if pair not in stays_plain}


def is_free(pair: ValuePair) -> bool:
    """Whether its tile form can be written down without looking at any other lane."""
    if all(map(_ignores_t0, pair)):
        return True
    first, second = pair[0].known, pair[1].known
    if first.table is None or second.table is None:
        return False
    return all(is_short(table, pair[0].bits) for table in in_tile_form(first.table, second.table))


def _ignores_t0(value: Value) -> bool:
    """Besides what is uniform, a row's address that `ldmatrix` has fetched from another lane once, at the entry."""
    if isinstance(value.op, Shuffle) and not value.node.block.predecessors:
        return value.op.sources[::2] == value.op.sources[1::2]
    return value.known.is_uniform


def is_cheap_twice(value: Value) -> bool:
    """Such a value is made again for each form that it is wanted in, rather than exchanged."""
    if value.known.is_invariant or value.known.is_uniform or isinstance(value.op, LaneLoad):
        return True
    # A lane's fixed place in a stage of shared memory that moves on with each trip.
    return value.op == Integer("add", value.type) and any(part.known.is_uniform for part in value.node.arguments)


def _followed_back(wanted: list[ValuePair], level: dict[Node, Level]) -> tuple[Edges, Edges]:
    """The pairs that could be computed in tile form, with their inputs; and for every pair met, the pairs it feeds."""
    sources: Edges = {}
    users: Edges = {pair: [] for pair in wanted}
    claimed: set[Value] = set()
    pending = list(reversed(users))
    while pending:
        pair = pending.pop()
        inputs = None if is_free(pair) or not claimed.isdisjoint(pair) else _inputs(pair, level)
        if inputs is None:
            continue
        sources[pair] = inputs
        claimed.update(value for value in pair if not is_cheap_twice(value))
        for source in inputs:
            if source not in users:
                pending.append(source)
            users.setdefault(source, []).append(pair)
    return sources, users


def _inputs(pair: ValuePair, level: dict[Node, Level]) -> list[ValuePair] | None:
    """The pairs from which this one's tile form can be computed, if its two nodes are alike."""
    a, b = pair[0].node, pair[1].node
    if a.block is not b.block or not a.block.is_convergent or level[a] != level[b]:
        return None
    if a is b and not is_cheap_twice(pair[0]):
        return None
    match a.op, b.op:
        case Shuffle() as first, Shuffle() as second:
            return _shuffle_inputs(a, b, first, second)
        case LaneLoad() as first, LaneLoad() as second:
            are_short = all(map(is_short_offset, in_tile_form(first.offsets, second.offsets)))
            are_alike = (
                are_short and (first.space, first.types()) == (second.space, second.types()) and a.after is b.after
            )
        case Phi(), Phi():
            are_alike = a.op == b.op and all(source.is_convergent for source in a.block.predecessors)
        case _:
            are_alike = isinstance(a.op, PureOp) and a.op == b.op
    return list(zip(a.arguments, b.arguments, strict=True)) if are_alike else None


def _shuffle_inputs(a: Node, b: Node, first: Shuffle, second: Shuffle) -> list[ValuePair] | None:
    if first == second and xor_mask(first.sources) is not None:
        return [(a.arguments[0], b.arguments[0])]
    # Two patterns over one plain word are two other patterns over it.
    are_short = all(map(is_short, in_tile_form(first.sources, second.sources)))
    return [] if a.arguments[0] is b.arguments[0] and are_short else None


def _spread(starts: Iterable[ValuePair], onward: Edges) -> set[ValuePair]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = {pair for pair in onward[pending.pop()] if pair not in found}
        found |= fresh
        pending += fresh
    return found


def _exchange_cost(graph: Graph, pair: ValuePair) -> int:
    depth = max(len(graph.flow.loops_round[value.node.block]) for value in pair)
    return int(max(1, pair[0].bits // 32) * _TRIPS**depth)


def _before_narrowest(
    starts: list[ValuePair], ends: Collection[ValuePair], onward: Edges, cost: Callable[[ValuePair], int]
) -> set[ValuePair]:
    """The pairs up to and with the cheapest that every path from a start to an end goes through.

    Of several such cuts it takes the one nearest the starts, which is nearest the sink once the edges are reversed.
    """
    if all(not onward[pair] for pair in starts):
        return set(starts)
    import networkx  # late, as it takes longer to import than a small kernel takes to lift

    pairs = list(_spread(starts, onward))
    number = {pair: index for index, pair in enumerate(pairs)}
    backwards: networkx.DiGraph[Hashable] = networkx.DiGraph()
    backwards.add_nodes_from(["ends", "starts"])
    for index, pair in enumerate(pairs):
        backwards.add_edge(("out", index), ("in", index), capacity=cost(pair))
        backwards.add_edges_from((("in", number[user]), ("out", index)) for user in onward[pair])
        if pair in ends:
            backwards.add_edge("ends", ("out", index))
    backwards.add_edges_from((("in", number[pair]), "starts") for pair in starts)
    _, (_, near_starts) = networkx.minimum_cut(backwards, "ends", "starts", flow_func=networkx.flow.boykov_kolmogorov)
    return {pair for index, pair in enumerate(pairs) if ("in", index) in near_starts}
