"""Finding the tiles that are better computed the other way round.

A product whose results only go through `movmatrix` is wanted transposed. Swapping WMMA's two operands gives just that,
and in tile form: the result for rows g + 8i is the pair of the two mma's transposed words i. No lane is crossed.
"""

from splicer.lift.graph import Graph, Kind, Node, Value
from splicer.lift.tidying import needed, uses
from splicer.lift.tiles import Tile


def turned_tiles(graph: Graph, tiles: dict[Node, Tile]) -> set[Tile]:
    candidates = {t for t in tiles.values() if t.first is not t.second and t.product.accumulator == "f16"}
    users: dict[Tile, list[object]] = {tile: [] for tile in candidates}
    for value, user in uses(graph, needed(graph, by_probes=False)):
        if tiles.get(value.node) in candidates:
            users[tiles[value.node]].append(user)

    def is_content(tile: Tile, user: object) -> bool:
        if not isinstance(user, Node):
            return False
        following = tiles.get(user)
        if following not in candidates or following is None:
            return user.kind is Kind.TRANSPOSE
        factors = {word.node for pair in (*following.a, *following.b) for word in pair}
        return following.c == tile.d and factors.isdisjoint((tile.first, tile.second))

    def can_turn(tile: Tile) -> bool:
        addends = {word for pairs in tile.c for pair in pairs for word in pair}
        earlier = tiles.get(tile.c[0][0][0].node)
        has_turned_start = (len(addends) == 1 and _is_one_number(*addends)) or (
            earlier in candidates and earlier and earlier.d == tile.c
        )
        return bool(has_turned_start and users[tile]) and all(is_content(tile, user) for user in users[tile])

    while dropped := {tile for tile in candidates if not can_turn(tile)}:
        candidates -= dropped
    return candidates


def _is_one_number(word: Value) -> bool:
    return word.constant is not None and word.constant >> 16 == word.constant & 0xFFFF
