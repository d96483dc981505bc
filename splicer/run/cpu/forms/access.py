"""Loads, stores, atomics and asynchronous copies. The routines are in splicer/run/cpu/runtime/memory.c."""

from collections.abc import Sequence
from dataclasses import replace

from splicer.ptx import (
    TYPE_BITS,
    Address,
    Form,
    Immediate,
    Instruction,
    Operand,
    Register,
    Sink,
    Variable,
    is_float,
    is_signed,
)
from splicer.ptx.types import type_words
from splicer.run.cpu.abi import AccessFlag, AtomicKind, Element, OpKind, Window
from splicer.run.cpu.builder import BadOperands, Builder, Emit, Unsupported
from splicer.run.cpu.forms.floats import element_of
from splicer.run.cpu.forms.moves import fill_register
from splicer.run.cpu.forms.registry import (
    BITS,
    FLOATS,
    INTEGERS,
    PerLane,
    choice,
    do_nothing,
    flags_where,
    handles,
    items_of,
    memory_and_registers,
    must_be,
    operands_of,
    type_of,
)
from splicer.run.cpu.program import WORD
from splicer.run.cpu.routines import ATOMIC, LOAD, NOTHING, STORE, Routine

SPACES = "global shared shared::cta shared::cluster local const param param::entry param::func"
_ORDERS = "volatile relaxed acquire release acq_rel mmio"
_SCOPES = "cta cluster gpu sys"
_HINTS = " ".join(
    [
        "weak nc ca cg cs lu cv wb wt L1::no_allocate L2::cache_hint L2::64B L2::128B L2::256B",
        "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last",
        "L2::evict_normal L2::evict_unchanged L2::evict_first L2::evict_last",
    ]
)
_PLAIN = f"{SPACES} {_ORDERS} {_SCOPES} {_HINTS} v2 v4 v8 b8 u8 s8 {BITS} b128 {INTEGERS} f32 f64"
ATOMIC_OPERATIONS = [kind.name.lower() for kind in AtomicKind]

_WIDE_ATOMIC = Routine("memory", "wide_atomic")
_FENCE = Routine("memory", "fence")
_COPY_ASYNC = Routine("memory", "copy_async")
_MATRICES = {"ldmatrix": Routine("memory", "load_matrix"), "stmatrix": Routine("memory", "store_matrix")}
_SIZE_UNLESS = PerLane([("u32", "a ? 0 : b")], ["pred", "u32"])


def access(builder: Builder, operand: Operand, space: str, flags: int, element_bytes: int, count: int) -> list[int]:
    """The operands that describe an access: the Access of memory.c."""
    address = must_be(operand, Address)
    base = address.base
    if variable := address.variable:
        space = "local" if variable in builder.layout.local else variable.space
    slots = (*builder.slots[base], builder.zero)[:2] if type(base) is Register else builder.source(base, "u64")
    window = Window.__members__.get(space.upper(), 0)
    if space == "global":
        flags |= AccessFlag.GLOBAL
    return [*slots, address.offset & WORD, address.offset >> 32 & WORD, window, flags, element_bytes, count]


def _as_slots(builder: Builder, operand: Operand, element_bytes: int, count: int) -> Sequence[int] | None:
    """The slots that are whole words of a named `.param` or `.local` variable. Calls pass everything that way."""
    if not isinstance(operand, Address) or not isinstance(operand.base, Variable) or element_bytes != 4:
        return None
    if operand.base not in builder.layout.local or not 0 <= operand.offset <= operand.base.size - 4 * count:
        return None
    if (builder.layout.local[operand.base] + operand.offset) % (4 if operand.base.space == "param" else 4 * count):
        return None
    return builder.local_words(operand.base)[operand.offset // 4 :][:count]


@handles("ld ldu st", _PLAIN)
def _load_or_store(form: Form, _: str) -> Emit:
    type_name = type_of(form)
    is_store = form.opcode == "st"
    is_ordered = bool(form.pick(*_ORDERS.split()))
    words = type_words(type_name)
    element_bytes = min(4, TYPE_BITS[type_name] // 8)
    flags = flags_where({AccessFlag.SIGNED: is_signed(type_name), AccessFlag.ATOMIC: is_ordered})
    routine = STORE if is_store else LOAD
    kind = OpKind.POLL if is_ordered and not is_store else OpKind.PLAIN
    if words * form.vector > 16:
        raise Unsupported

    def emit(builder: Builder, instruction: Instruction) -> None:
        address, registers = memory_and_registers(operands_of(instruction, 2, 3), is_store)
        items = items_of(registers, form.vector)
        values = builder.sources(items, type_name) if is_store else builder.destinations(items, words)
        if slots := _as_slots(builder, address, element_bytes, len(values)):
            builder.copy(*((slots, values) if is_store else (values, slots)))
        else:
            described = access(builder, address, form.space, flags, element_bytes, len(values))
            builder.emit(routine, described + values, kind=kind)
        for item in () if is_store else items:
            fill_register(builder, item, type_name)

    return emit


def atomic_settings(form: Form, numerics: str) -> tuple[int, int, int]:
    """Its access flags, its operation, and its float type or 0."""
    type_name = type_of(form)
    flags = flags_where({AccessFlag.SIGNED: is_signed(type_name), AccessFlag.HOPPER: numerics == "hopper"})
    operation = AtomicKind[choice(form, *ATOMIC_OPERATIONS).upper()]
    return flags | AccessFlag.ATOMIC, operation, Element[element_of(type_name)] if is_float(type_name) else 0


def _atomic_operands(instruction: Instruction) -> tuple[Operand, Address, Sequence[Operand]]:
    """The result, the address and the sources, without any cache policy."""
    inputs = 2 if "cas" in instruction.form else 1
    count = inputs + 2 if instruction.form.has_destination else inputs + 1
    operands = operands_of(instruction, count, count + 1)
    result, address, *sources = operands if instruction.form.has_destination else (Sink(), *operands)
    return result, must_be(address, Address), sources[:inputs]


_ATOMIC = f"{SPACES} {_ORDERS} {_SCOPES} L2::cache_hint"


@handles("atom red", f"{_ATOMIC} noftz v2 v4 v8 {BITS} {INTEGERS} {FLOATS} {' '.join(ATOMIC_OPERATIONS)}")
def _atomic(form: Form, numerics: str) -> Emit:
    """Each element of a vector is an atomic of its own."""
    type_name = type_of(form)
    flags, operation, float_type = atomic_settings(form, numerics)
    size = TYPE_BITS[type_name] // 8
    words = type_words(type_name)

    def emit(builder: Builder, instruction: Instruction) -> None:
        result, address, sources = _atomic_operands(instruction)
        olds = builder.temporary(words * form.vector)
        for index in range(form.vector):
            slots = [*olds[index * words :][:words], builder.discard][:2]
            given = [items_of(source, form.vector)[index] for source in sources]
            for source in (*given, Immediate(0))[:2]:
                slots += (*builder.source(source, type_name), builder.zero)[:2]
            element = replace(address, offset=address.offset + index * size)
            described = access(builder, element, form.space, flags, size, 1)
            builder.emit(ATOMIC, [*described, operation, float_type, *slots])
        if not isinstance(result, Sink):
            builder.copy(builder.destinations(items_of(result, form.vector), words), olds)
        _after_atomic(builder, form)

    return emit


@handles("atom", f"{_ATOMIC} b128 cas exch")
def _wide_atomic(form: Form, _: str) -> Emit:
    compares = choice(form, "cas", "exch") == "cas"

    def emit(builder: Builder, instruction: Instruction) -> None:
        result, address, sources = _atomic_operands(instruction)
        slots = [*builder.destination(result, 4), *builder.sources([sources[0], sources[-1]], "b128")]
        builder.emit(_WIDE_ATOMIC, [*access(builder, address, form.space, AccessFlag.ATOMIC, 4, 4), compares, *slots])
        _after_atomic(builder, form)

    return emit


def _after_atomic(builder: Builder, form: Form) -> None:
    builder.emit(NOTHING, (), kind=OpKind.POLL)  # the thread may be waiting for another
    builder.program.needs_one_thread |= form.space != "shared"


@handles("cp", "async commit_group wait_group wait_all")
@handles("prefetch prefetchu applypriority", f"{SPACES} {_HINTS} L1 L2")
@handles("pmevent griddepcontrol setmaxnreg discard", "mask wait launch_dependents inc dec sync aligned u32 global L2")
def _no_effect(_form: Form, _: str) -> Emit:
    """Memory is coherent here, and a copy is done as soon as it is issued."""
    return do_nothing


@handles("membar fence", f"{_SCOPES} gl sc acq_rel acquire release proxy alias async mbarrier_init {SPACES}")
def _fence(_form: Form, _: str) -> Emit:
    return lambda builder, _instruction: builder.emit(_FENCE, ())


@handles("nanosleep", "u32")
def _sleep(_form: Form, _: str) -> Emit:
    return lambda builder, _instruction: builder.emit(NOTHING, (), kind=OpKind.POLL)


@handles("createpolicy", f"fractional range cvt L2 global b64 {_HINTS}")
def _policy(_form: Form, _: str) -> Emit:
    """A cache policy is opaque, and only hints read it."""
    return lambda builder, item: builder.copy(builder.destination(operands_of(item, 1, 5)[0], 2), builder.number(0, 2))


@handles("cp", f"async ca cg shared shared::cta global {_HINTS}")
def _copy_async(form: Form, _: str) -> Emit:
    def emit(builder: Builder, instruction: Instruction) -> None:
        policies = 1 if "L2::cache_hint" in form else 0
        to, source, whole, *rest = operands_of(instruction, 3 + policies, 4 + policies)
        size = must_be(whole, Immediate).value
        wanted = rest[0] if len(rest) > policies else whole
        if size not in (4, 8, 16):
            raise BadOperands("it copies 4, 8 or 16 bytes")
        slots = builder.source(wanted, "u32")
        if any(isinstance(leaf, Register) and leaf.type == "pred" for leaf in wanted.leaves()):
            ignores = slots
            slots = builder.temporary(1)
            builder.emit(_SIZE_UNLESS.loop, (*slots, *ignores, builder.constant(size)), _SIZE_UNLESS.track)
        ends = access(builder, source, "global", 0, 4, size // 4) + access(builder, to, "shared", 0, 4, size // 4)
        builder.emit(_COPY_ASYNC, [*ends, *slots])

    return emit


@handles("ldmatrix stmatrix", "sync aligned m8n8 x1 x2 x4 trans shared shared::cta b16")
def _matrices(form: Form, _: str) -> Emit:
    count = int(choice(form, "x1", "x2", "x4")[1])
    is_store = form.opcode == "stmatrix"

    def emit(builder: Builder, instruction: Instruction) -> None:
        address, registers = memory_and_registers(operands_of(instruction, 2), is_store)
        items = items_of(registers, count)
        slots = builder.sources(items, "b32") if is_store else builder.destinations(items, 1)
        flags = AccessFlag.TRANSPOSED if "trans" in form else 0
        described = access(builder, address, form.space, flags, 4, count)
        builder.emit(_MATRICES[form.opcode], described + slots, kind=OpKind.ALIGNED)

    return emit
