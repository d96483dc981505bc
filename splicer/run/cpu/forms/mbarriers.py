"""`mbarrier`, and the copies that signal one or go in bulk. The routines are in runtime/mbarriers.h."""

from splicer.ptx import TYPE_BITS, Form, Immediate, Instruction, Operand, Sink
from splicer.run.cpu.abi import AccessFlag, MbarrierFlag, OpKind
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.access import ATOMIC_OPERATIONS, access, atomic_settings
from splicer.run.cpu.forms.registry import (
    BITS,
    FLOATS,
    INTEGERS,
    choice,
    do_nothing,
    flags_where,
    handles,
    must_be,
    operands_of,
    type_of,
)
from splicer.run.cpu.routines import Routine

_INIT = Routine("memory", "mbarrier_init")
_INVALIDATE = Routine("memory", "mbarrier_invalidate")
_UPDATE = Routine("memory", "mbarrier_update")
_WAIT = Routine("memory", "mbarrier_wait")
_BULK_LOAD = Routine("memory", "bulk_load")
_BULK_STORE = Routine("memory", "bulk_store")
_BULK_COMMIT = Routine("memory", "bulk_commit")
_BULK_WAIT = Routine("memory", "bulk_wait")

# A launch has no clusters, so each block is one of its own.
_SHARED = "shared shared::cta shared::cluster"
_COMMON = f"{_SHARED} b64 cta cluster relaxed"
_NONE = Immediate(0)
_ONE = Immediate(1)


def _object(builder: Builder, address: Operand, space: str) -> list[int]:
    return access(builder, address, space, 0, 4, 2)


@handles("mbarrier", f"init {_SHARED} b64")
def _initialise(form: Form, _: str) -> Emit:
    choice(form, "init")

    def emit(builder: Builder, instruction: Instruction) -> None:
        address, count = operands_of(instruction, 2)
        builder.emit(_INIT, [*_object(builder, address, form.space), *builder.source(count, "u32")])

    return emit


@handles("mbarrier", f"inval {_SHARED} b64")
def _invalidate(form: Form, _: str) -> Emit:
    return lambda builder, item: builder.emit(_INVALIDATE, _object(builder, operands_of(item, 1)[0], form.space))


def _update(
    builder: Builder, described: list[int], flags: int, state: Operand, arrivals: Operand, size: Operand
) -> None:
    slots = [*builder.destination(state, 2), *builder.sources([arrivals, size], "u32")]
    builder.emit(_UPDATE, [*described, flags, *slots])


@handles("mbarrier", f"expect_tx complete_tx {_COMMON}")
def _count_bytes(form: Form, _: str) -> Emit:
    flags = MbarrierFlag.COMPLETES if choice(form, "expect_tx", "complete_tx") == "complete_tx" else 0

    def emit(builder: Builder, instruction: Instruction) -> None:
        address, size = operands_of(instruction, 2)
        _update(builder, _object(builder, address, form.space), flags, Sink(), _NONE, size)

    return emit


@handles("mbarrier", f"arrive arrive_drop expect_tx noComplete release {_COMMON}")
def _arrive(form: Form, _: str) -> Emit:
    drops = choice(form, "arrive", "arrive_drop") == "arrive_drop"
    flags = flags_where({MbarrierFlag.DROPS: drops, MbarrierFlag.RELEASES: "relaxed" not in form})

    def emit(builder: Builder, instruction: Instruction) -> None:
        state, address, *rest = operands_of(instruction, 2, 3)
        number = rest[0] if rest else _ONE
        arrivals, size = (_ONE, number) if "expect_tx" in form else (number, _NONE)
        _update(builder, _object(builder, address, form.space), flags, state, arrivals, size)

    return emit


@handles("cp", f"async mbarrier arrive noinc {_SHARED} b64")
def _arrive_after_copies(form: Form, _: str) -> Emit:
    """Without `.noinc`, it adds the arrival that it then makes."""
    choice(form, "arrive")
    arrivals = _ONE if "noinc" in form else _NONE

    def emit(builder: Builder, instruction: Instruction) -> None:
        described = _object(builder, operands_of(instruction, 1)[0], form.space)
        _update(builder, described, MbarrierFlag.RELEASES, Sink(), arrivals, _NONE)

    return emit


@handles("mbarrier", f"test_wait try_wait parity acquire {_COMMON}")
def _wait(form: Form, _: str) -> Emit:
    choice(form, "test_wait", "try_wait")

    def emit(builder: Builder, instruction: Instruction) -> None:
        result, address, phase, *_time_limit = operands_of(instruction, 3, 4)
        slots = [*builder.destination(result, 1), *builder.source(phase, "u32")]
        builder.emit(_WAIT, [*_object(builder, address, form.space), *slots], kind=OpKind.POLL)

    return emit


@handles("mbarrier", "pending_count b64")
def _pending_count(_form: Form, _: str) -> Emit:
    def emit(builder: Builder, instruction: Instruction) -> None:
        count, state = operands_of(instruction, 2)
        builder.copy(builder.destination(count, 1), builder.source(state, "b64")[1:])

    return emit


@handles("cp", "async bulk prefetch L2 global L2::cache_hint")
def _prefetch(form: Form, _: str) -> Emit:
    choice(form, "prefetch")
    return do_nothing


@handles("cp", "async bulk commit_group")
def _commit(_form: Form, _: str) -> Emit:
    return lambda builder, _instruction: builder.emit(_BULK_COMMIT, ())


@handles("cp", "async bulk wait_group read")
def _wait_for_groups(_form: Form, _: str) -> Emit:
    return lambda builder, item: builder.emit(_BULK_WAIT, [must_be(operands_of(item, 1)[0], Immediate).bits("u32")])


@handles("cp", f"async bulk {_SHARED} global mbarrier::complete_tx::bytes L2::cache_hint")
def _bulk_load(form: Form, _: str) -> Emit:
    if len(form.spaces) != 2 or form.space != "shared":
        raise Unsupported

    def emit(builder: Builder, instruction: Instruction) -> None:
        to, source, size, signal, *_policy = operands_of(instruction, 4, 5)
        ends = access(builder, source, form.spaces[1], 0, 4, 4) + access(builder, to, "shared", 0, 4, 4)
        builder.emit(_BULK_LOAD, [*ends, *builder.source(size, "u32"), *_object(builder, signal, "shared")])

    return emit


_BULK_OUT = "async bulk global shared::cta bulk_group L2::cache_hint"


@handles("cp", _BULK_OUT)
@handles("cp", f"reduce {_BULK_OUT} noftz {BITS} {INTEGERS} {FLOATS} {' '.join(ATOMIC_OPERATIONS)}")
def _bulk_store(form: Form, numerics: str) -> Emit:
    if form.spaces != ("global", "shared"):
        raise Unsupported
    flags, operation, float_type = atomic_settings(form, numerics) if "reduce" in form else (0, 0, 0)
    flags |= AccessFlag.KEEPS_SUBNORMALS  # unlike `atom`, and whatever the PTX ISA says
    element_bytes = TYPE_BITS[type_of(form)] // 8 if operation else 4

    def emit(builder: Builder, instruction: Instruction) -> None:
        to, source, size, *_policy = operands_of(instruction, 3, 4)
        ends = access(builder, source, "shared", 0, 4, 4) + access(builder, to, "global", flags, element_bytes, 1)
        builder.emit(_BULK_STORE, [*ends, *builder.source(size, "u32"), operation, float_type])
        builder.program.needs_one_thread |= bool(operation)

    return emit
