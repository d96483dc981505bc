"""Integer arithmetic, logic, comparison and packing."""

import operator
from collections.abc import Callable

from splicer.ir.lane_tables import LaneNumbers
from splicer.ir.ops import TYPE_OF_WIDTH, PureOp, Type, TypeRule, Types, operation

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def as_signed(number: int, bits: int) -> int:
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half


def largest(of: Type, bound: int | None = None) -> int:
    """A value's bound, or that of its type if it has none."""
    return (1 << of.bits) - 1 if bound is None else bound


@operation
class Integer(PureOp):
    """Arithmetic that wraps round, or logic."""

    operator: str
    type: Type

    def types(self) -> TypeRule:
        return (self.type, self.type), (self.type,)

    def fold(self, *numbers: int) -> int:
        return _OPERATORS[self.operator](*numbers)

    def bound(self, *bounds: int | None) -> int | None:
        if self.operator != "and":
            return None
        return min((bound for bound in bounds if bound is not None), default=None)

    def commutes(self) -> bool:
        return self.operator != "sub"


@operation
class Invert(PureOp):
    type: Type

    def types(self) -> TypeRule:
        return (self.type,), (self.type,)

    def fold(self, *numbers: int) -> int:
        return ~numbers[0]


@operation
class ShiftRight(PureOp):
    """By a count that is less than the width. A shift to the left is a multiplication."""

    count: int
    is_signed: bool
    type: Type

    def types(self) -> TypeRule:
        return (self.type,), (self.type,)

    def fold(self, *numbers: int) -> int:
        number = as_signed(numbers[0], self.type.bits) if self.is_signed else numbers[0]
        return number >> self.count

    def bound(self, *bounds: int | None) -> int | None:
        return None if self.is_signed else largest(self.type, bounds[0]) >> self.count


@operation
class Compare(PureOp):
    relation: str
    is_signed: bool
    type: Type

    def types(self) -> TypeRule:
        return (self.type, self.type), (Type.BOOL,)

    def fold(self, *numbers: int) -> int:
        left, right = numbers
        if self.is_signed:
            left, right = as_signed(left, self.type.bits), as_signed(right, self.type.bits)
        return int(_RELATIONS[self.relation](left, right))


@operation
class Select(PureOp):
    type: Type

    def types(self) -> TypeRule:
        return (Type.BOOL, self.type, self.type), (self.type,)

    def fold(self, *numbers: int) -> int:
        condition, chosen, otherwise = numbers
        return chosen if condition else otherwise

    def bound(self, *bounds: int | None) -> int | None:
        _, chosen, otherwise = bounds
        return None if chosen is None or otherwise is None else max(chosen, otherwise)


@operation
class Extend(PureOp):
    source: Type
    to: Type
    is_signed: bool

    def types(self) -> TypeRule:
        return (self.source,), (self.to,)

    def fold(self, *numbers: int) -> int:
        return as_signed(numbers[0], self.source.bits) if self.is_signed else numbers[0]

    def bound(self, *bounds: int | None) -> int | None:
        return None if self.is_signed else largest(self.source, bounds[0])


@operation
class Truncate(PureOp):
    source: Type
    to: Type

    def types(self) -> TypeRule:
        return (self.source,), (self.to,)

    def fold(self, *numbers: int) -> int:
        return numbers[0]


@operation
class Join(PureOp):
    """A low and a high half as one value."""

    half: Type

    def types(self) -> TypeRule:
        return (self.half, self.half), (TYPE_OF_WIDTH[2 * self.half.bits],)

    def fold(self, *numbers: int) -> int:
        low, high = numbers
        return low | high << self.half.bits


@operation
class HighHalf(PureOp):
    half: Type

    def types(self) -> TypeRule:
        return (TYPE_OF_WIDTH[2 * self.half.bits],), (self.half,)

    def fold(self, *numbers: int) -> int:
        return numbers[0] >> self.half.bits


@operation
class LaneTable(PureOp):
    """Looks the lane's number up in a table, which `lane_tables.is_short` must hold of if it is to be printed."""

    table: LaneNumbers
    type: Type

    def types(self) -> TypeRule:
        return (Type.U32,), (self.type,)

    def fold(self, *numbers: int) -> int:
        return self.table[numbers[0]]


@operation
class Library(PureOp):
    """A rare instruction that no pass looks into, such as `bfind`. `parameters` are its types and options."""

    name: str
    parameters: tuple[str | int | bool, ...]
    takes: Types
    gives: Type

    def types(self) -> TypeRule:
        return self.takes, (self.gives,)
