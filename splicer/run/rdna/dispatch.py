"""What a runtime and the hardware set up before a wave's first instruction: arguments, registers and float modes."""

import struct
from collections.abc import Callable
from math import prod
from typing import Any

from splicer.launch import Launch
from splicer.run.arguments import check_fields, parameter_block
from splicer.run.cpu.abi import PARAM_START, SLOT, OpKind, Window
from splicer.run.cpu.memory import AddressSpace, aligned, window_start
from splicer.run.cpu.program import WORD
from splicer.run.cpu.routines import FORGET
from splicer.run.rdna.code_object import MachineKernel
from splicer.run.rdna.instructions import EXEC, FIRST_CONSTANT, TTMP
from splicer.run.rdna.writer import LaneCode, WaveWriter
from splicer.support.errors import SpliceError
from splicer.support.gpus import LDS_BYTES, TOO_MUCH_SHARED

# The dispatch packet comes first in the window of parameters, and the arguments after it.
_PACKET = window_start(Window.PARAM) + PARAM_START
_PACKET_LAYOUT = struct.Struct("<2xH3H2x5I8xQ16x")
_DYNAMIC_STACK_BYTES = 8192
# The user registers that each of the descriptor's properties asks for, in their order. Those with no value stay unset.
_USER_REGISTERS = ((4, None), (2, _PACKET), (2, None), (2, _PACKET + _PACKET_LAYOUT.size), (2, 0), (2, None), (1, None))
_Y_AND_Z = LaneCode([("halves(a, b)", "0", 1)], ["u32", "u32"])


def _thread_ids(launch: Launch, thread: Any, axes: int) -> Any:
    x, y, _ = launch.block
    ids = (thread % x, thread // x % y, thread // (x * y))
    return sum(ids[axis] << 10 * axis for axis in range(axes))


# What differs between launches or waves, from the launch and an array of threads' numbers.
PER_WAVE: dict[str, Callable[[Launch, Any], Any]] = {
    "exec": lambda launch, thread: WORD >> (32 + thread // 32 * 32 - prod(launch.block)).clip(0),
    "wave": lambda _, thread: thread // 32 << 25,
    "ids1": lambda launch, thread: _thread_ids(launch, thread, 1),
    "ids2": lambda launch, thread: _thread_ids(launch, thread, 2),
    "ids3": lambda launch, thread: _thread_ids(launch, thread, 3),
}


def scratch_bytes(kernel: MachineKernel) -> int:
    """A lane's. A kernel whose stack has no known bound gets some more, as from a runtime."""
    size = aligned(kernel.scratch_bytes, 4)
    return size + _DYNAMIC_STACK_BYTES if kernel.has_dynamic_stack else size


def first_mode(kernel: MachineKernel, generation: int) -> int:
    """MODE from the descriptor. gfx12 has dropped two bits, and always clamps a NaN to zero."""
    resources = kernel.resources[0]
    mode = resources >> 12 & 0xFF | (resources >> 26 & 1) << 23
    if generation > 11:
        return mode | 1 << 8
    return mode | (resources >> 21 & 1) << 8 | (resources >> 23 & 1) << 9


def start_wave(writer: WaveWriter, kernel: MachineKernel) -> None:
    """The first ops. Every register that the descriptor does not ask for is unset."""
    registers = writer.registers
    resources = kernel.resources[1]
    writer.emit(FORGET, (writer.scc, 1 + len(registers)), OpKind.SCALAR)
    given = {
        writer.mode: writer.constant(writer.first_mode),
        registers[EXEC]: writer.special("exec"),
        registers[EXEC + 1]: writer.zero,
        registers[FIRST_CONSTANT]: writer.special(f"ids{min(3, 1 + (resources >> 11 & 3))}"),
    }
    number = 0
    for bit, (words, value) in enumerate(_USER_REGISTERS):
        if kernel.properties >> bit & 1:
            if value is not None:
                given.update(zip(registers[number:], writer.number(value, words), strict=False))
            number += words
    block = [writer.program.block_slots + axis * SLOT for axis in range(3)]
    enabled = [slot for axis, slot in enumerate(block) if resources >> 7 + axis & 1]
    if writer.generation == 11:
        given.update(zip(registers[resources >> 1 & 31 :], enabled, strict=False))
    else:
        given[registers[TTMP + 8]] = writer.special("wave")
        given[registers[TTMP + 9]] = block[0]
        y, z = (slot if slot in enabled else writer.zero for slot in block[1:])
        writer.compute(_Y_AND_Z, [registers[TTMP + 7], y, z], OpKind.SCALAR)
    writer.copy(list(given), list(given.values()), OpKind.SCALAR)
    writer.emit(None, (), OpKind.NEW_EXEC)


def check_launch(kernel: MachineKernel, launch: Launch) -> None:
    check_fields(kernel, launch)
    if prod(launch.block) > kernel.most_threads or kernel.required_block not in (None, tuple(launch.block)):
        allowed = list(kernel.required_block) if kernel.required_block else f"at most {kernel.most_threads} threads"
        message = f"`{kernel.name}` cannot be launched with blocks of {list(launch.block)}"
        raise SpliceError(message, launch.spans.get("block"), hint=f"it was compiled for blocks of {allowed}")
    if (size := kernel.shared_bytes + launch.shared) > LDS_BYTES:
        message = f"`{kernel.name}` would take {size:,} bytes of LDS, and a workgroup gets {LDS_BYTES:,}"
        raise SpliceError(message, launch.spans.get("shared"), code=TOO_MUCH_SHARED, hint="no AMD GPU can launch it")


def packet_and_arguments(kernel: MachineKernel, launch: Launch, memory: AddressSpace) -> bytes:
    sizes = [blocks * threads for blocks, threads in zip(launch.grid, launch.block, strict=True)]
    dimensions = 3 if sizes[2] > 1 else 2 if sizes[1] > 1 else 1
    hidden = {"hidden_grid_dims": dimensions, "hidden_dynamic_lds_size": launch.shared}
    for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
        hidden[f"hidden_block_count_{axis}"] = blocks
        hidden[f"hidden_group_size_{axis}"] = threads
    arguments = bytearray(parameter_block(kernel, launch, memory.value_of).ljust(kernel.argument_bytes, b"\0"))
    for argument in kernel.arguments:
        if argument.kind in hidden:
            value = hidden[argument.kind].to_bytes(8, "little").ljust(argument.size, b"\0")
            arguments[argument.offset : argument.offset + argument.size] = value[: argument.size]
    segments = (scratch_bytes(kernel), kernel.shared_bytes + launch.shared, _PACKET + _PACKET_LAYOUT.size)
    packet = _PACKET_LAYOUT.pack(dimensions, *launch.block, *(size & WORD for size in sizes), *segments)
    return packet + arguments
