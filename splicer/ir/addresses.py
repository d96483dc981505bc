"""Addresses as sums: a base, plus an offset for each lane that is known now.

With the lane's share known, any lane can work out any other's address, and so fetch a word where it is wanted.
"""

from dataclasses import dataclass

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Value
from splicer.ir.lane_tables import LaneNumbers, is_same_in_all, is_short_offset, same_in_all
from splicer.ir.ops import Type
from splicer.ir.ops.bits import Extend, Integer, ShiftRight, Truncate, as_signed, largest

_MOST_TERMS = 6
_NOTHING = same_in_all(0)


@dataclass(frozen=True)
class Sum:
    """Each term, as an unsigned number, times its factor, plus the lane's offset; all modulo the value's width."""

    terms: dict[Value, int]
    offsets: LaneNumbers = _NOTHING

    def plus(self, other: "Sum") -> "Sum":
        terms = {term: self.terms.get(term, 0) + other.terms.get(term, 0) for term in self.terms | other.terms}
        offsets = tuple(map(sum, zip(self.offsets, other.offsets, strict=True)))
        return Sum({term: factor for term, factor in terms.items() if factor}, offsets)

    def times(self, scale: int) -> "Sum":
        terms = {term: factor * scale for term, factor in self.terms.items() if scale}
        return Sum(terms, tuple(offset * scale for offset in self.offsets))

    def over(self, unit: int) -> "Sum":
        """Rounded down, for a unit that divides every factor."""
        terms = {term: factor // unit for term, factor in self.terms.items()}
        return Sum(terms, tuple(offset // unit for offset in self.offsets))

    def lies_in(self, least: int, past: int) -> bool:
        lowest, highest = min(self.offsets), max(self.offsets)
        for term, factor in self.terms.items():
            extreme = factor * largest(term.type, term.known.bound)
            lowest += min(extreme, 0)
            highest += max(extreme, 0)
        return least <= lowest and highest < past

    def terms_divide_by(self, power: int) -> bool:
        return all(factor % power == 0 for factor in self.terms.values())


class Sums:
    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self._known: dict[Value, Sum] = {}

    def split(self, address: Value, offset: int, of: Type) -> tuple[Value, LaneNumbers]:
        """The base, of that type, and each lane's offset from it."""
        build = self.builder
        whole = self.of(address if address.bits > of.bits else build.resize(address, of))
        offsets = tuple(as_signed(each + offset, of.bits) for each in whole.offsets)
        if not is_short_offset(offsets):
            return build.resize(address, of), same_in_all(offset)
        return self.total(whole.terms, of), offsets

    def total(self, terms: dict[Value, int], of: Type) -> Value:
        build = self.builder
        total = build.constant(0, of)
        for term in sorted(terms, key=_uniform_and_wide_first):
            factor = build.constant(terms[term], of)
            total = build.binary("add", total, build.binary("mul", build.resize(term, of), factor))
        return total

    def of(self, value: Value) -> Sum:
        if value not in self._known:
            if table := value.known.table:
                found: Sum | None = Sum({}, tuple(as_signed(number, value.bits) for number in table))
            else:
                found = self._opened(value)
            self._known[value] = found if found and len(found.terms) <= _MOST_TERMS else Sum({value: 1})
        return self._known[value]

    def _opened(self, value: Value) -> Sum | None:
        arguments = value.node.arguments
        match value.op:
            case Integer(operator="add"):
                return self.of(arguments[0]).plus(self.of(arguments[1]))
            case Integer(operator="sub"):
                return self.of(arguments[0]).plus(self.of(arguments[1]).times(-1))
            case Integer(operator="mul" | "and" | "or" as operator):
                left, right = self.of(arguments[0]), self.of(arguments[1])
                return _with_known(operator, left, right) or _with_known(operator, right, left)
            case ShiftRight(count=count, is_signed=False):
                whole = self.of(arguments[0])
                is_exact = whole.terms_divide_by(1 << count) and whole.lies_in(0, 1 << value.bits)
                return whole.over(1 << count) if is_exact else None
            case Truncate():
                return self.of(arguments[0])
            case Extend(source=source, is_signed=is_signed):
                narrow = self.of(arguments[0])
                least = -(1 << source.bits - 1) if is_signed else 0
                return narrow if narrow.lies_in(least, least + (1 << source.bits)) else None
        return None


def _uniform_and_wide_first(term: Value) -> tuple[bool, int, int]:
    return not term.known.is_uniform, -term.bits, term.node.number


def _with_known(operator: str, whole: Sum, known: Sum) -> Sum | None:
    if known.terms:
        return None
    if operator == "mul":
        return whole.times(known.offsets[0]) if is_same_in_all(known.offsets) else None
    # Bits that the terms cannot reach are the offsets' alone.
    pairs = list(zip(whole.offsets, known.offsets, strict=True))
    if not whole.terms_divide_by(1 << max(number.bit_length() for number in known.offsets)):
        return None
    if operator == "or":
        return Sum(whole.terms, tuple(a | b for a, b in pairs)) if min(known.offsets) >= 0 else None
    if min(known.offsets) < 0 <= max(known.offsets):
        return None
    return Sum(whole.terms if known.offsets[0] < 0 else {}, tuple(a & b for a, b in pairs))


def lane_address(builder: GraphBuilder, base: Value, offsets: LaneNumbers) -> tuple[Value, int]:
    """A lane's address as a register and a constant. Accesses that differ only in the constant share the register."""
    least = min(offsets)
    share = builder.of_table(tuple(offset - least for offset in offsets))
    return builder.binary("add", base, builder.resize(share, base.type)), least


def strided_address(
    builder: GraphBuilder, base: Value, pitch: Value, lines: LaneNumbers, offsets: LaneNumbers
) -> tuple[Value, int]:
    """As `lane_address`, for lanes that are also `lines` times `pitch` from the base. They lie within 4 GiB."""
    if pitch.constant is not None:
        whole = tuple(offset + line * pitch.constant for line, offset in zip(lines, offsets, strict=True))
        if is_short_offset(whole):
            offsets = whole
            lines = _NOTHING
    # What all lanes have in common goes into the base, so that a matrix's accesses share their offsets.
    first = min(lines)
    least = min(offsets)
    share = builder.of_table(tuple(offset - least for offset in offsets))
    if first:
        skipped = builder.binary("mul", builder.resize(pitch, base.type), builder.constant(first, base.type))
        base = builder.binary("add", base, skipped)
    if not is_same_in_all(lines):
        own_line = builder.of_table(tuple(line - first for line in lines))
        share = builder.binary("add", builder.binary("mul", own_line, pitch), share)
    return builder.binary("add", base, builder.resize(share, base.type)), least


def shuffled_address(sums: Sums, base: Value, sources: LaneNumbers) -> Value:
    """Another lane's 32-bit base. What never changes of it crosses lanes once, at the entry, and not on every trip."""
    build = sums.builder
    whole = sums.of(base)
    own = {term: factor for term, factor in whole.terms.items() if not term.known.is_uniform}
    is_fixed = all(term.known.is_invariant for term in own) and not any(whole.offsets)
    if not own or not is_fixed or not build.graph.are_lanes_renamed:
        return build.shuffle(base, sources)
    block = build.block
    build.move_to(build.graph.entry, build.position)
    theirs = build.shuffle(sums.total(own, Type.U32), sources)
    build.move_to(block, build.position)
    common = sums.total({term: factor for term, factor in whole.terms.items() if term not in own}, Type.U32)
    return build.binary("add", theirs, common)
