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

    `window` is set for a register that holds a param or const address, which is made generic as it crosses.
    """

    value: Register | Variable
    word: int
    identifier: str
    window: str | None = None

    @property
    def bits(self) -> int:
        if isinstance(self.value, Register):
            return self.value.bits
        return 32 if self.value.space in OFFSET_SPACES else 64

    @property
    def words(self) -> int:
        return max(1, self.bits // 32)

    @property
    def is_register(self) -> bool:
        return isinstance(self.value, Register)


@dataclass(frozen=True)
class Signature:
    """`symbol` is what the PTX calls, and `function` the body behind its adapter."""

    function: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]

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


def lay_out(values: Iterable[Register | Variable], windows: Mapping[Register, str | None]) -> tuple[Slot, ...]:
    slots: list[Slot] = []
    taken: set[str] = set()
    for value in values:
        identifier = re.sub(r"\W", "_", value.name.lstrip("%"))
        while identifier in taken:
            identifier += "_"
        taken.add(identifier)
        word = slots[-1].word + slots[-1].words if slots else 0
        slots.append(Slot(value, word, identifier, windows.get(value) if isinstance(value, Register) else None))
    return tuple(slots)
