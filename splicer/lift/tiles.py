"""A tile's words as the pairs that WMMA wants in tile form."""

from collections.abc import Sequence

from splicer.ir.graph import Node, Value, ValuePair
from splicer.ir.ops.matrices import TileProduct


class TileView:
    """Of a `TileProduct` node."""

    def __init__(self, node: Node) -> None:
        assert isinstance(node.op, TileProduct)
        self.node = node
        self.op = node.op
        self.form = node.op.form

    @property
    def a(self) -> Sequence[Value]:
        return self.node.arguments[: self.form.a_words]

    @property
    def b(self) -> Sequence[Value]:
        return self.node.arguments[self.form.a_words : -len(self.node.results)]

    @property
    def c(self) -> Sequence[Value]:
        return self.node.arguments[-len(self.node.results) :]

    @property
    def row_places(self) -> list[tuple[int, int]]:
        """Where the words of rows g and g + 8 stand, in C and in the results."""
        count = self.form.c_words
        places = []
        for start in (0, count):
            places += [(index, index + count // 2) for index in range(start, start + count // 2)]
        return places

    @property
    def wanted(self) -> list[ValuePair]:
        return [*factor_pairs(self.a), *factor_pairs(self.b), *self.row_pairs(self.c)]

    @property
    def given(self) -> list[ValuePair]:
        return self.row_pairs(self.node.results)

    def row_pairs(self, accumulator: Sequence[Value]) -> list[ValuePair]:
        return [(accumulator[upper], accumulator[lower]) for upper, lower in self.row_places]


def tiles_among(nodes: Sequence[Node]) -> list[TileView]:
    return [TileView(node) for node in nodes if isinstance(node.op, TileProduct)]


def factor_pairs(words: Sequence[Value]) -> list[ValuePair]:
    """For each part of k: A's words of rows g and g + 8, or B's of the two mma."""
    return list(zip(words[::2], words[1::2], strict=True))
