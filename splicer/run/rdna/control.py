"""Lowering branches, calls, barriers, the MODE register and hints. splicer/run/cpu/runtime/waves.h runs most itself."""

from splicer.run.cpu.abi import BarrierKind, OpKind
from splicer.run.cpu.program import WORD
from splicer.run.rdna.instructions import EXEC, INLINE_INTEGERS, NULL, SCC, VCC, MachineInstruction, MachineOperand
from splicer.run.rdna.opcodes import expanded
from splicer.run.rdna.writer import CannotRun, LaneCode, Lowerer, WaveWriter

IMAGE_ADDRESS = ("image_low", "image_high")  # the special slots that say where the code object is loaded

# What each branch tests, and whether it is taken when that is not zero.
_BRANCHES = {
    "s_branch": (NULL, 0),
    "s_cbranch_scc0": (SCC, 0),
    "s_cbranch_scc1": (SCC, 1),
    "s_cbranch_vccz": (VCC, 0),
    "s_cbranch_vccnz": (VCC, 1),
    "s_cbranch_execz": (EXEC, 0),
    "s_cbranch_execnz": (EXEC, 1),
}
# Those whose meaning depends on their address.
PLACED = frozenset([*_BRANCHES, "s_getpc_b64", "s_setpc_b64", "s_swappc_b64", "s_call_b64"])
# Memory is coherent here, and every instruction ends before the next begins.
_WITHOUT_EFFECT = """
    v_nop v_pipeflush ds_nop s_{nop,clause,delay_alu,setprio,version,wakeup,set_inst_prefetch_distance}
    s_waitcnt_{depctr,vscnt,expcnt} s_wait_{alu,storecnt,expcnt,bvhcnt} s_{gl1,dcache,icache}_inv buffer_gl{0,1}_inv
    global_{inv,wb,wbinv} s_prefetch_{inst,data} s_prefetch_{inst,data}_pc_rel
"""
_MODE_REGISTER = 1
_FREE_REGISTERS = 3  # the message that a wave may send as it ends

_ADDRESS = LaneCode([("a + b", "0", 2)], ["u64", "u32"])
_WORD_OF_CODE = LaneCode([("(a - b - c) & 0xfffffffc00000003 ? -1 : (a - b - c) / 4", "0", 1)], ["u64", "u64", "u32"])
_FIELD_SET = LaneCode([("blend(c, b << d, a)", "0", 1)], ["u32"] * 4)
_FIELD_READ = LaneCode([("(a & b) >> c", "0", 1)], ["u32"] * 3)


def lower_placed(writer: WaveWriter, instruction: MachineInstruction, address: int, code_start: int) -> None:
    name = instruction.name
    following = address + instruction.size
    target = (following - code_start) // 4 + instruction["offset"] & WORD
    image = [writer.special(half) for half in IMAGE_ADDRESS]
    chosen = writer.temporary(1)
    if instruction.sources:
        operands = [*chosen, *writer.source(instruction.sources[0]), *image, writer.constant(code_start)]
        writer.compute(_WORD_OF_CODE, operands, OpKind.SCALAR)
    if instruction.result:
        operands = [*writer.destination(instruction.result), *image, writer.constant(following)]
        writer.compute(_ADDRESS, operands, OpKind.SCALAR)
    if instruction.sources:
        writer.emit(None, chosen, OpKind.SWITCH)
    elif name != "s_getpc_b64":
        tested, if_set = _BRANCHES.get(name, _BRANCHES["s_branch"])
        writer.emit(None, [*writer.source(MachineOperand(tested)), if_set, target], OpKind.BRANCH)


def mode_field(instruction: MachineInstruction) -> int:
    """The bits of MODE that an instruction sets."""
    if instruction.name.startswith("s_setreg"):
        return _register_field(instruction) if instruction["value"] & 63 == _MODE_REGISTER else 0
    return {"s_round_mode": 0x0F, "s_denorm_mode": 0xF0}.get(instruction.name, 0)


def _register_field(instruction: MachineInstruction) -> int:
    value = instruction["value"]
    return (2 << (value >> 11)) - 1 << (value >> 6 & 31) & WORD


def _lowest_bit(field: int) -> int:
    return (field & -field).bit_length() - 1


def _set_mode(writer: WaveWriter, instruction: MachineInstruction) -> None:
    field = mode_field(instruction)
    if not field:
        raise CannotRun("any register but MODE")
    (value,) = writer.source(instruction.sources[0]) if instruction.sources else writer.number(instruction["value"], 1)
    operands = [writer.mode, writer.mode, value, writer.constant(field), writer.constant(_lowest_bit(field))]
    writer.compute(_FIELD_SET, operands, OpKind.SCALAR)


def _get_mode(writer: WaveWriter, instruction: MachineInstruction) -> None:
    if instruction["value"] & 63 != _MODE_REGISTER or instruction.result is None:
        raise CannotRun("any register but MODE")
    field = _register_field(instruction)
    place = (writer.constant(field), writer.constant(_lowest_bit(field)))
    writer.compute(_FIELD_READ, [*writer.destination(instruction.result), writer.mode, *place], OpKind.SCALAR)


def _barrier(writer: WaveWriter, instruction: MachineInstruction) -> None:
    """gfx11's is a signal and a wait in one. Only the workgroup's own barrier, numbered -1, is there."""
    name = instruction.name
    if name == "s_barrier_signal" and INLINE_INTEGERS.get(instruction.sources[0].code) != -1:
        raise CannotRun("a named barrier")
    if name == "s_barrier_wait" and instruction["value"] != 0xFFFF:
        raise CannotRun("a named barrier")
    if name != "s_barrier_wait":
        writer.emit(None, (), OpKind.SIGNAL)
    if name != "s_barrier_signal":
        writer.emit(None, [writer.discard, writer.zero, writer.zero, writer.zero, BarrierKind.SYNC, 1], OpKind.BARRIER)


def _message(writer: WaveWriter, instruction: MachineInstruction) -> None:
    writer.emit(None, (), OpKind.SKIP if instruction["value"] == _FREE_REGISTERS else OpKind.TRAP)


def _only(kind: OpKind) -> Lowerer:
    return lambda writer, _: writer.emit(None, (), kind)


CONTROL: dict[str, Lowerer] = {
    **dict.fromkeys(expanded(_WITHOUT_EFFECT), _only(OpKind.SKIP)),
    **dict.fromkeys(("s_setreg_b32", "s_setreg_imm32_b32", "s_round_mode", "s_denorm_mode"), _set_mode),
    **dict.fromkeys(("s_barrier", "s_barrier_signal", "s_barrier_wait"), _barrier),
    # A compiler puts these after a trap, so they are refused only if a wave gets there.
    **dict.fromkeys(("s_sendmsg_rtn_b32", "s_sethalt", "s_code_end"), _only(OpKind.TRAP)),
    "s_getreg_b32": _get_mode,
    "s_sendmsg": _message,
    "s_sleep": _only(OpKind.POLL),
    "s_endpgm": _only(OpKind.EXIT),
    "s_trap": _only(OpKind.TRAP),
}
