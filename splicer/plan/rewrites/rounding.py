"""CUDA's `roundf` and `round`: y = add.rz(x, copysign(0.5, x)), of which only trunc(y) is used.

The addition alone is replaced, by one that gives trunc(y) at once. The truncations stay, and change nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from splicer.analysis.kernel import Kernel
from splicer.plan.rewrites.model import Expansion
from splicer.ptx import TYPE_BITS, Immediate, Instruction, Operand, Register, form_of

_HALF = Immediate.of_float(0.5)
_MOST_COPIES = 16

# A register with the instruction that last wrote it, or with None if it has not changed since the run began.
Definition = tuple[Operand, Instruction | None]


def round_to_integer(add: Instruction, kernel: Kernel) -> Expansion | str:
    form = add.form
    operands = add.operands
    if form.types not in (("f32",), ("f64",)) or "sat" in form or len(operands) != 3:
        return "it is not a plain f32 or f64 addition"
    result = operands[0]
    (type_name,) = form.types
    run = _Run(kernel, add, type_name)
    pairs = [(x, half) for x, half in (operands[1:], operands[:0:-1]) if run.is_half_with_sign_of(half, x)]
    if not pairs:
        return "it does not add copysign(0.5, x) to x"
    if any(result in formal.leaves() for formal in kernel.body.results):
        return "its result is returned without being truncated"
    for reader in readers_of(add, kernel):
        if (reader.form.opcode, reader.form.rounding, reader.form.types[1:]) != ("cvt", "rzi", form.types):
            return f"line {reader.line} uses its result without truncating it"
    (x, half) = pairs[0]
    flush = ".ftz" if "ftz" in form else ""
    threshold = Immediate(_HALF.bits(type_name), TYPE_BITS[type_name])
    values = {"result": result, "x": x, "half": half, "type": type_name, "ftz": flush, "threshold": threshold}
    return Expansion("round", values, form_of(f"add.rn{flush}.{type_name}"))


def without_flush(rounding: Expansion) -> Expansion:
    """A subnormal rounds to zero whether or not it is flushed first."""
    return Expansion("round", {**rounding.values, "ftz": ""}, form_of(f"add.rn.{rounding.values['type']}"))


def readers_of(writer: Instruction, kernel: Kernel) -> list[Instruction]:
    """The instructions that may read what `writer` wrote."""
    found: list[Instruction] = []
    for register in writer.writes:
        near = []
        for later in kernel.flow.block_at(writer.position).instructions:
            if later.position <= writer.position:
                continue
            near += [later] if register in later.reads else []
            if register in later.writes and later.form.is_known and _runs_with(later, writer):
                return near
            if writer.guard in later.writes:
                break
        candidates = (i for i in kernel.body.instructions if register in i.reads)
        found += (i for i in candidates if writer in kernel.definitions.reaching(register, i.position))
    return found


def _runs_with(other: Instruction, instruction: Instruction) -> bool:
    """Whether it runs whenever `instruction` does, given that the guard keeps its value."""
    return other.guard is None or (other.guard, other.negated) == (instruction.guard, instruction.negated)


@dataclass
class _Run:
    """The instructions that lead to `add` by the only path there is. A value is traced through these alone."""

    kernel: Kernel
    add: Instruction
    type: str

    def is_half_with_sign_of(self, half: Operand, x: Operand) -> bool:
        sign_bit = 1 << (TYPE_BITS[self.type] - 1)
        size = _HALF.bits(self.type)
        wanted = self._value(x, self.add)
        maker = self._maker(half, self.add)
        if maker and maker.form.opcode == "copysign" and maker.form.types == (self.type,):
            _, sign, magnitude = maker.operands
            return self._value(sign, maker) == wanted and self._constant(magnitude, maker) in (size, size | sign_bit)
        # Older compilers spell it (x & sign_bit) | 0.5.
        signed = maker and self._beside_constant(maker, "or", size)
        masker = maker and signed and self._maker(signed, maker)
        masked = masker and self._beside_constant(masker, "and", sign_bit)
        return bool(masker and masked and self._value(masked, masker) == wanted)

    def _beside_constant(self, instruction: Instruction, opcode: str, constant: int) -> Operand | None:
        if instruction.form.opcode != opcode or len(instruction.operands) != 3:
            return None
        _, a, b = instruction.operands
        return next((one for one, other in ((a, b), (b, a)) if self._constant(other, instruction) == constant), None)

    def _maker(self, operand: Operand, reader: Instruction) -> Instruction | None:
        writer = self._value(operand, reader)[1]
        return writer if writer and self._is_certain(writer) else None

    def _value(self, operand: Operand, reader: Instruction) -> Definition:
        while True:
            writer = next((i for i in self._before(reader) if operand in i.writes), None)
            if writer is None or not _is_copy(writer) or not self._is_certain(writer):
                return operand, writer
            operand = writer.operands[1]
            reader = writer

    def _constant(self, operand: Operand, reader: Instruction) -> int | None:
        """A constant may be set anywhere in the function."""
        type_name = self.type if reader.form.opcode == "copysign" else f"b{TYPE_BITS[self.type]}"
        for _ in range(_MOST_COPIES):
            if isinstance(operand, Immediate):
                return operand.bits(type_name)
            near = next((i for i in self._before(reader) if operand in i.writes), None)
            if near:
                writer = near if self._is_certain(near) else None
            else:
                writer = self.kernel.definitions.only(operand, reader.position) if type(operand) is Register else None
            if writer is None or not _is_copy(writer):
                break
            operand = writer.operands[1]
            reader = writer
            type_name = writer.form.types[0]
        return None

    def _is_certain(self, writer: Instruction) -> bool:
        """Whether it has run whenever the addition runs."""
        if writer.guard is None:
            return True
        for between in self._before(self.add):
            if writer.guard in between.writes:
                break
            if between is writer:
                return _runs_with(writer, self.add)
        return False

    def _before(self, instruction: Instruction) -> Iterator[Instruction]:
        block = self.kernel.flow.block_at(instruction.position)
        yield from (i for i in reversed(block.instructions) if i.position < instruction.position)
        seen = {block}
        while len(block.predecessors) == 1 and (block := block.predecessors[0]) not in seen:
            seen.add(block)
            yield from reversed(block.instructions)


def _is_copy(instruction: Instruction) -> bool:
    operands = instruction.operands
    is_plain = (
        len(operands) == 2 and isinstance(operands[0], Register) and isinstance(operands[1], Register | Immediate)
    )
    return instruction.form.opcode == "mov" and is_plain and bool(instruction.form.types)
