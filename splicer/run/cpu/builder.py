"""The program under construction: ops are appended to it, and it turns operands into slots."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from splicer.ptx import (
    Function,
    Immediate,
    Indexed,
    Instruction,
    Modified,
    Offset,
    Operand,
    Register,
    Sink,
    Special,
    Symbol,
    Variable,
)
from splicer.ptx.specials import CLOCKS, GPU_NUMBERS
from splicer.ptx.types import type_words
from splicer.run.cpu.abi import NO_GUARD, PARAM_START, SLOT, OpKind, Window
from splicer.run.cpu.callgraph import function_address
from splicer.run.cpu.layout import VariablePlaces
from splicer.run.cpu.memory import Memory, window_start
from splicer.run.cpu.program import OpProgram, OpWriter
from splicer.run.cpu.routines import COPY, Code, Loop, Routine
from splicer.run.cpu.slots import BLOCK_INDICES, PER_THREAD, Slots
from splicer.support.gpus import Gpu

_READ_CLOCK = Routine("registers", "read_clock")
_NOT = Loop((("!a", 1),), ("u32",))
_SUM = Loop((("a + b", 2),), ("u64", "u64"))
_SAME_UNSET = Loop((("ua", 1),), ("u32",), tracks_unset=True)
_SUM_UNSET = Loop((("ua | -ua", 2),), ("u64", "u64"), tracks_unset=True)


class Unsupported(Exception):
    """The executor cannot run the instruction in hand. The message, if any, names the part that it cannot."""


class BadOperands(Exception):
    """The instruction in hand is not valid PTX."""


Emit = Callable[["Builder", Instruction], None]


@dataclass(kw_only=True)
class PtxProgram(OpProgram):
    layout: VariablePlaces
    # Each function's instructions, with the first op of each.
    first_ops: dict[Function, list[int]] = field(default_factory=dict)


class Builder(OpWriter[PtxProgram]):
    def __init__(self, layout: VariablePlaces, memory: Memory, numerics: str, gpu: Gpu) -> None:
        super().__init__(PtxProgram(layout=layout), layout.local_bytes)
        self.layout = layout
        self.memory = memory
        self.numerics = numerics
        self.gpu = gpu
        self.function = layout.calls.functions[0]
        self.slots: dict[Register, Slots] = {}  # of the function in hand
        self.frames: dict[Function, dict[Register, Slots]] = {}
        self.meeting: Hashable = None  # the label at which the ways out of the block in hand meet again
        self.guard = NO_GUARD
        self.stack = 0  # its first slot, once a recursive call needs one
        self._labels: dict[Hashable, int] = {}
        self._references: list[tuple[int, Hashable]] = []

    # Ops

    def start(self, instruction: Instruction | None) -> None:
        """The ops that follow belong to this instruction, and run under its guard."""
        self.release_temporaries()
        self.guard = NO_GUARD
        if instruction and instruction.guard:
            self.guard = self.slots[instruction.guard][0]
            if instruction.negated:
                self.guard ^= 1

    def emit(
        self,
        code: Code | None,
        operands: Sequence[int],
        track: Code | None = None,
        kind: int = OpKind.PLAIN,
        outputs: int = 0,
    ) -> None:
        if kind > OpKind.POLL and kind != OpKind.BRANCH and self.guard != NO_GUARD:
            self.guarded(lambda: self.emit(code, operands, track, kind, outputs))
            return
        program = self.program
        program.ops.append((code, track, len(program.operands), len(operands), self.guard, kind, outputs))
        program.operands += operands

    def jump(self, kind: int, slots: Sequence[int], labels: Sequence[Hashable]) -> None:
        """An op whose operands end in labels. A guard on anything but a branch must be dealt with first."""
        first = len(self.program.operands) + len(slots)
        self._references += enumerate(labels, first)
        self.emit(None, [*slots, *[0] * len(labels)], kind=kind)

    def guarded(self, emit: Callable[[], None]) -> None:
        """Turn the guard into a branch round some ops, for those that the scheduler has to know of."""
        guard = self.guard
        after = object()
        if guard != NO_GUARD:
            self.guard ^= 1
            self.jump(OpKind.BRANCH, (), (after, after))
            self.guard = NO_GUARD
        emit()
        if guard != NO_GUARD:
            self.label(after)
            self.emit(None, (), kind=OpKind.JOIN)
        self.guard = guard

    def label(self, name: Hashable) -> None:
        self._labels[name] = len(self.program.ops)

    def copy(self, destinations: Sequence[int], sources: Sequence[int]) -> None:
        """As if all at once."""
        if len(destinations) != len(sources):
            raise BadOperands(f"{len(sources)} words do not fit {len(destinations)}")
        if len(sources) > 1 and not set(destinations).isdisjoint(sources):
            staged = self.temporary(len(sources))
            destinations = (*staged, *destinations)
            sources = (*sources, *staged)
        pairs = zip(destinations, sources, strict=True)
        self.emit(COPY, [len(sources), *chain.from_iterable(pairs)])

    def finish(self) -> PtxProgram:
        for index, name in self._references:
            self.program.operands[index] = self._labels[name]
        return self.program

    # Slots

    def source(self, operand: Operand, type_name: str) -> Slots:
        words = type_words(type_name)
        if type(operand) is Register:
            slots = self.slots[operand]
            return slots if len(slots) == words else self._low_words(operand, words)
        if isinstance(operand, Immediate):
            return self.number(operand.bits(type_name), words)
        if isinstance(operand, Special) and operand.name in CLOCKS:
            now = self.temporary(2)
            self.emit(_READ_CLOCK, now)
            return (*now, self.zero)[CLOCKS[operand.name] :][:words]
        if isinstance(operand, Special):
            return (self._special(operand.name), self.zero)[:words]
        if isinstance(operand, Variable):
            return self.number(self.address_of(operand), words)
        if isinstance(operand, Symbol) and operand.name in self.function.module.functions:
            return self.number(function_address(self.function.module, operand.name), words)
        if isinstance(operand, Offset):
            return self._offset(operand, type_name, words)
        if isinstance(operand, Indexed):
            return self._indexed(operand)[:words]
        if isinstance(operand, Modified) and operand.prefix == "!":
            result = self.temporary(1)
            self.emit(_NOT, (*result, *self.source(operand.inner, "pred")), _SAME_UNSET)
            return result
        raise Unsupported(f"the operand `{operand}`")

    def destination(self, operand: Operand, words: int) -> Slots:
        if type(operand) is Register:
            slots = self.slots[operand]
            return slots if len(slots) == words else self._low_words(operand, words)
        if isinstance(operand, Sink):
            return (self.discard,) * words
        raise BadOperands(f"`{operand}` cannot be written")

    def sources(self, operands: Iterable[Operand], type_name: str) -> list[int]:
        slots: list[int] = []
        for operand in operands:
            slots += self.source(operand, type_name)
        return slots

    def destinations(self, operands: Iterable[Operand], words: int) -> list[int]:
        slots: list[int] = []
        for operand in operands:
            slots += self.destination(operand, words)
        return slots

    def address_of(self, variable: Variable) -> int:
        """An offset for shared and local variables. Others have a generic address whose low word is their offset."""
        if variable in self.layout.shared:
            return self.layout.shared[variable]
        if variable in self.layout.local:
            return self.layout.local[variable]
        if variable.space == "param":
            return window_start(Window.PARAM) + PARAM_START + self.function.parameter_offsets[variable]
        if variable.space not in ("global", "const") or variable.type.endswith("ref"):
            raise Unsupported(f"the variable `{variable}`")
        return self.memory.address_of(variable)

    def local_words(self, variable: Variable) -> Slots:
        """Local memory is made of slots, so a `.param` or `.local` variable can be used as registers are."""
        first = self.layout.local[variable] // 4
        return tuple(range(first * SLOT, (first + (variable.size + 3) // 4) * SLOT, SLOT))

    def _low_words(self, register: Register, words: int) -> Slots:
        if len(self.slots[register]) < words:
            raise BadOperands(f"`{register}` is too narrow")
        return self.slots[register][:words]

    def _offset(self, operand: Offset, type_name: str, words: int) -> Slots:
        if isinstance(operand.base, Variable):
            return self.number(self.address_of(operand.base) + operand.offset, words)
        result = self.temporary(2)
        base = (*self.source(operand.base, type_name), self.zero)[:2]
        self.emit(_SUM, (*result, *base, *self.number(operand.offset, 2)), _SUM_UNSET)
        return result[:words]

    def _indexed(self, operand: Indexed) -> Slots:
        size = operand.array.element_size
        bits = operand.index.bits
        result = self.temporary(2)
        index = (*self.slots[operand.index], self.zero)[:2]
        start = self.number(self.address_of(operand.array) + operand.offset * size, 2)
        cast = "s32" if operand.is_signed else f"u{max(bits, 8)}"
        scaled_sum = Loop(((f"({cast})(a * {size}) + b", 2),), ("u64", "u64"))
        self.emit(scaled_sum, (*result, *index, *start), _SUM_UNSET)
        return result

    def _special(self, name: str) -> int:
        if name in BLOCK_INDICES:
            return self.program.block_slots + BLOCK_INDICES.index(name) * SLOT
        if name in GPU_NUMBERS:
            return self.constant(GPU_NUMBERS[name])
        if name not in PER_THREAD:
            raise Unsupported(f"the special register `{name}`")
        return self.special(name)
