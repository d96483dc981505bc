"""Let the wasted part of a tile add to its own sums along a chain. Needs `pair_tiles`.

An mma with no partner stands for both, so its C is given twice. WMMA adds in place, and each link of a chain would copy
the sums that count over those that do not. Nothing reads the spare ones, so they may as well go from link to link too.
"""

from collections import Counter

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops.boundary import Phi
from splicer.ir.uses import needed, uses
from splicer.lift.tiles import tiles_among
from splicer.support.gpus import Gpu

_MOST_CHAINS = 8  # in a block; each then holds a whole tile of registers


def carry_spares(graph: Graph, gpu: Gpu) -> None:
    if not graph.are_lanes_renamed:
        return
    nodes = needed(graph)
    used = {value for value, _ in uses(graph, nodes)}
    # Spare halves would have to be rounded, which costs more than the copies.
    tiles = [tile for tile in tiles_among(nodes) if tile.form.d != "f16" and not used.issuperset(tile.node.results)]
    wasteful = {tile.node for tile in tiles}
    chains = Counter(tile.node.block for tile in tiles if not _follows(tile.node, tile.c[0], wasteful))
    if max(chains.values(), default=0) > _MOST_CHAINS:
        return
    spares = _Spares(GraphBuilder(graph), wasteful, used)
    for tile in tiles:
        addends = list(tile.c)
        for place, result in enumerate(tile.node.results):
            if result not in used and tile.c.index(addends[place]) < place:
                addends[place] = spares.beside(addends[place], place)
        tile.node.arguments = (*tile.a, *tile.b, *addends)


def _follows(tile: Node, addend: Value, wasteful: set[Node]) -> bool:
    return addend.node in wasteful and addend.node.block is tile.block


class _Spares:
    def __init__(self, build: GraphBuilder, wasteful: set[Node], used: set[Value]) -> None:
        self.build = build
        self.wasteful = wasteful
        self.used = used
        self.phis: dict[tuple[Value, int], Value] = {}

    def beside(self, value: Value, place: int) -> Value:
        """The spare sum at that place of the tile that made this one, or else the value itself."""
        node = value.node
        if node in self.wasteful and node.results[place] not in self.used:
            return node.results[place]
        if not isinstance(node.op, Phi) or not all(way.is_convergent for way in node.block.predecessors):
            return value
        if (value, place) not in self.phis:
            self.build.move_to(node.block, node.position)
            phi = self.build.phi(value.type)
            self.phis[value, place] = phi.results[0]  # before its arguments, which may lead back to it
            phi.arguments = tuple([self.beside(argument, place) for argument in node.arguments])
        return self.phis[value, place]
