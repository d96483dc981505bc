"""What an instruction's operands can be. `str` gives each back as PTX."""

import math
import struct
from dataclasses import dataclass, field

from splicer.ptx.types import TYPE_BITS, type_words
from splicer.support.source import Span


class Operand:
    __slots__ = ()

    def leaves(self) -> tuple["Operand", ...]:
        """The registers, names and numbers in this operand, left to right."""
        return (self,)


@dataclass(eq=False, slots=True)
class Register(Operand):
    """A scalar register. Two with one name in different scopes are different objects.

    `index` is its place in `Body.registers`. A vector register appears as a Vector of registers named `v.x`, `v.y`.
    """

    name: str
    type: str
    index: int
    declared_at: int  # position of the declaration in the body; -1 for a function's parameter

    @property
    def bits(self) -> int:
        return TYPE_BITS[self.type]

    @property
    def words(self) -> int:
        return type_words(self.type)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Special(Operand):
    """A read-only register such as `%tid.x`."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Immediate(Operand):
    """A number. With `float_bits` 32 or 64, `value` is the bit pattern of a float of that width."""

    value: int
    float_bits: int = 0
    is_unsigned: bool = field(default=False, compare=False, repr=False)  # matters only inside a constant expression

    @classmethod
    def of_float(cls, number: float) -> "Immediate":
        return cls(int.from_bytes(struct.pack("<d", number), "little"), 64)

    @property
    def number(self) -> float:
        if not self.float_bits:
            return self.value
        data = self.value.to_bytes(self.float_bits // 8, "little")
        return float(struct.unpack("<f" if self.float_bits == 32 else "<d", data)[0])

    def bits(self, type_name: str) -> int:
        """The unsigned bit pattern that this number has as an operand of the given type."""
        width = TYPE_BITS[type_name]
        if type_name == "pred":
            return 1 if self.value else 0
        code = {"f16": "<e", "f32": "<f", "f64": "<d"}.get(type_name)
        if self.float_bits and width == 32:
            code = "<f"
        if not code or 0 < self.float_bits <= width:  # ptxas does not widen a `0f` literal: it keeps the bits
            return self.value & ((1 << width) - 1)
        try:
            return int.from_bytes(struct.pack(code, self.number), "little")
        except OverflowError:
            return int.from_bytes(struct.pack(code, math.copysign(math.inf, self.number)), "little")

    def __str__(self) -> str:
        if self.float_bits:
            return f"0f{self.value:08X}" if self.float_bits == 32 else f"0d{self.value:016X}"
        return str(self.value)


@dataclass(frozen=True, slots=True)
class Sink(Operand):
    def __str__(self) -> str:
        return "_"


@dataclass(frozen=True, slots=True)
class Symbol(Operand):
    """A name that is no register or variable: a function, or a word in an unknown instruction."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Target(Operand):
    """A label, with its statement's position in the body."""

    name: str
    position: int

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False, slots=True)
class Variable(Operand):
    """A name in a state space. As an operand it stands for its address."""

    name: str
    space: str
    type: str
    count: int  # scalar elements, vector lanes included; 0 for an array of unstated size
    align: int
    span: Span = field(repr=False)  # the whole declaration
    is_extern: bool = False
    initializer: Span | None = field(default=None, repr=False)
    declared_at: int = -1  # position of the declaration in the body; -1 for a parameter or a module's variable

    @property
    def element_size(self) -> int:
        return max(1, TYPE_BITS[self.type] // 8)

    @property
    def size(self) -> int:
        return self.count * self.element_size

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class _Group(Operand):
    items: tuple[Operand, ...]

    def leaves(self) -> tuple[Operand, ...]:
        return tuple(leaf for item in self.items for leaf in item.leaves())


class Vector(_Group):
    def __str__(self) -> str:
        return "{" + ", ".join(map(str, self.items)) + "}"


class Arguments(_Group):
    """A call's results or arguments."""

    def __str__(self) -> str:
        return "(" + ", ".join(map(str, self.items)) + ")"


class Pair(_Group):
    """Two destinations, as in `%r1|%p1`."""

    def __str__(self) -> str:
        return "|".join(map(str, self.items))


@dataclass(frozen=True, slots=True)
class Modified(Operand):
    """A register with a prefix (`!%p`, `-%r`) or a video instruction's selector (`%r.b0`)."""

    inner: Operand
    prefix: str = ""
    selector: str = ""

    def leaves(self) -> tuple[Operand, ...]:
        return self.inner.leaves()

    def __str__(self) -> str:
        return f"{self.prefix}{self.inner}{'.' if self.selector else ''}{self.selector}"


@dataclass(frozen=True, slots=True)
class Offset(Operand):
    """A name plus a constant, outside brackets: `table+8`."""

    base: Operand
    offset: int

    def leaves(self) -> tuple[Operand, ...]:
        return self.base.leaves()

    def __str__(self) -> str:
        return f"{self.base}+{self.offset}"


@dataclass(frozen=True, slots=True)
class Indexed(Operand):
    """The address `array[index+offset]`, both in scalar elements. With a constant index it is an Offset instead."""

    array: Variable
    index: Register
    offset: int = 0

    @property
    def is_signed(self) -> bool:
        """How the index is widened, once scaled at its own width. Outside global memory, addresses wrap at 32 bits."""
        return self.index.bits == 32 and self.array.space != "global"

    def leaves(self) -> tuple[Operand, ...]:
        return (self.array, self.index)

    def __str__(self) -> str:
        return f"{self.array}[{self.index}+{self.offset}]" if self.offset else f"{self.array}[{self.index}]"


@dataclass(frozen=True, slots=True)
class Address(Operand):
    """`[base+offset]`. An image's sampler and coordinates follow in `rest`: `[handle, {x, y}]`."""

    base: Operand
    offset: int = 0
    rest: tuple[Operand, ...] = ()

    @property
    def variable(self) -> Variable | None:
        """The variable that it names, which says what space it is in even to a generic access."""
        base = self.base.array if isinstance(self.base, Indexed) else self.base
        return base if isinstance(base, Variable) else None

    def leaves(self) -> tuple[Operand, ...]:
        return tuple(leaf for item in (self.base, *self.rest) for leaf in item.leaves())

    def __str__(self) -> str:
        if isinstance(self.base, Indexed):
            return str(self.base)
        first = f"{self.base}+{self.offset}" if self.offset else str(self.base)
        return "[" + ", ".join([first, *map(str, self.rest)]) + "]"


def elements(operand: Operand) -> tuple[Operand, ...]:
    """A vector's, pair's or list's items, or else the operand alone."""
    return operand.items if isinstance(operand, _Group) else (operand,)
