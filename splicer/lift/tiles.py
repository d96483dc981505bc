"""Pairing mma into WMMA's 16 x 16 tiles."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from splicer.lift.graph import Graph, Kind, Node, Value
from splicer.lift.instructions.matrices import Product

Pair = tuple[Value, Value]


@dataclass(frozen=True, eq=False)
class Tile:
    """Two mma that share A. An mma with no partner is both, and half of its tile is wasted."""

    first: Node
    second: Node

    @property
    def product(self) -> Product:
        assert isinstance(self.first.data, Product)
        return self.first.data

    @property
    def a(self) -> list[Pair]:
        """For each part of k, the words of rows g and g + 8."""
        words = self.first.arguments[: 2 * self.product.b_words]
        return list(zip(words[::2], words[1::2], strict=True))

    @property
    def b(self) -> list[Pair]:
        """For each part of k, the words of the two mma."""
        count = self.product.b_words
        first, second = (node.arguments[2 * count : 3 * count] for node in (self.first, self.second))
        return list(zip(first, second, strict=True))

    @property
    def c(self) -> list[list[Pair]]:
        return [row_pairs(node.arguments[-self.product.c_words :]) for node in (self.first, self.second)]

    @property
    def d(self) -> list[list[Pair]]:
        return [row_pairs(node.results) for node in (self.first, self.second)]


def row_pairs(accumulator: Sequence[Value]) -> list[Pair]:
    half = len(accumulator) // 2
    return list(zip(accumulator[:half], accumulator[half:], strict=True))


def pair_mmas(graph: Graph, *, neighbours_only: bool) -> dict[Node, Tile]:
    """mma at the same depth cannot depend on each other, so any two of them may be done at once."""
    tiles: dict[Node, Tile] = {}
    waiting: dict[Hashable, Node] = {}
    for node in graph.nodes:
        if node.kind is not Kind.MMA:
            continue
        tiles[node] = alone = Tile(node, node)
        key = (node.block, node.depth, node.data, *alone.a)
        if partner := waiting.pop(key, None):
            tiles[partner] = tiles[node] = Tile(partner, node)
        else:
            waiting = {} if neighbours_only else waiting
            waiting[key] = node
    return tiles
