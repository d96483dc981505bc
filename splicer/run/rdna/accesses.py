"""Lowering loads, stores, atomics and image instructions, to the routines that the PTX executor uses too."""

import re
from collections.abc import Sequence

from splicer.run.cpu.abi import AccessFlag, AtomicKind, Element, OpKind, TextureMode, Window
from splicer.run.cpu.program import WORD
from splicer.run.cpu.routines import ATOMIC, LOAD, STORE, Routine
from splicer.run.rdna.decoder import element_type
from splicer.run.rdna.instructions import NOTHING, NULL, MachineInstruction, MachineOperand, type_bits
from splicer.run.rdna.lanes import HALF_MOVED
from splicer.run.rdna.writer import CannotRun, LaneCode, WaveWriter

_SCALAR_LOAD = Routine("memory", "scalar_load")
_IMAGE_READ = Routine("images", "unit_read")
_IMAGE_WRITE = Routine("images", "unit_write")
_PLAIN = re.compile(r"[a-z]+_(load|store)(_2addr|_2addr_stride64|_d16|_d16_hi)?_[biu]\d+(_d16|_d16_hi)?")
_ATOMIC = re.compile(r"(?:ds|global_atomic|flat_atomic)_([a-z]+)(?:_rtn)?_([biu]32|[biu]64|f32)")
_ATOMIC_KINDS = {kind.name.lower(): kind for kind in AtomicKind} | {
    "sub": AtomicKind.ADD,
    "swap": AtomicKind.EXCH,
    "storexchg": AtomicKind.EXCH,
    "cmpswap": AtomicKind.CAS,
    "cmpstore": AtomicKind.CAS,
}
_IMAGE_MODES = {
    **dict.fromkeys(("image_load", "image_load_mip", "image_store", "image_store_mip"), TextureMode.FETCH),
    **dict.fromkeys(("image_sample", "image_sample_l", "image_sample_lz"), TextureMode.SAMPLE),
    **dict.fromkeys(("image_gather4", "image_gather4_l", "image_gather4_lz"), TextureMode.GATHER),
}
_TWO_DIMENSIONS = 1

_SUM = LaneCode([("a + b", "(ua | ub) | -(ua | ub)", 2)], ["u64", "u32"])
_NEGATION = LaneCode([("-a", "ua | -ua", 2)], ["u64"])


def lower_scalar_load(writer: WaveWriter, instruction: MachineInstruction) -> None:
    if instruction.result is None:
        raise CannotRun
    base, index = instruction.sources
    address = _sum(writer, base, index, OpKind.SCALAR)
    values = writer.destination(instruction.result)
    access = _access(instruction, address, instruction["offset"], 0, AccessFlag.GLOBAL, len(values))
    writer.emit(_SCALAR_LOAD, [*access, *values], OpKind.SCALAR)


def lower_lds(writer: WaveWriter, instruction: MachineInstruction) -> None:
    if instruction["gds"]:
        raise CannotRun("the global data share")
    address = (*writer.source(instruction.sources[0]), writer.zero)
    data = instruction.sources[1:]
    name = instruction.name
    if _ATOMIC.fullmatch(name) and not _PLAIN.fullmatch(name):
        given = [writer.source(operand) for operand in data]
        _atomic(writer, instruction, address, Window.SHARED, given)
    elif "2addr" in name:
        size = type_bits(element_type(name)) // 8
        step = 64 * size if "stride64" in name else size
        if instruction.result:  # the first may overwrite the address
            loaded = writer.destination(instruction.result)
            kept = writer.temporary(1)
            writer.copy(kept, address[:1])
            address = (*kept, writer.zero)
            halves = [loaded[: size // 4], loaded[size // 4 :]]
        else:
            halves = [writer.source(operand) for operand in data]
        if not _PLAIN.fullmatch(name):
            raise CannotRun
        for field, values in zip(("offset0", "offset1"), halves, strict=True):
            offset = instruction[field] * step
            access = _access(instruction, address, offset, Window.SHARED, AccessFlag.UNALIGNED, len(values))
            writer.emit(LOAD if instruction.result else STORE, [*access, *values])
    else:
        _plain(writer, instruction, address, Window.SHARED, 0, data[0] if data else NOTHING)


def lower_vector_memory(writer: WaveWriter, instruction: MachineInstruction) -> None:
    if not instruction.sources:
        raise CannotRun
    vector, data, scalar = instruction.sources
    window = Window.LOCAL if instruction.encoding == "SCRATCH" else 0
    address = _sum(writer, vector, scalar) if scalar is NOTHING else _sum(writer, scalar, vector)
    if _ATOMIC.fullmatch(instruction.name):
        words = writer.source(data)
        half = len(words) // 2
        _atomic(
            writer, instruction, address, 0, [words[:half], words[half:]] if "cmpswap" in instruction.name else [words]
        )
        writer.program.needs_one_thread = True
        return
    _plain(writer, instruction, address, window, AccessFlag.GLOBAL if instruction.encoding == "GLOBAL" else 0, data)
    if instruction.result and (instruction["glc"] or instruction["scope"]):
        writer.emit(None, (), OpKind.POLL)


def lower_image(writer: WaveWriter, instruction: MachineInstruction) -> None:
    if instruction.name not in _IMAGE_MODES:
        raise CannotRun
    if instruction["dim"] != _TWO_DIMENSIONS or not instruction["dmask"]:
        raise CannotRun("anything but the channels of a 2D image")
    if modifiers := [name for name in ("r128", "a16", "d16", "tfe") if instruction[name]]:
        raise CannotRun(f"`{modifiers[0]}`")
    data, x, y, descriptor, sampler = instruction.sources
    if descriptor.code == NULL or (sampler.code == NULL and sampler is not NOTHING):
        raise CannotRun("`null` as a descriptor")
    operands = [_IMAGE_MODES[instruction.name], instruction["dmask"], writer.source(descriptor)[0]]
    operands.append(0 if sampler is NOTHING else writer.source(sampler)[0])
    operands += (*writer.source(x), *writer.source(y))
    if instruction.result:
        writer.emit(_IMAGE_READ, [*operands, *writer.destination(instruction.result)])
    else:
        writer.emit(_IMAGE_WRITE, [*operands, *writer.source(data)])


def _sum(writer: WaveWriter, base: MachineOperand, index: MachineOperand, kind: int = OpKind.PLAIN) -> Sequence[int]:
    """The two slots of an address."""
    slots = (*writer.source(base), writer.zero)[:2]
    if index.code == NULL:
        return slots
    address = writer.temporary(2)
    writer.compute(_SUM, [*address, *slots, *writer.source(index)], kind)
    return address


def _access(
    instruction: MachineInstruction, address: Sequence[int], offset: int, window: int, flags: int, count: int
) -> list[int]:
    """The Access of memory.c."""
    type_name = element_type(instruction.name)
    if type_name[0] == "i":
        flags |= AccessFlag.SIGNED
    element_bytes = type_bits(type_name) // 8
    if not flags & AccessFlag.ATOMIC:
        element_bytes = min(4, element_bytes)
    return [*address, offset & WORD, offset >> 32 & WORD, window, flags, element_bytes, count]


def _plain(
    writer: WaveWriter,
    instruction: MachineInstruction,
    address: Sequence[int],
    window: int,
    flags: int,
    data: MachineOperand,
) -> None:
    if not _PLAIN.fullmatch(instruction.name):
        raise CannotRun
    result = instruction.result
    values = writer.destination(result) if result else writer.source(data)
    access = _access(instruction, address, instruction["offset"], window, flags | AccessFlag.UNALIGNED, len(values))
    upper = writer.constant(16)
    if result and result.is_half:
        staged = writer.temporary(1)
        writer.emit(LOAD, [*access, *staged])
        writer.compute(HALF_MOVED, [*values, *values, *staged, upper if result.high else writer.zero, writer.zero])
    elif data.high:
        staged = writer.temporary(1)
        writer.compute(HALF_MOVED, [*staged, writer.zero, *values, writer.zero, upper])
        writer.emit(STORE, [*access, *staged])
    else:
        writer.emit(LOAD if result else STORE, [*access, *values])


def _atomic(
    writer: WaveWriter,
    instruction: MachineInstruction,
    address: Sequence[int],
    window: int,
    given: Sequence[Sequence[int]],
) -> None:
    """A comparing one is given the new value, and then the one that it expects."""
    found = _ATOMIC.fullmatch(instruction.name)
    if found is None or found[1] not in _ATOMIC_KINDS or (found[2] == "f32" and found[1] != "add"):
        raise CannotRun
    operands = [(*words, writer.zero)[:2] for words in reversed(given)]
    if found[1] == "sub":
        negated = writer.temporary(2)
        writer.compute(_NEGATION, [*negated, *operands[0]])
        operands = [negated]
    second = operands[1] if len(operands) > 1 else (writer.zero, writer.zero)
    old = (*(writer.destination(instruction.result) if instruction.result else ()), writer.discard, writer.discard)[:2]
    flags = AccessFlag.ATOMIC | AccessFlag.KEEPS_SUBNORMALS
    access = _access(instruction, address, instruction["offset"], window, flags, 1)
    float_type = Element.F32 if found[2] == "f32" else 0
    writer.emit(ATOMIC, [*access, _ATOMIC_KINDS[found[1]], float_type, *old, *operands[0], *second])
    writer.emit(None, (), OpKind.POLL)
