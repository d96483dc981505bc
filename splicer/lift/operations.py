"""Making nodes, with constants folded and what is known of each value carried along."""

import operator
from collections.abc import Callable, Hashable, Sequence

from splicer.analysis.flow import Block
from splicer.lift import lane_tables
from splicer.lift.graph import TYPE_WIDTHS, Graph, Kind, Node, Table, Value

Fold = Callable[..., int]

_OPERATORS: dict[str, Fold] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_IDENTITIES = {"+": 0, "-": 0, "*": 1, "|": 0, "^": 0}


def unsigned(bits: int) -> str:
    return "bool" if bits == 1 else f"u{bits}"


def as_signed(number: int, bits: int) -> int:
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half


class Operations:
    """Adds to `graph` at `block`. A pure node's `data` names its operation, for those who look for patterns."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.block: Block = graph.flow.entry
        self.position = graph.flow.entry.start
        # Lanes may leave these blocks in different rounds, so what they agree on in each round differs afterwards.
        self.uneven_loops: set[Block] = set()

    def node(
        self, kind: Kind, text: str, arguments: Sequence[Value], types: Sequence[str], data: Hashable = None
    ) -> Node:
        return self.graph.add(kind, text, arguments, types, self.block, self.position, data)

    def constant(self, number: int, type_name: str = "u32") -> Value:
        number &= (1 << TYPE_WIDTHS[type_name]) - 1
        digits = str(number) if number < 4096 else hex(number)
        literals = {"bool": str(bool(number)).lower(), "u32": f"{digits}u", "u64": f"{digits}ull"}
        value = self.source(literals.get(type_name, f"{type_name}({digits})"), type_name, Kind.CONSTANT, most=number)
        value.table = value.table or lane_tables.same_in_all(number)
        return value

    def source(
        self,
        text: str,
        type_name: str = "u32",
        kind: Kind = Kind.INPUT,
        *,
        varies: bool = False,
        most: int | None = None,
    ) -> Value:
        """A value that is there from the start and never changes."""
        (value,) = self.graph.add(kind, text, (), [type_name], self.graph.flow.entry, self.position).results
        value.is_uniform, value.is_invariant, value.most = not varies, True, most
        return value

    def lane(self) -> Value:
        value = self.source("L::id()", varies=True, most=31)
        value.table, value.name = lane_tables.LANES, "lane"
        return value

    def of_table(self, table: Table, type_name: str = "u32") -> Value | None:
        if len(set(table)) == 1:
            return self.constant(table[0], type_name)
        text = lane_tables.expression(table, type_name)
        return self.pure(text, [self.lane()], type_name, fold=table.__getitem__) if text else None

    def pure(
        self, text: str, arguments: Sequence[Value], type_name: str, *, fold: Fold | None = None, name: Hashable = None
    ) -> Value:
        """`fold` computes the result from one lane's arguments, as unsigned numbers."""
        tables = [argument.table for argument in arguments if argument.table]
        table = None
        if fold and len(tables) == len(arguments):
            if all(argument.is_uniform for argument in arguments):
                return self.constant(fold(*(column[0] for column in tables)), type_name)
            table = tuple(number & (1 << TYPE_WIDTHS[type_name]) - 1 for number in map(fold, *tables))
            if len(set(table)) == 1:
                return self.constant(table[0], type_name)
        is_invariant = all(argument.is_invariant for argument in arguments)
        block = self.graph.flow.entry if is_invariant else self.block
        (value,) = self.graph.add(Kind.PURE, text, arguments, [type_name], block, self.position, name).results
        value.is_uniform, value.is_invariant = all(argument.is_uniform for argument in arguments), is_invariant
        if table:
            value.table, value.most = table, max(table)
        return value

    def binary(self, sign: str, left: Value, right: Value) -> Value:
        if right.constant is not None and right.constant == _IDENTITIES.get(sign):
            return left
        if left.constant is not None and left.constant == _IDENTITIES.get(sign) and sign != "-":
            return right
        first = "u32({0})" if sign == "*" and left.bits < 32 else "{0}"  # or C++ would multiply as signed
        value = self.pure(f"{first} {sign} {{1}}", [left, right], left.type, fold=_OPERATORS[sign], name=sign)
        bounds = [operand.most for operand in (left, right) if operand.most is not None]
        if sign == "&" and bounds and value.most is None:
            value.most = min(bounds)
        return value

    def invert(self, value: Value) -> Value:
        return self.pure("!{0}" if value.type == "bool" else "~{0}", [value], value.type, fold=operator.invert)

    def shift_left(self, value: Value, count: int) -> Value:
        return self.binary("*", value, self.constant(1 << min(count, 64), value.type))

    def shift_right(self, value: Value, count: int, *, is_signed: bool = False) -> Value:
        bits = value.bits
        if is_signed and (value.most is None or value.most >> bits - 1):
            count = min(count, bits - 1)
            text = f"s{bits}({{0}}) >> {count}"
            return self.pure(text, [value], value.type, fold=lambda number: as_signed(number, bits) >> count)
        if count == 0 or count >= bits:
            return self.constant(0, value.type) if count else value
        shifted = self.pure(f"{{0}} >> {count}", [value], value.type, fold=lambda n: n >> count, name=(">>", count))
        if shifted.most is None:
            shifted.most = ((1 << bits) - 1 if value.most is None else value.most) >> count
        return shifted

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        if chosen is otherwise or condition.constant is not None:
            return chosen if condition.constant else otherwise
        arguments = [condition, chosen, otherwise]
        value = self.pure("{0} ? {1} : {2}", arguments, chosen.type, fold=lambda c, a, b: a if c else b)
        if chosen.most is not None and otherwise.most is not None and value.most is None:
            value.most = max(chosen.most, otherwise.most)
        return value

    def resize(self, value: Value, bits: int, *, is_signed: bool = False) -> Value:
        old, type_name = value.bits, unsigned(bits)
        if bits == old:
            return value
        if bits == 1:
            return self.pure("{0} != 0", [value], "bool", fold=bool)
        if value.node.data in ("widen", "join") and value.node.arguments[0].bits == bits:
            return value.node.arguments[0]
        if is_signed and bits > old:
            return self.pure(f"s{old}({{0}})", [value], type_name, fold=lambda n: as_signed(n, old), name="extend")
        resized = self.pure(f"{type_name}({{0}})", [value], type_name, fold=int, name="widen" if bits > old else "cut")
        if resized.most is None and bits > old:
            resized.most = (1 << old) - 1 if value.most is None else value.most
        return resized

    def join(self, low: Value, high: Value) -> Value:
        bits = low.bits
        is_whole = (low.node.data, high.node.data) == ("cut", "high") and low.node.arguments == high.node.arguments
        if is_whole and low.node.arguments[0].bits == 2 * bits:
            return low.node.arguments[0]
        return self.pure(
            "join({0}, {1})", [low, high], unsigned(2 * bits), fold=lambda a, b: a | b << bits, name="join"
        )

    def halves(self, value: Value) -> tuple[Value, Value]:
        if value.node.data == "join":
            return value.node.arguments[0], value.node.arguments[1]
        bits = value.bits // 2
        text = "high_half({0})" if bits == 16 else f"{{0}} >> {bits}"
        high = self.pure(text, [value], unsigned(bits), fold=lambda number: number >> bits, name="high")
        return self.resize(value, bits), high

    def words(self, value: Value) -> Sequence[Value]:
        return self.halves(value) if value.bits == 64 else [self.resize(value, 32)]

    def of_words(self, words: Sequence[Value], bits: int) -> Value:
        return self.join(*words) if bits == 64 else self.resize(words[0], bits)

    def shuffle(self, word: Value, sources: Table) -> Value:
        """Lane l gets the word of lane `sources[l]`, whose table must be a sum of the bits of l."""
        mask = lane_tables.xor_mask(sources)
        if word.is_uniform or mask == 0:
            return word
        if word.table and (known := self.of_table(tuple(word.table[source] for source in sources))):
            return known
        if mask is not None:
            return self.node(Kind.SHUFFLE, f"L::read_xor<{mask}>({{0}})", [word], ["u32"], sources).results[0]
        if len(set(sources)) == 1:
            (value,) = self.node(Kind.WARP, f"L::broadcast<{sources[0]}>({{0}})", [word], ["u32"]).results
            value.is_uniform = self.block not in self.uneven_loops
            return value
        lanes = self.of_table(sources)
        assert lanes is not None
        return self.node(Kind.SHUFFLE, "L::read({0}, {1})", [word, lanes], ["u32"], sources).results[0]

    def transpose(self, word: Value) -> Value:
        """Of an 8 x 8 matrix of halves, lane (g, t) gets rows 2t and 2t + 1 of column g."""
        lanes = lane_tables.LANES
        low, high = (self.shuffle(word, tuple(8 * (n & 3) + 4 * row + (n >> 3) for n in lanes)) for row in (0, 1))
        selectors = self.of_table(tuple(0x07060302 if lane & 4 else 0x05040100 for lane in lanes))
        assert selectors is not None
        return self.pure("__builtin_amdgcn_perm({1}, {0}, {2})", [low, high, selectors], "u32")
