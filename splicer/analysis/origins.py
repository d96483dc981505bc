"""Where the operands of a kernel's mma come from."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

from splicer.analysis.addresses import Addresses, ParameterPointer
from splicer.analysis.kernel import Kernel
from splicer.analysis.phases import Mma
from splicer.ptx import TYPE_BITS, Effect, Immediate, Instruction, Operand, Register, Variable, elements
from splicer.ptx.matrices import wmma_access


@dataclass(frozen=True)
class Origin:
    """`kind` is load, phase (another mma's result), computed, constant, loop (carried round one) or unset."""

    kind: str
    space: str | None = None
    parameter: int | None = None  # byte offset of the pointer in the parameters
    array: str | None = None
    bytes: tuple[int, int] | None = None  # first byte and one past the last, for the first warp of the first block
    varies_with: tuple[str, ...] = ()
    phase: int | None = None  # for a computed operand, the latest phase that feeds it


class Origins:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.addresses = Addresses(kernel)
        self._phase_of = {i: phase.index for phase in kernel.phases for i in phase.instructions}
        self._fed_by = self._latest_feeding_phases()

    def value(self, operand: Operand, mma: Mma) -> Hashable:
        """A name for what an operand holds, which looks through copies."""
        operand, writers = self._source(operand, mma.instruction.position)
        return (*writers, operand) if writers else operand

    def of(self, mmas: Iterable[Mma], matrix: str) -> list[Origin]:
        """The origins of one matrix ("a", "b" or "c"), with the byte ranges of like loads joined."""
        joined: dict[Origin, tuple[int, int] | None] = {}
        sources = ((operand, mma.instruction.position) for mma in mmas for operand in getattr(mma, matrix))
        for operand, position in dict(sources).items():
            origin = self._origin(operand, position)
            key = replace(origin, bytes=None)
            before = joined.get(key, origin.bytes)
            if before and origin.bytes:
                joined[key] = (min(before[0], origin.bytes[0]), max(before[1], origin.bytes[1]))
            else:
                joined[key] = None
        return [replace(origin, bytes=extent) for origin, extent in joined.items()]

    def _source(self, operand: Operand, position: int) -> tuple[Operand, list[Instruction]]:
        while isinstance(operand, Register):
            writers = self.kernel.definitions.reaching(operand, position)
            if len(writers) != 1:
                return operand, writers
            [writer] = writers
            if not writer.is_copy or not writer.always_writes or writer.position >= position:
                return operand, writers
            operand = writer.atoms[1]
            position = writer.position
        return operand, []

    def _origin(self, operand: Operand, position: int) -> Origin:
        operand, writers = self._source(operand, position)
        if not writers:
            return Origin("constant" if isinstance(operand, Immediate) else "unset")
        loads = [
            writer for writer in writers if writer.form.opcode in ("ld", "ldu", "ldmatrix") or wmma_access(writer.form)
        ]
        if loads:
            return self._loaded(loads[0], operand, is_alone=len(loads) == 1)
        if any(writer.position >= position for writer in writers):
            return Origin("loop")
        last = max(writers, key=lambda writer: writer.position)
        return Origin("phase" if last in self._phase_of else "computed", phase=self._fed_by.get(last))

    def _loaded(self, load: Instruction, register: Operand, *, is_alone: bool) -> Origin:
        traced = self.addresses.trace(load.operands[1], load.position)
        own = self._own_bytes(load, register)
        offsets = traced.offsets if traced.root and is_alone else None
        return Origin(
            "load",
            space=load.form.space,
            parameter=traced.root.offset if isinstance(traced.root, ParameterPointer) else None,
            array=traced.root.name if isinstance(traced.root, Variable) else None,
            bytes=(min(offsets) + own.start, max(offsets) + own.stop) if offsets and own else None,
            varies_with=tuple(sorted(traced.varies_with)) if offsets else (),
        )

    def _own_bytes(self, load: Instruction, register: Operand) -> range | None:
        """From a lane's address, the bytes that go into a register. None if data decides them."""
        if load.form.opcode == "wmma":
            return self.addresses.wmma_bytes(load)
        if load.form.opcode == "ldmatrix":
            return range(16)
        width = TYPE_BITS[load.form.types[0]] // 8
        start = width * elements(load.operands[0]).index(register)
        return range(start, start + width)

    def _latest_feeding_phases(self) -> dict[Instruction, int]:
        fed_by: dict[Instruction, int] = {}
        latest: dict[Register, int] = {}
        for instruction in self.kernel.body.instructions:
            phase = self._phase_of.get(instruction) or max((latest.get(r, 0) for r in instruction.reads), default=0)
            phase = 0 if instruction.form.effects & Effect.LOAD else phase
            latest.update(dict.fromkeys(instruction.writes, phase))
            if phase:
                fed_by[instruction] = phase
        return fed_by
