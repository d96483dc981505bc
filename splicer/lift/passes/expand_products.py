"""Do the products that no WMMA takes by fused multiply-adds, in order of k. Afterwards no `FusedProduct` is left.

Each lane works out its own elements of D, and fetches their rows and columns from the lanes that hold them. That is
four times the registers of the fragments, so independent products advance together, one k at a time.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import islice

from splicer.analysis.flow import reach
from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.lane_tables import LANE_BITS, LANES, LaneNumbers
from splicer.ir.ops import Type
from splicer.ir.ops.matrices import FusedProduct, OuterProduct
from splicer.ir.ordering import levels
from splicer.ir.uses import needed, replace_uses
from splicer.numerics.layouts import BitLayout
from splicer.ptx.dense_forms import is_fourfold
from splicer.support.gpus import Gpu

_ONE = 0x3F800000
_MINUS_ZERO = 0x80000000


def expand_products(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    products = [node for node in nodes if isinstance(node.op, FusedProduct)]
    if not products:
        return
    level = levels(graph, nodes)
    groups: dict[Hashable, list[Node]] = {}
    for node in products:
        groups.setdefault((node.block, level[node].depth, node.op), []).append(node)

    build = GraphBuilder(graph, nodes)
    results: dict[Value, Value] = {}
    for group in sorted(groups.values(), key=lambda group: level[group[0]].depth):
        build.move_to(group[0].block, group[-1].position)
        all_sums = [_RunningSums(build, node) for node in group]
        for k in range(all_sums[0].op.form.k):
            for running in all_sums:
                running.advance(k)
        for node, running in zip(group, all_sums, strict=True):
            for old, new in zip(node.results, running.sums, strict=True):
                # Or LLVM sinks the sums to the block that next wants them, and keeps all their factors till then.
                results[old] = build.library("held_in_lanes", [], [new], new.type)
                results[old].name = old.name
    replace_uses(graph, [*nodes, *_made_for(results.values(), set(nodes))], results)


def _made_for(values: Iterable[Value], old: set[Node]) -> set[Node]:
    """The new nodes that these values rest on."""
    return reach([value.node for value in values], lambda node: [v.node for v in node.arguments if v.node not in old])


class _RunningSums:
    """The sums of one product. A fourfold one adds up runs of k apart, as an H100 does: all four, or two for f16."""

    def __init__(self, build: GraphBuilder, node: Node) -> None:
        assert isinstance(node.op, FusedProduct)
        self.build = build
        self.op = node.op
        elements = iter(node.arguments)
        self.held = {matrix: list(islice(elements, node.op.count(matrix))) for matrix in "abc"}
        self.sums = [self._fetch("c", index, 0) for index in range(len(node.results))]
        self.run: list[Value] = []

    def advance(self, k: int) -> None:
        if not is_fourfold(self.op.form):
            self.sums = self._with_products(self.sums, k)
            return
        self.run = self._with_products(self.run or [self.build.constant(_MINUS_ZERO)] * len(self.sums), k)
        if k == 3 or (k == 1 and self.op.form.d == "f16"):
            for first in range(0, len(self.sums), 2):
                two = slice(first, first + 2)
                self.sums[two] = self._outer([self.build.constant(_ONE)], self.run[two], self.sums[two])
            self.run = []

    def _with_products(self, sums: list[Value], k: int) -> list[Value]:
        """Neighbouring elements are neighbouring columns. Where a lane has two rows, they lie two elements apart."""
        rows = 2 if any(name.startswith("m") for name in _index_names(self.op.layout("d"))) else 1
        results: list[Value] = []
        for first in range(0, len(sums), 2 * rows):
            of_a = [self._fetch("a", first + 2 * row, k) for row in range(rows)]
            of_b = [self._fetch("b", first + column, k) for column in range(2)]
            results += self._outer(of_a, of_b, sums[first : first + 2 * rows])
        return results

    def _outer(self, of_a: list[Value], of_b: list[Value], sums: list[Value]) -> Sequence[Value]:
        op = OuterProduct(self.op.format, self.op.rounding, len(of_a))
        return self.build.node(op, [*of_a, *of_b, *sums]).results

    def _fetch(self, matrix: str, index: int, k: int) -> Value:
        """In each lane, the element of A, B or C that its element `index` of D needs at this k."""
        sources, indices = _places(self.op, matrix, index, k)
        build = self.build
        first, *others = dict.fromkeys(indices)
        value = self._shuffle(self.held[matrix][first], sources)
        for other in others:
            is_wanted = build.of_table(tuple(int(each == other) for each in indices), Type.BOOL)
            value = build.select(is_wanted, self._shuffle(self.held[matrix][other], sources), value)
        return value

    def _shuffle(self, value: Value, sources: LaneNumbers) -> Value:
        words = [self.build.shuffle(word, sources) for word in self.build.words(value)]
        return self.build.of_words(words, value.type)


@cache
def _places(op: FusedProduct, matrix: str, index: int, k: int) -> tuple[LaneNumbers, LaneNumbers]:
    """For each lane: the lane that holds the element, and where among its own."""
    layout = op.layout(matrix)
    result = op.layout("d")
    in_all = {name for bit, name in enumerate(_index_names(result)) if index >> bit & 1}
    in_all |= {f"k{bit}" for bit in range(k.bit_length()) if k >> bit & 1}
    sources = []
    indices = []
    for lane in LANES:
        ones = in_all | {result.lanes[bit] for bit in LANE_BITS if lane >> bit & 1}
        sources.append(_number(layout.lanes, ones))
        indices.append(_number(_index_names(layout), ones))
    return tuple(sources), tuple(indices)


def _index_names(layout: BitLayout) -> tuple[str, ...]:
    """The coordinate bits that an element's place in its lane stands for."""
    return *layout.elements, *layout.words


def _number(names: Sequence[str], ones: set[str]) -> int:
    return sum(1 << bit for bit, name in enumerate(names) if name in ones)
