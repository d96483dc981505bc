"""The ops of a wave under construction, and the slots that stand for its registers and constants."""

import struct
from collections.abc import Callable, Sequence

from splicer.run.cpu.abi import NO_GUARD, WAVE_REGISTERS, OpKind, Window
from splicer.run.cpu.memory import window_start
from splicer.run.cpu.program import OpProgram, OpWriter
from splicer.run.cpu.routines import COPY, Code, Loop
from splicer.run.cpu.slots import Slots
from splicer.run.rdna.instructions import (
    EXEC,
    FIRST_CONSTANT,
    FIRST_VECTOR,
    INLINE_FLOATS,
    INLINE_INTEGERS,
    LITERAL,
    NULL,
    PRIVATE_BASE,
    SCC,
    SHARED_BASE,
    MachineInstruction,
    MachineOperand,
)

_APERTURES = {SHARED_BASE: window_start(Window.SHARED), PRIVATE_BASE: window_start(Window.LOCAL)}


class CannotRun(Exception):
    """The executor cannot run the instruction in hand. The message, if any, names the part that it cannot."""


class LaneCode:
    """C expressions for each lane, and those for their unset bits. An output is both, and its words."""

    def __init__(self, outputs: Sequence[tuple[str, str, int]], inputs: Sequence[str]) -> None:
        self.loop = Loop(tuple((value, words) for value, _, words in outputs), tuple(inputs))
        self.track = Loop(tuple((unset, words) for _, unset, words in outputs), tuple(inputs), tracks_unset=True)


def register_number(code: int) -> int:
    """Scalar and vector registers counted together."""
    return code if code < FIRST_CONSTANT else code - FIRST_VECTOR + FIRST_CONSTANT


def is_register(operand: MachineOperand) -> bool:
    return operand.code != NULL and not FIRST_CONSTANT <= operand.code < FIRST_VECTOR


class WaveWriter(OpWriter[OpProgram]):
    """`mode_bits` are those of MODE that the code can change. The others stay as in `first_mode`."""

    def __init__(self, generation: int, scratch_bytes: int, vector_registers: int, first_mode: int, mode_bits: int):
        super().__init__(OpProgram(), scratch_bytes)
        self.generation = generation
        self.first_mode = first_mode
        self.mode_bits = mode_bits
        self.has_one_nan = False
        self.scc = self.take(1)[0]
        self.registers = self.take(min(WAVE_REGISTERS, FIRST_CONSTANT + vector_registers))
        self.mode = self.take(1)[0]
        self.program.exec_slot = self.registers[EXEC]
        self.lane_tables: dict[tuple[int, ...], int] = {}  # from a word for each lane to the slot that holds them
        self.guard = NO_GUARD  # for the next op alone

    def emit(
        self, code: Code | None, operands: Sequence[int], kind: int = OpKind.PLAIN, track: Code | None = None
    ) -> None:
        program = self.program
        program.ops.append((code, track, len(program.operands), len(operands), self.guard, kind, 0))
        program.operands += operands
        self.guard = NO_GUARD

    def compute(self, code: LaneCode, operands: Sequence[int], kind: int = OpKind.PLAIN) -> None:
        self.emit(code.loop, operands, kind, code.track)

    def copy(self, destinations: Sequence[int], sources: Sequence[int], kind: int = OpKind.PLAIN) -> None:
        operands = [len(sources)]
        for pair in zip(destinations, sources, strict=True):
            operands += pair
        self.emit(COPY, operands, kind)

    def lane_table(self, words: Sequence[int]) -> int:
        key = tuple(words)
        if key not in self.lane_tables:
            self.lane_tables[key] = self.take(1)[0]
        return self.lane_tables[key]

    def source(self, operand: MachineOperand) -> Slots:
        code = operand.code
        if is_register(operand):
            return self._register(operand)
        if code == SCC:
            return (self.scc, *self.number(0, operand.words - 1))
        return self.number(_constant(operand), operand.words)

    def destination(self, operand: MachineOperand) -> Slots:
        if is_register(operand):
            return self._register(operand)
        if operand.code == NULL:
            return (self.discard,) * operand.words
        if operand.code == SCC and operand.is_implicit:
            return (self.scc,)
        raise CannotRun(f"`{operand}` as a destination")

    def _register(self, operand: MachineOperand) -> Slots:
        first = register_number(operand.code)
        end = first + operand.words
        if end > (len(self.registers) if operand.code >= FIRST_VECTOR else FIRST_CONSTANT):
            raise CannotRun(f"`{operand}`, which the kernel's descriptor does not give it")
        return self.registers[first:end]


Lowerer = Callable[[WaveWriter, MachineInstruction], None]


def _constant(operand: MachineOperand) -> int:
    code = operand.code
    if code in INLINE_INTEGERS:
        return INLINE_INTEGERS[code]
    if code in INLINE_FLOATS:
        layout = "<d" if operand.bits == 64 else "<e" if operand.type == "f16" else "<f"
        return int.from_bytes(struct.pack(layout, INLINE_FLOATS[code]), "little")
    if code == LITERAL and operand.type == "f64":
        return operand.literal << 32
    if code == LITERAL and operand.type == "i64" and operand.literal >> 31:
        return operand.literal - (1 << 32)
    if code in (LITERAL, NULL):
        return operand.literal
    if code in _APERTURES:
        return _APERTURES[code]
    raise CannotRun(f"`{operand}`")
