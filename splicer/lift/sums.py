"""Addresses as sums: a base, plus an offset for each lane that is known now.

With the lane's share known, any lane can work out any other's address, and so fetch a word where it is wanted.
"""

from dataclasses import dataclass

from splicer.lift.graph import Kind, Table, Value
from splicer.lift.lane_tables import bit_weights, same_in_all
from splicer.lift.operations import Operations, as_signed

_MOST_TERMS = 6
_NOTHING = same_in_all(0)


@dataclass(frozen=True)
class Sum:
    """Each term, as an unsigned number, times its factor, plus the lane's offset; all modulo the value's width."""

    terms: dict[Value, int]
    offsets: Table = _NOTHING

    def plus(self, other: "Sum") -> "Sum":
        terms = {term: self.terms.get(term, 0) + other.terms.get(term, 0) for term in self.terms | other.terms}
        offsets = tuple(map(sum, zip(self.offsets, other.offsets, strict=True)))
        return Sum({term: factor for term, factor in terms.items() if factor}, offsets)

    def times(self, scale: int) -> "Sum":
        terms = {term: factor * scale for term, factor in self.terms.items() if scale}
        return Sum(terms, tuple(offset * scale for offset in self.offsets))

    def lies_in(self, least: int, past: int) -> bool:
        extremes = [f * ((1 << term.bits) - 1 if term.most is None else term.most) for term, f in self.terms.items()]
        lowest = min(self.offsets) + sum(extreme for extreme in extremes if extreme < 0)
        return least <= lowest and max(self.offsets) + sum(extreme for extreme in extremes if extreme > 0) < past

    def terms_divide_by(self, power: int) -> bool:
        return all(factor % power == 0 for factor in self.terms.values())


class Sums:
    def __init__(self, operations: Operations) -> None:
        self.operations = operations
        self._known: dict[Value, Sum] = {}

    def split(self, address: Value, offset: int, bits: int) -> tuple[Value, Table]:
        """The base, `bits` wide, and each lane's offset from it."""
        ops = self.operations
        whole = self.of(ops.resize(address, max(bits, address.bits)))
        offsets = tuple(as_signed(each + offset, bits) for each in whole.offsets)
        if bit_weights(offsets) is None or max(offsets) - min(offsets) >> 31:
            return ops.resize(address, bits), same_in_all(offset)
        base = ops.constant(0, f"u{bits}")
        for term in sorted(whole.terms, key=lambda term: (not term.is_uniform, -term.bits, term.node.number)):
            factor = ops.constant(whole.terms[term], base.type)
            base = ops.binary("+", base, ops.binary("*", ops.resize(term, bits), factor))
        return base, offsets

    def of(self, value: Value) -> Sum:
        if value not in self._known:
            found = Sum({}, tuple(as_signed(n, value.bits) for n in value.table)) if value.table else self._open(value)
            self._known[value] = found if found and len(found.terms) <= _MOST_TERMS else Sum({value: 1})
        return self._known[value]

    def _open(self, value: Value) -> Sum | None:
        name = value.node.data if value.node.kind is Kind.PURE else None
        if name not in ("+", "-", "*", "&", "|", "cut", "widen", "extend") and not isinstance(name, tuple):
            return None
        first, *rest = [self.of(argument) for argument in value.node.arguments]
        bits = value.node.arguments[0].bits
        if name in ("+", "-"):
            return first.plus(rest[0].times(-1) if name == "-" else rest[0])
        if name in ("*", "&", "|"):
            return _with_known(str(name), first, rest[0]) or _with_known(str(name), rest[0], first)
        if isinstance(name, tuple):
            unit = 1 << name[1]
            if name[0] != ">>" or not first.terms_divide_by(unit) or not first.lies_in(0, 1 << bits):
                return None
            return Sum({t: f // unit for t, f in first.terms.items()}, tuple(o // unit for o in first.offsets))
        least = -(1 << bits - 1) if name == "extend" else 0
        return first if name == "cut" or first.lies_in(least, least + (1 << bits)) else None


def _with_known(sign: str, whole: Sum, known: Sum) -> Sum | None:
    if known.terms:
        return None
    if sign == "*":
        return whole.times(known.offsets[0]) if len(set(known.offsets)) == 1 else None
    # Bits that the terms cannot reach are the offsets' alone.
    pairs = list(zip(whole.offsets, known.offsets, strict=True))
    if not whole.terms_divide_by(1 << max(number.bit_length() for number in known.offsets)):
        return None
    if sign == "|":
        return Sum(whole.terms, tuple(a | b for a, b in pairs)) if min(known.offsets) >= 0 else None
    if min(known.offsets) < 0 <= max(known.offsets):
        return None
    return Sum(whole.terms if known.offsets[0] < 0 else {}, tuple(a & b for a, b in pairs))


def lane_address(operations: Operations, base: Value, offsets: Table) -> tuple[Value, int]:
    """A lane's address as a register and a constant. Accesses that differ only in the constant share the register."""
    least = min(offsets)
    share = operations.of_table(tuple(offset - least for offset in offsets))
    assert share is not None
    return operations.binary("+", base, operations.resize(share, base.bits)), least
