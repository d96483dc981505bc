"""Which registers an instruction must not find pending, which it leaves so, and what a wait covers.

gfx11's counters are told as gfx12's. The checks themselves are in splicer/run/cpu/runtime/waves.h.
"""

from splicer.run.cpu.abi import IssueFlag, OpKind, WaitCounter
from splicer.run.rdna.instructions import MachineInstruction, MachineOperand
from splicer.run.rdna.writer import CannotRun, WaveWriter, is_register, register_number

_EVERY_MARK = 0xFF  # two for each counter: the lower half of a register, and the upper
_LOWER_HALVES = 0x55
_COUNTERS = {
    "SMEM": (WaitCounter.SCALAR,),
    "DS": (WaitCounter.LDS,),
    "FLAT": (WaitCounter.LOAD, WaitCounter.LDS),
    "GLOBAL": (WaitCounter.LOAD,),
    "SCRATCH": (WaitCounter.LOAD,),
    "IMAGE": (WaitCounter.LOAD,),
}
_UNORDERED = ("SMEM",)  # a flat access counts in order on both of its counters, and LLVM relies on that
# For each wait: a counter, and the lowest bit and the width of the field that says how many may be left.
_WAITS: dict[str, tuple[tuple[WaitCounter, int, int], ...]] = {
    "s_waitcnt": ((WaitCounter.LOAD, 10, 6), (WaitCounter.LDS, 4, 6), (WaitCounter.SCALAR, 4, 6)),
    "s_waitcnt_vmcnt": ((WaitCounter.LOAD, 0, 6),),
    "s_waitcnt_lgkmcnt": ((WaitCounter.LDS, 0, 6), (WaitCounter.SCALAR, 0, 6)),
    "s_wait_loadcnt": ((WaitCounter.LOAD, 0, 6),),
    "s_wait_samplecnt": ((WaitCounter.SAMPLE, 0, 6),),
    "s_wait_dscnt": ((WaitCounter.LDS, 0, 6),),
    "s_wait_kmcnt": ((WaitCounter.SCALAR, 0, 5),),
    "s_wait_loadcnt_dscnt": ((WaitCounter.LOAD, 8, 6), (WaitCounter.LDS, 0, 6)),
    "s_wait_storecnt_dscnt": ((WaitCounter.LDS, 0, 6),),
    "s_wait_idle": tuple((counter, 0, 0) for counter in WaitCounter),
}
WAIT_NAMES = tuple(_WAITS)


def lower_wait(writer: WaveWriter, instruction: MachineInstruction) -> None:
    if any(map(is_register, instruction.sources)):
        raise CannotRun("a count in a register")
    writer.emit(None, (), OpKind.SKIP)
    for counter, lowest, width in _WAITS[instruction.name]:
        left = instruction["value"] >> lowest & (1 << width) - 1
        if left == 0 or left < (1 << width) - 1:  # all ones asks for no wait
            writer.emit(None, (counter, left), OpKind.WAIT)


def guard_registers(writer: WaveWriter, instruction: MachineInstruction) -> None:
    """Has the next op check the instruction's registers."""
    entries: list[int] = []
    for part in (instruction, instruction.partner) if instruction.partner else (instruction,):
        for operand in (part.flag, *part.sources):
            if operand:
                entries += _entries(operand, _EVERY_MARK)
        if part.result:
            entries += _entries(part.result, _EVERY_MARK & ~_overtaken_marks(part, writer.generation))
    if entries:
        writer.guard = len(writer.program.operands)
        writer.program.operands += [len(entries), *entries]


def note_issue(writer: WaveWriter, instruction: MachineInstruction) -> None:
    """After the ops of an instruction that goes to memory."""
    flags = IssueFlag.UNORDERED if instruction.encoding in _UNORDERED else IssueFlag(0)
    result = instruction.result
    for counter in _counters(instruction, writer.generation):
        entries = _entries(result, 3 << 2 * counter) if result else []
        if instruction.encoding == "DS" and "permute" not in instruction.name and "swizzle" not in instruction.name:
            writer.emit(None, (counter, flags | IssueFlag.IN_LDS, *entries), OpKind.ISSUE)
        elif result or counter is WaitCounter.LDS:
            writer.emit(None, (counter, flags, *entries), OpKind.ISSUE)


def _counters(instruction: MachineInstruction, generation: int) -> tuple[WaitCounter, ...]:
    if generation > 11 and instruction.name.startswith(("image_sample", "image_gather")):
        return (WaitCounter.SAMPLE,)
    return _COUNTERS.get(instruction.encoding, ())


def _overtaken_marks(instruction: MachineInstruction, generation: int) -> int:
    """A load may overwrite one that is sure to return before it."""
    if instruction.encoding in _UNORDERED:
        return 0
    return sum(3 << 2 * counter for counter in _counters(instruction, generation))


def _entries(operand: MachineOperand, marks: int) -> list[int]:
    if not is_register(operand):
        return []
    if operand.is_half:
        marks &= _LOWER_HALVES << 1 if operand.high else _LOWER_HALVES
    first = register_number(operand.code)
    return [number << 8 | marks for number in range(first, first + operand.words)]
