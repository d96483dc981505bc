"""The signature of a call. The extern, the call site, the adapter and the body's header all come from it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from splicer.ptx import Register, Variable

SYMBOL_PREFIX = "splice_"
# Addresses in these spaces are 32-bit offsets; any other crosses as a 64-bit generic address.
OFFSET_SPACES = ("shared", "local")


@dataclass(frozen=True)
class Slot:
    """A register, or a variable's address, at `word` of the argument or result array, low word first.

    `window` is set for a register that holds a param or const address, which is made generic as it crosses; a
    32-bit register takes the low word of that.
    With `loaded_at`, what crosses is the pointer that a parameter holds at that byte.
    """

    value: Register | Variable
    word: int
    identifier: str
    window: str | None = None
    loaded_at: int | None = None

    @property
    def bits(self) -> int:
        if isinstance(self.value, Register):
            return self.value.bits
        return 32 if self.value.space in OFFSET_SPACES else 64

    @property
    def words(self) -> int:
        return self.value.words if isinstance(self.value, Register) else self.bits // 32

    @property
    def is_register(self) -> bool:
        return isinstance(self.value, Register)

    @property
    def description(self) -> str:
        if isinstance(self.value, Register):
            return f"{self.value} .{self.value.type}"
        if self.loaded_at is not None:
            return f"the pointer at byte {self.loaded_at} of {self.value}"
        return f"the {self.bits}-bit address of .{self.value.space} {self.value}"


@dataclass(frozen=True)
class ResultRegion:
    """The shared array through which results return in d4r's convention. The call site declares a new one."""

    array: Variable
    is_new: bool
    offset: int
    stride: int
    warp_stride: int

    def start(self, warp: int, lane: int) -> int:
        return self.offset + warp * self.warp_stride + lane * self.stride


@dataclass(frozen=True)
class Signature:
    """`symbol` is what the PTX calls, and `function` the body behind its adapter.

    The words go in one array and return in one. With `is_scalar`, d4r's convention, each input is an argument of its
    own, and the outputs return through `region`.
    """

    function: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    is_scalar: bool = False
    region: ResultRegion | None = None

    @property
    def symbol(self) -> str:
        return SYMBOL_PREFIX + self.function

    @property
    def words_in(self) -> int:
        return sum(slot.words for slot in self.inputs)

    @property
    def words_out(self) -> int:
        return sum(slot.words for slot in self.outputs)

    @property
    def environment(self) -> list[Variable]:
        return [slot.value for slot in self.inputs if isinstance(slot.value, Variable)]


def hoisted_name(array: Variable) -> str:
    """What a call site calls an array that it takes over from a scope inside its cut."""
    return f"{array.name}_{array.declared_at}"


def module_level_name(array: Variable) -> str:
    """What the spliced module calls a function's shared array, once a call site has to name it too."""
    return f"__splice_{identifier_for(array.name)}_{array.span.start}"


def identifier_for(name: str) -> str:
    """What a header, and a code object of ours, call a register or a variable."""
    return re.sub(r"\W", "_", name.lstrip("%"))


def lay_out(values: Iterable[Register | Variable], windows: Mapping[Register, str | None]) -> tuple[Slot, ...]:
    slots: list[Slot] = []
    taken: set[str] = set()
    for value in values:
        identifier = identifier_for(value.name)
        while identifier in taken:
            identifier += "_"
        taken.add(identifier)
        word = slots[-1].word + slots[-1].words if slots else 0
        slots.append(Slot(value, word, identifier, windows.get(value) if isinstance(value, Register) else None))
    return tuple(slots)
