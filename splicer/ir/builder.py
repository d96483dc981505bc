"""Making nodes, with constants folded, equal nodes shared, and what is known of each value carried along."""

from collections.abc import Hashable, Iterable, Sequence

from splicer.ir import lane_tables
from splicer.ir.graph import BasicBlock, Graph, Known, Node, Value
from splicer.ir.lane_tables import LANES, LaneNumbers, is_same_in_all
from splicer.ir.ops import TYPE_OF_WIDTH, Op, PureOp, Sharing, SourceOp, Type
from splicer.ir.ops.bits import (
    Compare,
    Extend,
    HighHalf,
    Integer,
    Invert,
    Join,
    LaneTable,
    Library,
    Select,
    ShiftRight,
    Truncate,
    largest,
)
from splicer.ir.ops.boundary import Constant, LaneId, Phi
from splicer.ir.ops.lanes import Agreed, Broadcast, Shuffle
from splicer.ir.ops.memory import LaneLoad, LoadWords

_NOTHING_KNOWN = Known()
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "or": 0, "xor": 0}


class GraphBuilder:
    """Adds to a graph at `block` and `position`. Of the nodes that it has already, `existing` may be shared."""

    def __init__(self, graph: Graph, existing: Iterable[Node] = ()) -> None:
        self.graph = graph
        self.block = graph.entry
        self.position = graph.entry.position
        self._equals: dict[Hashable, list[Node]] = {}
        for node in existing:
            self._equals.setdefault((node.op, node.after, *node.arguments), []).append(node)

    def move_to(self, block: BasicBlock, position: int) -> None:
        self.block = block
        self.position = position

    def node(self, op: Op, arguments: Sequence[Value] = (), *, after: Node | None = None) -> Node:
        """A node in the current block, for any operation but a source, a pure one or a phi."""
        known = Known(is_uniform=True) if self._gives_uniform(op, arguments) else _NOTHING_KNOWN
        return self._add(op, arguments, self.block, known, after)

    def phi(self, of: Type, *, is_uniform: bool = False) -> Node:
        """Its arguments are left for the caller to set, since some may come round a loop."""
        phi = self._add(Phi(of, len(self.block.predecessors)), (), self.block, Known(is_uniform))
        self.block.phis.append(phi)
        return phi

    def duplicate(self, node: Node) -> Node:
        """An equal node in the same block, which is not shared with it."""
        copy = Node(node.op, node.arguments, node.block, node.position, self.graph.nodes_made, after=node.after)
        copy.results = tuple(Value(copy, value.index, value.type, value.known, value.name) for value in node.results)
        self.graph.nodes_made += 1
        return copy

    def change(self, node: Node, op: Op, arguments: Sequence[Value], *, keeps_results: bool = True) -> None:
        """Make a node do something else, in its old place. Results of other types are made anew."""
        node.op = op
        node.arguments = tuple(arguments)
        if not keeps_results:
            node.results = _results(node, _NOTHING_KNOWN)

    def hand_over(self, values: Sequence[Value], node: Node) -> None:
        """Make these values the results of another node, so that their users need not change."""
        node.results = tuple(values)
        for index, value in enumerate(values):
            value.node = node
            value.index = index

    def source(self, op: SourceOp) -> Value:
        table = None
        if isinstance(op, Constant):
            table = lane_tables.same_in_all(op.number)
        elif isinstance(op, LaneId):
            table = LANES
        known = Known(op.is_uniform(), op.is_invariant(), table, op.bound())
        return self._add(op, (), self.graph.entry, known).results[0]

    def apply(self, op: PureOp, *arguments: Value) -> Value:
        """An invariant value goes to the entry, so that all blocks share it."""
        is_uniform = all(argument.known.is_uniform for argument in arguments)
        is_invariant = all(argument.known.is_invariant for argument in arguments)
        table = _folded(op, arguments, is_uniform)
        if table and is_same_in_all(table):
            return self.constant(table[0], op.types()[1][0])
        bound = max(table) if table else op.bound(*[argument.known.bound for argument in arguments])
        block = self.graph.entry if is_invariant else self.block
        return self._add(op, arguments, block, Known(is_uniform, is_invariant, table, bound)).results[0]

    def constant(self, number: int, of: Type = Type.U32) -> Value:
        return self.source(Constant(number & largest(of), of))

    def lane(self) -> Value:
        value = self.source(LaneId())
        value.name = "lane"
        return value

    def of_table(self, table: LaneNumbers, of: Type = Type.U32) -> Value:
        if is_same_in_all(table):
            return self.constant(table[0], of)
        return self.apply(LaneTable(table, of), self.lane())

    def library(
        self, name: str, parameters: Sequence[str | int | bool], arguments: Sequence[Value], gives: Type
    ) -> Value:
        takes = tuple(argument.type for argument in arguments)
        return self.apply(Library(name, tuple(parameters), takes, gives), *arguments)

    def binary(self, operator: str, left: Value, right: Value) -> Value:
        identity = _IDENTITIES.get(operator)
        if identity is not None and right.constant == identity:
            return left
        if identity is not None and left.constant == identity and operator != "sub":
            return right
        return self.apply(Integer(operator, left.type), left, right)

    def compare(self, relation: str, left: Value, right: Value, *, is_signed: bool = False) -> Value:
        is_signed = is_signed and relation not in ("eq", "ne")
        return self.apply(Compare(relation, is_signed, left.type), left, right)

    def is_zero(self, value: Value) -> Value:
        return self.compare("eq", value, self.constant(0, value.type))

    def invert(self, value: Value) -> Value:
        return self.apply(Invert(value.type), value)

    def shift_left(self, value: Value, count: int) -> Value:
        return self.binary("mul", value, self.constant(1 << min(count, 64), value.type))

    def shift_right(self, value: Value, count: int, *, is_signed: bool = False) -> Value:
        may_be_negative = largest(value.type, value.known.bound) >= 1 << value.bits - 1
        if is_signed and may_be_negative:
            return self.apply(ShiftRight(min(count, value.bits - 1), True, value.type), value)
        if count == 0:
            return value
        if count >= value.bits:
            return self.constant(0, value.type)
        return self.apply(ShiftRight(count, False, value.type), value)

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        if chosen is otherwise or condition.constant is not None:
            return chosen if condition.constant else otherwise
        return self.apply(Select(chosen.type), condition, chosen, otherwise)

    def resize(self, value: Value, to: Type, *, is_signed: bool = False) -> Value:
        if to is value.type:
            return value
        if to is Type.BOOL:
            return self.compare("ne", value, self.constant(0, value.type))
        if to.bits > value.bits:
            return self.apply(Extend(value.type, to, is_signed and value.type is not Type.BOOL), value)
        match value.op:
            case Extend(source=narrow, is_signed=False) | Join(half=narrow) if narrow is to:
                return value.node.arguments[0]
        return self.apply(Truncate(value.type, to), value)

    def join(self, low: Value, high: Value) -> Value:
        are_halves = isinstance(low.op, Truncate) and isinstance(high.op, HighHalf)
        if are_halves and low.node.arguments == high.node.arguments:
            return low.node.arguments[0]
        return self.apply(Join(low.type), low, high)

    def halves(self, value: Value) -> tuple[Value, Value]:
        if isinstance(value.op, Join):
            return value.node.arguments[0], value.node.arguments[1]
        half = TYPE_OF_WIDTH[value.bits // 2]
        high = self.apply(HighHalf(half), value)
        return self.resize(value, half), high

    def words(self, value: Value) -> Sequence[Value]:
        return self.halves(value) if value.type is Type.U64 else [self.resize(value, Type.U32)]

    def of_words(self, words: Sequence[Value], of: Type) -> Value:
        return self.join(*words) if of is Type.U64 else self.resize(words[0], of)

    def shuffle(self, word: Value, sources: LaneNumbers) -> Value:
        """Lane l gets the word of lane `sources[l]`, whose table must be short."""
        mask = lane_tables.xor_mask(sources)
        if word.known.is_uniform or mask == 0:
            return word
        if table := word.known.table:
            moved = tuple(table[source] for source in sources)
            if lane_tables.is_short(moved):
                return self.of_table(moved)
        if mask is not None:
            return self.node(Shuffle(sources), [word]).results[0]
        if is_same_in_all(sources):
            return self.node(Broadcast(sources[0]), [word]).results[0]
        return self.node(Shuffle(sources), [word, self.of_table(sources)]).results[0]

    def _add(
        self, op: Op, arguments: Sequence[Value], block: BasicBlock, known: Known, after: Node | None = None
    ) -> Node:
        equals = [] if op.sharing is Sharing.NEVER else self._equals.setdefault((op, after, *arguments), [])
        for node in equals:
            if node.block is block:
                return node
            if op.sharing is Sharing.WHERE_IT_DOMINATES and self.graph.flow.dominates(node.block, block):
                return node
        node = Node(op, tuple(arguments), block, self.position, self.graph.nodes_made, after=after)
        node.results = _results(node, known)
        self.graph.nodes_made += 1
        equals.append(node)
        return node

    def _gives_uniform(self, op: Op, arguments: Sequence[Value]) -> bool:
        match op:
            case Broadcast() | Agreed():
                is_same_now = True
            case LoadWords():
                is_same_now = arguments[0].known.is_uniform
            case LaneLoad():
                is_same_now = arguments[0].known.is_uniform and is_same_in_all(op.offsets)
            case _:
                return False
        # Lanes may leave such a loop in different rounds, so what they agree on in each round differs afterwards.
        return is_same_now and (self.block.is_convergent or self.block not in self.graph.flow.looping)


def _results(node: Node, known: Known) -> tuple[Value, ...]:
    return tuple([Value(node, index, each, known) for index, each in enumerate(node.op.types()[1])])


def _folded(op: PureOp, arguments: Sequence[Value], is_uniform: bool) -> LaneNumbers | None:
    """The result in each lane, if every argument has a table and the operation can fold them."""
    tables = []
    for argument in arguments:
        if argument.known.table is None:
            return None
        tables.append(argument.known.table[:1] if is_uniform else argument.known.table)
    mask = largest(op.types()[1][0])
    results = []
    for numbers in zip(*tables, strict=True):
        result = op.fold(*numbers)
        if result is None:
            return None
        results.append(result & mask)
    return tuple(results)
