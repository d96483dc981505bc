"""`mbarrier` and bulk copies. AMD has neither, so they are only imitated, in what `verify` runs round a body."""

from splicer.ir.graph import Value
from splicer.ir.ops import Type
from splicer.ir.ops.boundary import LibraryEffect
from splicer.ir.ops.memory import FromGeneric, WaitForCopies
from splicer.ptx import Form, Instruction, Operand
from splicer.translate.common import Translator, chosen
from splicer.translate.thread import Thread, Untranslatable

_SHARED = "shared(::cta|::cluster)?"
_HINT = "L2::cache_hint"


def is_beyond_amd(form: Form) -> bool:
    return form.opcode == "mbarrier" or (form.opcode == "cp" and bool(form.pick("mbarrier", "bulk")))


def translator_of(thread: Thread, form: Form) -> Translator:
    if not thread.setting.imitates:
        lacking = "bulk copies" if "bulk" in form else "barrier objects in shared memory"
        raise Untranslatable(f"AMD's gfx11 and gfx12 have no {lacking}", is_beyond_amd=True)
    if "bulk" in form:
        return _BULK_COPY if len(form.spaces) == 2 else _NO_EFFECT
    return _ARRIVAL_OF_COPIES if form.opcode == "cp" else _OPERATIONS[chosen(form, _OPERATIONS)]


def _call(thread: Thread, name: str, *arguments: Value, gives: tuple[Type, ...] = ()) -> tuple[Value, ...]:
    return thread.effect(LibraryEffect(name, (), tuple(each.type for each in arguments), gives), *arguments)


def _address(thread: Thread, operand: Operand, space: str) -> Value:
    """A generic one is taken to be shared."""
    address, offset = thread.address(operand, space)
    address = thread.binary("add", address, thread.constant(offset, address.type))
    return thread.apply(FromGeneric("shared"), address) if space == "generic" else address


def _update(thread: Thread, barrier: Value, arrivals: Value, size: Value, *, drops: bool = False) -> Value:
    dropped = arrivals if drops else thread.constant(0)
    return _call(thread, "mbarrier_update", barrier, arrivals, dropped, size, gives=(Type.U64,))[0]


def _negated(thread: Thread, value: Value) -> Value:
    return thread.binary("sub", thread.constant(0), value)


def _initialise(thread: Thread, instruction: Instruction) -> None:
    barrier, count = instruction.operands
    _call(thread, "mbarrier_init", _address(thread, barrier, instruction.form.space), thread.read(count, "u32"))


def _arrive(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    state, barrier, *rest = instruction.operands
    one = thread.constant(1)
    number = thread.read(rest[0], "u32") if rest else one
    arrivals, size = (one, number) if "expect_tx" in form else (number, thread.constant(0))
    address = _address(thread, barrier, form.space)
    thread.write(state, _update(thread, address, arrivals, size, drops="arrive_drop" in form))


def _count_bytes(thread: Thread, instruction: Instruction) -> None:
    barrier, count = instruction.operands
    size = thread.read(count, "u32")
    change = size if "expect_tx" in instruction.form else _negated(thread, size)
    _update(thread, _address(thread, barrier, instruction.form.space), thread.constant(0), change)


def _wait(thread: Thread, instruction: Instruction) -> None:
    result, barrier, phase, *_time_limit = instruction.operands
    address = _address(thread, barrier, instruction.form.space)
    (has_ended,) = _call(thread, "mbarrier_test", address, thread.read(phase, "u32"), gives=(Type.BOOL,))
    thread.write(result, has_ended)


def _pending_count(thread: Thread, instruction: Instruction) -> None:
    count, state = instruction.operands
    thread.write(count, thread.halves(thread.read(state, "b64"))[1])


def _arrive_after_copies(thread: Thread, instruction: Instruction) -> None:
    thread.effect(WaitForCopies(None))
    if "noinc" in instruction.form:
        barrier = _address(thread, instruction.operands[0], instruction.form.space)
        _update(thread, barrier, thread.constant(1), thread.constant(0))


def _copy(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    to, source, count, *rest = instruction.operands
    size = thread.read(count, "u32")
    ends = [_address(thread, end, space) for end, space in zip((to, source), form.spaces, strict=True)]
    _call(thread, "bulk_copy", *ends, size)
    if form.space == "shared" and rest:
        _update(thread, _address(thread, rest[0], "shared"), thread.constant(0), _negated(thread, size))


def _nothing(thread: Thread, instruction: Instruction) -> None:
    """An imitated copy is done as soon as it is issued."""


_ORDERED = f"{_SHARED} cta cluster relaxed release acquire"
_ARRIVAL = Translator(_arrive, [2, 3], "b64", f"arrive(_drop)? expect_tx noComplete {_ORDERED}")
_NO_EFFECT = Translator(
    _nothing, range(4), "|b64", f"inval {_SHARED} async bulk (commit|wait)_group read prefetch L2 global {_HINT}"
)
_ARRIVAL_OF_COPIES = Translator(_arrive_after_copies, [1], "b64", f"async mbarrier arrive noinc {_SHARED}")
_BULK_COPY = Translator(
    _copy, range(3, 6), "", f"async bulk global {_SHARED} mbarrier::complete_tx::bytes bulk_group {_HINT}"
)
_OPERATIONS = {
    "init": Translator(_initialise, [2], "b64", f"init {_SHARED}"),
    "inval": _NO_EFFECT,
    "pending_count": Translator(_pending_count, [2], "b64", "pending_count"),
    **dict.fromkeys(["arrive", "arrive_drop"], _ARRIVAL),
    **dict.fromkeys(["expect_tx", "complete_tx"], Translator(_count_bytes, [2], "b64", rf"\w+_tx {_ORDERED}")),
    **dict.fromkeys(["test_wait", "try_wait"], Translator(_wait, [3, 4], "b64", rf"\w+_wait parity {_ORDERED}")),
}
