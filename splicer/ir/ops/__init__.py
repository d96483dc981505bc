"""The types of values, and the families of operations. Each other module of this package holds related operations.

An operation is a frozen record, so two nodes do the same thing exactly when their operations are equal. Number formats,
roundings and state spaces go by their PTX names.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from operator import attrgetter
from typing import Any, ClassVar, TypeVar, dataclass_transform


class Type(Enum):
    """Values travel as unsigned bits, as they do in PTX's registers. An operand is whatever the target's WMMA takes."""

    BOOL = "bool"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    HALF_OPERAND = "half"
    FP8_OPERAND = "fp8"
    INTEGER_OPERAND = "integers"
    SUMS = "sums"  # a tile's eight f32 sums, at whatever scale the target's products have

    def __str__(self) -> str:
        return self.value

    @property
    def bits(self) -> int:
        return _BITS[self]


TYPE_OF_WIDTH = {1: Type.BOOL, 8: Type.U8, 16: Type.U16, 32: Type.U32, 64: Type.U64}
_BITS = {each: bits for bits, each in TYPE_OF_WIDTH.items()}

Types = tuple[Type, ...]
TypeRule = tuple[Types, Types]  # of the arguments, and of the results


class Sharing(Enum):
    """Where an equal node that already exists can stand in for a new one."""

    NEVER = auto()
    IN_ITS_BLOCK = auto()
    WHERE_IT_DOMINATES = auto()


class Op:
    sharing: ClassVar[Sharing] = Sharing.NEVER
    _compared: ClassVar[Callable[["Op"], object]] = attrgetter("__class__")  # `operation` adds the fields

    def types(self) -> TypeRule:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and type(self)._compared(self) == type(other)._compared(other)

    def __hash__(self) -> int:
        return hash(type(self)._compared(self))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.__dict__.items())
        return f"{type(self).__name__}({values})"


T = TypeVar("T", bound=Op)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def operation(cls: type[T]) -> type[T]:
    """A dataclass that compares as `Op` says, and that the type checker holds frozen.

    A frozen dataclass compiles six methods on import, and for all operations that is a seventh of the time of `check`.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` makes one up, slowly
    record: Any = dataclass(eq=False, repr=False)(cls)
    cls._compared = attrgetter("__class__", *(each.name for each in fields(record) if each.compare))
    return cls


class SourceOp(Op):
    """Gives a value that is there from the start."""

    sharing = Sharing.WHERE_IT_DOMINATES

    def is_uniform(self) -> bool:
        return True

    def is_invariant(self) -> bool:
        return True

    def bound(self) -> int | None:
        return None


class PureOp(Op):
    """Gives one value, which depends on its arguments in this lane alone."""

    sharing = Sharing.WHERE_IT_DOMINATES

    def fold(self, *numbers: int) -> int | None:
        """The result for one lane's arguments, as unsigned numbers; None if only the target can tell."""
        return None

    def bound(self, *bounds: int | None) -> int | None:
        """An upper bound of the result, from those of the arguments."""
        return None

    def commutes(self) -> bool:
        return False


class LaneOp(Op):
    """Looks at other lanes, so it may move only to where exactly the same lanes are active."""

    sharing = Sharing.IN_ITS_BLOCK


@operation
class ReadOp(Op):
    """Looks at memory. Its node follows the last effect of its block that may write `space`, and precedes the next."""

    sharing = Sharing.IN_ITS_BLOCK

    space: str


ALL_MEMORY = frozenset(["global", "shared", "local", "generic", "image"])


class EffectOp(Op):
    """Happens once, and in the order of its block's effects."""

    def writes(self) -> frozenset[str]:
        """The spaces whose reads must not move across it."""
        return ALL_MEMORY


def words(count: int) -> Types:
    return (Type.U32,) * count
