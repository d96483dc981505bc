"""From a kernel's machine code, and the functions that it may call, to one program of ops.

What cannot be run is refused here, before any run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from splicer.ptx.body import collector_paused
from splicer.run.cpu.abi import NO_GUARD, OpKind
from splicer.run.cpu.program import WORD, OpProgram, refuse
from splicer.run.rdna import accesses, lanes
from splicer.run.rdna.arithmetic import lower_arithmetic
from splicer.run.rdna.code_object import CodeObject, MachineKernel
from splicer.run.rdna.control import CONTROL, PLACED, lower_placed, mode_field
from splicer.run.rdna.decoder import decode_all
from splicer.run.rdna.dispatch import first_mode, scratch_bytes, start_wave
from splicer.run.rdna.instructions import EXEC, MachineInstruction
from splicer.run.rdna.operations import operation_named
from splicer.run.rdna.products import product_named
from splicer.run.rdna.waits import WAIT_NAMES, guard_registers, lower_wait, note_issue
from splicer.run.rdna.writer import CannotRun, Lowerer, WaveWriter
from splicer.support import limits
from splicer.support.errors import Diagnostic

_BY_NAME: dict[str, Lowerer] = {
    **CONTROL,
    **dict.fromkeys(WAIT_NAMES, lower_wait),
    **dict.fromkeys(("v_readfirstlane_b32", "v_readlane_b32", "v_writelane_b32"), lanes.lower_single_lane),
    **dict.fromkeys(("v_permlane16_b32", "v_permlanex16_b32"), lanes.lower_permlane),
    **dict.fromkeys(("v_permlane16_var_b32", "v_permlanex16_var_b32"), lanes.lower_permlane),
    **dict.fromkeys(("ds_swizzle_b32", "ds_permute_b32", "ds_bpermute_b32"), lanes.lower_lds_permute),
    "ds_bpermute_fi_b32": lanes.lower_lds_permute,
    **dict.fromkeys(("v_swap_b32", "v_swap_b16"), lanes.lower_swap),
    **dict.fromkeys(("v_movrels_b32", "v_movreld_b32"), lanes.lower_relative_move),
}
_BY_ENCODING: dict[str, Lowerer] = {
    "SMEM": accesses.lower_scalar_load,
    "DS": accesses.lower_lds,
    **dict.fromkeys(("FLAT", "GLOBAL", "SCRATCH"), accesses.lower_vector_memory),
    "IMAGE": accesses.lower_image,
}
_HINT = "docs/machine-code.md lists what it runs"


@dataclass(frozen=True)
class PlacedInstruction:
    function: str
    address: int
    instruction: MachineInstruction

    def __str__(self) -> str:
        return f"`{self.instruction}` at {self.address:#x} in `{self.function}`"


@dataclass(frozen=True)
class WaveProgram:
    ops: OpProgram
    lane_tables: dict[tuple[int, ...], int]
    instructions: list[PlacedInstruction]
    first_ops: list[int]  # of each instruction


def listing(code: CodeObject, kernel: MachineKernel) -> list[PlacedInstruction]:
    """The kernel's instructions and, if it makes a call, those of every function."""
    placed = list(_instructions(code, kernel.name, kernel.code))
    if any(item.instruction.name in ("s_swappc_b64", "s_call_b64") for item in placed):
        functions = {place: name for name, place in code.functions.items()}
        limits.MACHINE_CODE_BYTES.check(sum(map(len, functions)), of=code.name)
        for place, name in functions.items():
            placed += _instructions(code, name, place)
    return placed


def _instructions(code: CodeObject, function: str, place: range) -> Iterator[PlacedInstruction]:
    address = place.start
    for instruction in decode_all(code.words(place), code.gpu.generation):
        yield PlacedInstruction(function, address, instruction)
        address += instruction.size


@lru_cache(maxsize=4)
def lower(code: CodeObject, kernel: MachineKernel, *, has_one_nan: bool = False) -> WaveProgram:
    """The program suits every launch, so a kernel that runs again is lowered once."""
    with collector_paused():
        return _lower(code, kernel, has_one_nan=has_one_nan)


def _lower(code: CodeObject, kernel: MachineKernel, *, has_one_nan: bool) -> WaveProgram:
    placed = listing(code, kernel)
    generation = code.gpu.generation
    mode_bits = 0
    for instruction in {item.instruction for item in placed}:
        mode_bits |= mode_field(instruction)
    mode = first_mode(kernel, generation)
    writer = WaveWriter(generation, scratch_bytes(kernel), kernel.vector_registers, mode, mode_bits)
    writer.has_one_nan = has_one_nan
    program = writer.program
    start = min(item.address for item in placed)
    end = max(item.address for item in placed) + 4
    limits.MACHINE_CODE_BYTES.check(end - start, of=code.name)
    program.operands += [(end - start) // 4, *[0] * ((end - start) // 4)]
    start_wave(writer, kernel)

    first_ops = []
    lowered: dict[MachineInstruction, range] = {}  # equal instructions share their operands
    refusals: dict[str, Diagnostic] = {}
    for item, following in zip(placed, [*placed[1:], None], strict=True):
        instruction = item.instruction
        first = len(program.ops)
        first_ops.append(first)
        program.operands[1 + (item.address - start) // 4] = first
        if earlier := lowered.get(instruction):
            program.ops += program.ops[earlier.start : earlier.stop]
        else:
            try:
                _lower_instruction(writer, instruction, item.address, start)
            except CannotRun as error:
                writer.guard = NO_GUARD
                refusals.setdefault(f"{instruction.name} {error}", refusal(item, str(error)))
            if instruction.name not in PLACED:
                lowered[instruction] = range(first, len(program.ops))
        if following is None or following.function != item.function:  # no wave may run off the end
            writer.emit(None, (writer.zero, 0, WORD), OpKind.BRANCH)
    refuse(list(refusals.values()))
    return WaveProgram(program, writer.lane_tables, placed, first_ops)


def refusal(item: PlacedInstruction, part: str = "") -> Diagnostic:
    name = item.instruction.name
    what = name if " " in name else f"`{name}`"
    if part:
        what += f" with {part}"
    message = f"the RDNA executor cannot run {what}, at {item.address:#x} in `{item.function}`"
    return Diagnostic("unsupported", message, None, _HINT)


def _lower_instruction(writer: WaveWriter, instruction: MachineInstruction, address: int, code_start: int) -> None:
    name = instruction.name
    writer.release_temporaries()
    guard_registers(writer, instruction)
    if name in PLACED:
        lower_placed(writer, instruction, address, code_start)
    elif name in _BY_NAME:
        _BY_NAME[name](writer, instruction)
    elif instruction.encoding in _BY_ENCODING:
        _BY_ENCODING[instruction.encoding](writer, instruction)
    elif product := product_named(name, writer.generation):
        lanes.lower_product(writer, instruction, product)
    elif operation_named(name):
        lower_arithmetic(writer, instruction)
    else:
        raise CannotRun
    for operand in instruction.operands:  # the waits must name no register that the wave lacks
        writer.source(operand)
    if instruction.operands:
        note_issue(writer, instruction)
    if _changes_exec(instruction):
        writer.emit(None, (), OpKind.NEW_EXEC)


def _changes_exec(instruction: MachineInstruction) -> bool:
    for operand in (instruction.result, instruction.flag):
        if operand and operand.code <= EXEC < operand.code + operand.words:
            return True
    return "exec_b32" in instruction.name
