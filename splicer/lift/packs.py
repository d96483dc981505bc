"""Choosing which pairs of values live in tile form.

WMMA wants and gives pairs of words with t0 exchanged (lanes.h). Rows g and g + 8 go through the same instructions, and
an instruction done on both exchanged words gives the exchanged pair of its results. So work between two products can
stay in tile form, and a load can fetch it directly. Starting from the tiles' operands, pairs are followed back while
their two nodes are alike. What rests on a tile's result stays in tile form; elsewhere the exchanges go where the
fewest are needed.
"""

from collections.abc import Callable, Iterable

from splicer.analysis.flow import Block
from splicer.lift.graph import Access, Graph, Kind, Node, Value
from splicer.lift.lane_tables import bit_weights, expression, in_tile_form, xor_mask
from splicer.lift.narrowest import downstream_of_narrowest
from splicer.lift.tiles import Pair, Tile


def is_free(pair: Pair) -> bool:
    """Whether its tile form can be written down without looking at any other lane."""
    a, b = pair
    if a.is_uniform and b.is_uniform:
        return True
    return bool(a.table and b.table and all(expression(t, a.type) is not None for t in in_tile_form(a.table, b.table)))


def is_cheap_twice(value: Value) -> bool:
    """Such a value is made again for each form that it is wanted in, rather than exchanged."""
    return value.is_invariant or value.is_uniform or value.node.kind is Kind.LOAD


def choose_packs(
    graph: Graph, tiles: Iterable[Tile], maker: Callable[[Pair], Tile | None], is_convergent: Callable[[Block], bool]
) -> dict[Pair, list[Pair]]:
    """The pairs that are computed in tile form, each with the pairs that it is computed from.

    `maker` gives the tile whose result a pair is.
    """
    wanted = [pair for tile in tiles for pair in (*tile.a, *tile.b, *tile.c[0], *tile.c[1])]
    sources: dict[Pair, list[Pair]] = {}
    users: dict[Pair, list[Pair]] = {pair: [] for pair in wanted}
    claimed: set[Value] = set()
    pending = list(reversed(users))
    while pending:
        pair = pending.pop()
        inputs = None if is_free(pair) or not claimed.isdisjoint(pair) else _inputs(graph, pair, is_convergent)
        if inputs is not None:
            sources[pair] = inputs
            claimed.update(value for value in pair if not is_cheap_twice(value))
            for source in inputs:
                if source not in users:
                    pending.append(source)
                users.setdefault(source, []).append(pair)

    anchored = _spread(filter(maker, users), users)
    plain = [pair for pair in users if pair not in sources and not is_free(pair) and not maker(pair)]
    ends = {*wanted, *(source for pair in anchored for source in sources.get(pair, ()))}
    onward = {pair: [user for user in users[pair] if user not in anchored] for pair in users if pair not in anchored}
    tiled = downstream_of_narrowest(plain, ends, onward, lambda pair: 2 if pair[0].bits == 64 else 1)
    doubtful = _spread(plain, onward)
    return {pair: inputs for pair, inputs in sources.items() if pair in tiled or pair not in doubtful}


def _spread(starts: Iterable[Pair], onward: dict[Pair, list[Pair]]) -> set[Pair]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = {pair for pair in onward[pending.pop()] if pair not in found}
        found |= fresh
        pending += fresh
    return found


def _inputs(graph: Graph, pair: Pair, is_convergent: Callable[[Block], bool]) -> list[Pair] | None:
    """The pairs from which this one's tile form can be computed, if its two nodes are alike."""
    a, b = pair[0].node, pair[1].node
    if (a.kind, a.block, pair[0].type) != (b.kind, b.block, pair[1].type) or not is_convergent(a.block):
        return None
    if (a.depth, a.epoch) != (b.depth, b.epoch) or (a is b and not is_cheap_twice(pair[0])):
        return None
    if [argument.type for argument in a.arguments] != [argument.type for argument in b.arguments]:
        return None
    if a.kind is Kind.SHUFFLE:
        return _shuffle_inputs(a, b)
    are_alike = (
        (a.kind is Kind.PURE and a.text == b.text)
        or (a.kind is Kind.PHI and all(map(is_convergent, graph.predecessors(a.block))))
        or (a.kind is Kind.LOAD and _are_alike_loads(a, b))
    )
    return list(zip(a.arguments, b.arguments, strict=True)) if are_alike else None


def _are_alike_loads(a: Node, b: Node) -> bool:
    assert isinstance(a.data, Access) and isinstance(b.data, Access)
    tables = in_tile_form(a.data.offsets, b.data.offsets)
    is_short = all(bit_weights(table) is not None and not max(table) - min(table) >> 31 for table in tables)
    return is_short and (a.data.space, a.data.epoch) == (b.data.space, b.data.epoch)


def _shuffle_inputs(a: Node, b: Node) -> list[Pair] | None:
    assert isinstance(a.data, tuple) and isinstance(b.data, tuple)
    if a.data == b.data and xor_mask(a.data) is not None:
        return [(a.arguments[0], b.arguments[0])]
    # Two patterns over one plain word are two other patterns over it.
    is_short = all(bit_weights(table) is not None for table in in_tile_form(a.data, b.data))
    return [] if a.arguments[0] is b.arguments[0] and is_short else None
