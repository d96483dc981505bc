"""A program of ops, whether it was lowered from PTX or from machine code, and the handing out of its slots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from splicer.run.cpu.abi import SLOT, SPARE_SLOTS
from splicer.run.cpu.routines import Code
from splicer.run.cpu.slots import BLOCK_INDICES, Slots
from splicer.support.errors import Diagnostic, Inconclusive

WORD = 0xFFFFFFFF
_MOST_REFUSALS = 20


@dataclass
class OpProgram:
    # For each op: its code, the code that tracks unset bits, the index and count of its operands, its guard, its kind,
    # and how many operands are outputs.
    ops: list[tuple[Code | None, Code | None, int, int, int, int, int]] = field(default_factory=list)
    operands: list[int] = field(default_factory=list)
    constants: dict[int, int] = field(default_factory=dict)  # from a word to the slot that holds it in every lane
    specials: dict[str, int] = field(default_factory=dict)  # the slots that each launch fills, by name
    slot_bytes: int = 0
    block_slots: int = 0
    spare_slots: int = 0
    exec_slot: int = 0  # 0 unless this is machine code
    needs_one_thread: bool = False  # it has atomics that other blocks can see, so the blocks' order shows


P = TypeVar("P", bound=OpProgram)


def refuse(refusals: Sequence[Diagnostic]) -> None:
    """Raises if there are any."""
    if refusals:
        error = Inconclusive("")
        error.diagnostics = list(refusals[:_MOST_REFUSALS])
        raise error


class OpWriter(Generic[P]):
    """The first slots are a thread's local memory."""

    def __init__(self, program: P, local_bytes: int) -> None:
        self.program = program
        self.take(local_bytes // 4)
        program.spare_slots = self.take(SPARE_SLOTS)[0]
        program.block_slots = self.take(len(BLOCK_INDICES))[0]
        self.zero = self.constant(0)
        self.discard = self.take(1)[0]
        self._temporaries: list[int] = []
        self._temporaries_used = 0

    def take(self, count: int) -> Slots:
        first = self.program.slot_bytes
        self.program.slot_bytes += count * SLOT
        return tuple(range(first, first + count * SLOT, SLOT))

    def temporary(self, count: int) -> Slots:
        """Slots that last until the next instruction."""
        self._temporaries_used += count
        self._temporaries += self.take(max(0, self._temporaries_used - len(self._temporaries)))
        return tuple(self._temporaries[self._temporaries_used - count : self._temporaries_used])

    def constant(self, word: int) -> int:
        constants = self.program.constants
        if word not in constants:
            constants[word] = self.take(1)[0]
        return constants[word]

    def number(self, value: int, words: int) -> Slots:
        return tuple(self.constant(value >> 32 * index & WORD) for index in range(words))

    def release_temporaries(self) -> None:
        self._temporaries_used = 0

    def special(self, name: str) -> int:
        if name not in self.program.specials:
            self.program.specials[name] = self.take(1)[0]
        return self.program.specials[name]
