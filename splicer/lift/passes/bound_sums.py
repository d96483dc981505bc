"""Leave out the clamp of a `.satfinite` product while its sums are too small to need it. Needs `place`.

WMMA's own clamp acts after each part of k and NVIDIA's only once, so a tile that saturates starts from zero and is then
added to C. That is half as dear again. But a tile can move a sum only so far. From a constant C, the bound is a
constant. Round a loop it is one scalar, which grows with each trip, and the clamp is done only once that is large.
"""

from dataclasses import dataclass, replace

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops import Type
from splicer.ir.ops.bits import Select
from splicer.ir.ops.boundary import Phi
from splicer.ir.ops.lanes import Ballot, Broadcast, Exchange
from splicer.ir.ops.matrices import Wmma
from splicer.ir.uses import needed
from splicer.ptx import TYPE_BITS, is_signed
from splicer.ptx.matrices import MatrixForm
from splicer.support.gpus import Gpu

_OVERFLOW = 1 << 31
_MOST_GROWTH = 1 << 28  # between two phis
_LARGE = _OVERFLOW - _MOST_GROWTH  # a bound stops here, and then stands for any size
_MEASURED = 1 << 30  # what sums of unknown size are tested against


@dataclass(frozen=True)
class _Bound:
    """No lane's value is larger in size than `growth`, plus the bound that the phis of `block` share."""

    block: BasicBlock | None
    growth: int


def bound_sums(graph: Graph, gpu: Gpu) -> None:
    tiles = [node for node in needed(graph) if isinstance(node.op, Wmma) and node.op.saturates]
    bounds = _Bounds(graph)
    for tile in tiles:
        assert isinstance(tile.op, Wmma)
        bound = bounds.of(tile.results[0])
        if bound is None:
            continue
        if bound.block is None:
            tile.op = replace(tile.op, saturates=False)
        elif tile.block in graph.flow.looping and tile.block.is_convergent:
            tile.arguments = (*tile.arguments[: 2 * tile.op.steps], bounds.is_large(bound.block, tile), *_addends(tile))
            tile.op = replace(tile.op, is_guarded=True)
    bounds.complete()


class _Bounds:
    def __init__(self, graph: Graph) -> None:
        self.build = GraphBuilder(graph)
        self.known: dict[Node, _Bound | None] = {}
        self.covered: dict[BasicBlock, list[Node]] = {}  # the phis that each block's scalar bounds
        self.scalars: dict[BasicBlock, Node] = {}

    def of(self, value: Value) -> _Bound | None:
        if value.constant is not None:
            return _Bound(None, min(value.constant, (1 << 32) - value.constant))
        if value.node not in self.known:
            self.known[value.node] = self._of_node(value.node)
        return self.known[value.node]

    def _of_node(self, node: Node) -> _Bound | None:
        match node.op:
            case Wmma() if node.op.form.d == "s32":
                return self._of_all(_addends(node), _growth(node.op.form))
            case Exchange():
                return self._of_all(node.arguments)
            case Select():
                return self._of_all(node.arguments[1:])
            case Phi() if all(block.is_convergent for block in (node.block, *node.block.predecessors)):
                self.covered.setdefault(node.block, []).append(node)
                return _Bound(node.block, 0)
        return None

    def _of_all(self, values: tuple[Value, ...], more: int = 0) -> _Bound | None:
        bounds = list(filter(None, map(self.of, values)))
        blocks = {bound.block for bound in bounds if bound.block}
        if len(bounds) < len(values) or len(blocks) > 1:
            return None
        growth = max(bound.growth for bound in bounds) + more
        return _Bound(next(iter(blocks), None), growth) if growth < (_MOST_GROWTH if blocks else _OVERFLOW) else None

    def is_large(self, block: BasicBlock, tile: Node) -> Value:
        """1 or 0, in a scalar register even where LLVM cannot tell that a loop's lanes stay together."""
        build = self.build
        scalar = self._scalar(block)
        build.move_to(tile.block, tile.position)
        top_bit = build.shift_right(build.binary("add", scalar, build.constant(_MOST_GROWTH)), 31)
        return build.node(Broadcast(0), [top_bit]).results[0]

    def _scalar(self, block: BasicBlock) -> Value:
        if block not in self.scalars:
            self.build.move_to(block, block.position)
            self.scalars[block] = self.build.phi(Type.U32, is_uniform=True)
        return self.scalars[block].results[0]

    def complete(self) -> None:
        """Give each scalar its arguments. What flows into one phi may lead to more phis, and those to more scalars."""
        followed: set[Node] = set()
        while fresh := [phi for phis in self.covered.values() for phi in phis if phi not in followed]:
            followed.update(fresh)
            for phi in fresh:
                for argument in phi.arguments:
                    self.of(argument)
        while unfinished := [block for block, scalar in self.scalars.items() if not scalar.arguments]:
            for block in unfinished:
                arguments = []
                for way, source in enumerate(block.predecessors):
                    arguments.append(self._at_end(source, [phi.arguments[way] for phi in self.covered[block]]))
                self.scalars[block].arguments = tuple(arguments)

    def _at_end(self, block: BasicBlock, values: list[Value]) -> Value:
        """A bound of all these values, as the block ends."""
        growths: dict[BasicBlock | None, int] = {}
        unknown = []
        for value in values:
            if bound := self.of(value):
                growths[bound.block] = max(bound.growth, growths.get(bound.block, 0))
            else:
                unknown.append(value)
        build = self.build
        starts = {origin: self._scalar(origin) if origin else build.constant(0) for origin in growths}
        build.move_to(block, max(block.position, *(value.node.position for value in values)))
        terms = [build.binary("add", starts[origin], build.constant(growth)) for origin, growth in growths.items()]
        if unknown:
            terms.append(self._measure(unknown))
        largest, *others = terms
        for term in others:
            largest = build.select(build.compare("lt", largest, term), term, largest)
        return build.select(build.compare("lt", largest, build.constant(_LARGE)), largest, build.constant(_LARGE))

    def _measure(self, values: list[Value]) -> Value:
        """A small sum, moved up by `_MEASURED`, leaves the top bit clear."""
        build = self.build
        bits = build.constant(0)
        for value in values:
            bits = build.binary("or", bits, build.binary("add", value, build.constant(_MEASURED)))
        large_lanes = build.node(Ballot(), [build.compare("ge", bits, build.constant(_OVERFLOW))]).results[0]
        return build.select(build.is_zero(large_lanes), build.constant(_MEASURED), build.constant(_LARGE))


def _addends(tile: Node) -> tuple[Value, ...]:
    return tile.arguments[-len(tile.results) :]


def _growth(form: MatrixForm) -> int:
    """The most that one product can add to a sum, or take from it."""
    growth = form.k
    for element in (form.a, form.b):
        growth <<= TYPE_BITS[element] - 1 if is_signed(element) else TYPE_BITS[element]
    return growth
