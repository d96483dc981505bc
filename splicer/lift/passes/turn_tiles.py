"""Compute a tile the other way round where only its transpose is wanted. Needs `pair_tiles`.

Swapping WMMA's two operands transposes its result, and leaves it in tile form: the result for rows g + 8i is the pair
of the two mma's transposed words i. So a product whose results only go through `movmatrix` crosses no lanes.
"""

from dataclasses import replace

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops.lanes import Transpose
from splicer.ir.uses import User, needed, replace_uses, uses
from splicer.lift.tiles import TileView, tiles_among
from splicer.support.gpus import Gpu

# The result of the turned tile that is the transpose of each result of the tile as it was.
_TURNED_PLACES = (0, 2, 1, 3)


def turn_tiles(graph: Graph, gpu: Gpu) -> None:
    if not graph.are_lanes_renamed:
        return
    nodes = needed(graph)
    build = GraphBuilder(graph)
    turned: dict[Node, Node] = {}
    transposed: dict[Value, Value] = {}
    for tile in _worth_turning(graph, nodes):
        earlier = turned.get(tile.c[0].node)
        op = replace(tile.op, form=tile.form.with_factors_swapped())
        build.move_to(tile.node.block, tile.node.position)
        turned[tile.node] = build.node(op, [*tile.b, *tile.a, *(earlier.results if earlier else tile.c)])
        for old, place in zip(tile.node.results, _TURNED_PLACES, strict=True):
            transposed[old] = turned[tile.node].results[place]

    replacements: dict[Value, Value] = {}
    for old, new in transposed.items():  # only a probe still wants a result as it was
        build.move_to(old.node.block, old.node.position)
        replacements[old] = build.node(Transpose(), [new]).results[0]
        replacements[old].name = old.name
    for node in nodes:
        if isinstance(node.op, Transpose) and node.arguments[0] in transposed:
            replacements[node.results[0]] = transposed[node.arguments[0]]
            replacements[node.results[0]].name = node.results[0].name
    replace_uses(graph, [*nodes, *turned.values()], replacements)


def _worth_turning(graph: Graph, nodes: list[Node]) -> list[TileView]:
    """Whole chains of tiles that start from one number and end in transposes, each tile after the one it adds to."""
    tiles = {tile.node: tile for tile in tiles_among(nodes) if not tile.op.is_alone and tile.form.d == "f16"}
    users: dict[Node, list[User]] = {node: [] for node in tiles}
    for value, user in uses(graph, needed(graph, by_probes=False)):
        if value.node in tiles:
            users[value.node].append(user)

    def can_turn(tile: TileView) -> bool:
        earlier = tile.c[0].node
        has_turned_start = _is_one_number(tile) or (earlier in tiles and earlier.results == tile.c)
        are_content = all(_is_content(user, tile.node, tiles) for user in users[tile.node])
        return has_turned_start and bool(users[tile.node]) and are_content

    while dropped := [node for node, tile in tiles.items() if not can_turn(tile)]:
        for node in dropped:
            del tiles[node]
    rank = {block: index for index, block in enumerate(graph.blocks)}
    return sorted(
        tiles.values(), key=lambda tile: (rank[tile.node.block], _chain_length(tile, tiles), tile.node.number)
    )


def _chain_length(tile: TileView, tiles: dict[Node, TileView]) -> int:
    length = 0
    while tile.c[0].node in tiles:
        tile = tiles[tile.c[0].node]
        length += 1
    return length


def _is_content(user: User, source: Node, turning: dict[Node, TileView]) -> bool:
    """Whether this user of a tile's results can do with their transposes."""
    if not isinstance(user, Node):
        return False
    following = turning.get(user)
    if following is None:
        return isinstance(user.op, Transpose)
    is_factor = any(word.node is source for word in (*following.a, *following.b))
    return following.c == source.results and not is_factor


def _is_one_number(tile: TileView) -> bool:
    word = tile.c[0].constant
    return word is not None and word >> 16 == word & 0xFFFF and len(set(tile.c)) == 1
