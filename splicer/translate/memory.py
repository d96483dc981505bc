"""Loads, stores, atomics, asynchronous copies, fences and barriers."""

from collections.abc import Sequence

from splicer.ir.addresses import lane_address
from splicer.ir.graph import Value
from splicer.ir.lane_tables import LaneNumbers, same_in_all
from splicer.ir.ops import Type
from splicer.ir.ops.boundary import Trap
from splicer.ir.ops.memory import (
    Atomic,
    Barrier,
    CommitCopies,
    CopyToShared,
    CountingBarrier,
    Fence,
    LaneLoad,
    Load,
    LoadParameter,
    Store,
    WaitForCopies,
)
from splicer.ptx import Form, Instruction, Register, is_float
from splicer.translate.common import INTEGER, Translator, chosen, items, unsigned_if_untyped, wrong_count
from splicer.translate.thread import Thread, Untranslatable

_SCOPES = {"cta": "cta", "cluster": "gpu", "gl": "gpu", "gpu": "gpu", "sys": "sys"}
_ORDERS = ("volatile", "relaxed", "acquire", "release", "acq_rel")
_ATOMICS = ("add", "and", "or", "xor", "min", "max", "exch", "cas", "inc", "dec")
_COPY_SIZES = (4, 8, 16)


def _order(form: Form) -> str | None:
    order = form.pick(*_ORDERS)
    return "relaxed" if order == "volatile" else order


def _load(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    targets = items(instruction.operands[0], form.vector)
    values = _loaded(thread, form, *thread.place(instruction.operands[1], form.space))
    for target, value in zip(targets, values, strict=True):
        thread.write(target, value, form.types[0])


def _loaded(thread: Thread, form: Form, base: Value, offsets: LaneNumbers) -> Sequence[Value]:
    space = form.space
    item = thread.type_of(form.types[0])
    address, offset = lane_address(thread, base, offsets)
    steps = [index * item.bits // 8 for index in range(form.vector)]
    if order := _order(form):
        loads = [Atomic("load", space, str(item), offset + step, order, has_result=True) for step in steps]
        return [thread.effect(load, address)[0] for load in loads]
    if space == "param" and address in thread.addresses.values():
        return [thread.apply(LoadParameter(item, offset + step), address) for step in steps]
    if item is not Type.U32 or thread.guard or space in ("local", "generic"):
        return thread.look(Load(space, item, form.vector, offset), address)
    # Word by word, so that each can be fetched by the lane that will want it. Neighbours are merged again later.
    words: list[Value] = []
    for step in steps:
        load = LaneLoad(space, tuple(each + step for each in offsets), 4 * form.vector, same_in_all(step))
        words += thread.look(load, base)
    return words


def _store(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    values = [thread.read(item, form.types[0]) for item in items(instruction.operands[1], form.vector)]
    address, offset = thread.address(instruction.operands[0], form.space)
    item = values[0].type
    order = _order(form)
    if order is None:
        thread.effect(Store(form.space, item, len(values), offset), address, *values)
        return
    for index, value in enumerate(values):
        place = offset + index * item.bits // 8
        thread.effect(Atomic("store", form.space, str(item), place, order, has_result=False), address, value)


def _atomic(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    (name,) = form.types
    operator = chosen(form, _ATOMICS)
    if is_float(name) and (operator != "add" or name == "bf16x2"):
        raise Untranslatable("only float atomics that add f16, f16x2, bf16, f32 or f64 are translated")
    has_result = form.opcode == "atom"
    target, *sources = instruction.operands[1:] if has_result else instruction.operands
    count = 2 if operator == "cas" else 1
    if len(sources) < count:
        raise wrong_count(instruction.operands)
    values = [thread.read(source, name) for source in sources[:count]]
    address, offset = thread.address(target, form.space)
    op = Atomic(operator, form.space, unsigned_if_untyped(name), offset, _order(form) or "relaxed", has_result)
    for result in thread.effect(op, address, *values):
        thread.write(instruction.operands[0], result)


def _copy(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    if not form.spaces:
        _group_copies(thread, instruction)
        return
    if len(instruction.operands) < 3:
        raise wrong_count(instruction.operands)
    target, source, size, *rest = instruction.operands
    whole = thread.read(size, "u32")
    if whole.constant is None or whole.constant not in _COPY_SIZES:
        raise Untranslatable("its size is not 4, 8 or 16")
    if "L2::cache_hint" in form:
        rest = rest[:-1]
    if not rest:
        wanted = whole
    elif isinstance(rest[0], Register) and rest[0].type == "pred":
        wanted = thread.select(thread.read(rest[0], "pred"), thread.constant(0), whole)
    else:
        wanted = thread.read(rest[0], "u32")
    to, to_offset = thread.address(target, "shared")
    start, from_offset = thread.address(source, "global")
    thread.effect(CopyToShared(whole.constant, to_offset, from_offset), to, start, wanted)


def _group_copies(thread: Thread, instruction: Instruction) -> None:
    action = chosen(instruction.form, ["commit_group", "wait_group", "wait_all"])
    if action == "commit_group":
        thread.effect(CommitCopies())
    else:
        counts = [thread.read(operand, "u32").constant for operand in instruction.operands]
        thread.effect(WaitForCopies(counts[0] if action == "wait_group" and counts else None))


def _fence(thread: Thread, instruction: Instruction) -> None:
    thread.effect(Fence(_SCOPES[chosen(instruction.form, _SCOPES)]))


def _barrier(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    operands = instruction.operands
    if "warp" in form:
        thread.effect(Barrier("warp"))
    elif len(operands) != (3 if "red" in form else 1):
        raise Untranslatable("it waits for only part of the block, which AMD's barrier cannot")
    elif "red" in form:
        thread.write(
            operands[0], _counted(thread, chosen(form, ["popc", "and", "or"]), thread.read(operands[2], "pred"))
        )
    else:
        thread.effect(Barrier("cta"))


def _counted(thread: Thread, operator: str, vote: Value) -> Value:
    (count,) = thread.effect(CountingBarrier(), thread.invert(vote) if operator == "and" else vote)
    if operator == "and":
        return thread.is_zero(count)
    return count if operator == "popc" else thread.resize(count, Type.BOOL)


def _trap(thread: Thread, instruction: Instruction) -> None:
    thread.effect(Trap())


def _ignore(thread: Thread, instruction: Instruction) -> None:
    """It changes only how long things take."""


_WRITABLE = "global shared(::cta)?"
_HINTS = r"weak nc ca cg cs lu cv wb wt L1::\w+ L2::\w+"
_ORDERING = " ".join([*_ORDERS, *_SCOPES])
_ITEM = rf"{INTEGER}|b?f\w+"
_ACCESS = f"{_WRITABLE} local {_HINTS} {_ORDERING} v[248]"
_ATOMIC = f"{_WRITABLE} {_ORDERING} {_HINTS} noftz {' '.join(_ATOMICS)}"
TRANSLATORS = {
    **dict.fromkeys(["ld", "ldu"], Translator(_load, [2, 3], _ITEM, f"{_ACCESS} const param(::entry)?")),
    **dict.fromkeys(["atom", "red"], Translator(_atomic, range(2, 6), _ITEM, _ATOMIC)),
    **dict.fromkeys(["membar", "fence"], Translator(_fence, [0], "", f"sc {_ORDERING}")),
    **dict.fromkeys(
        ["bar", "barrier"], Translator(_barrier, range(1, 5), "|u32|pred", "sync aligned cta warp red popc and or")
    ),
    **dict.fromkeys(
        ["prefetch", "prefetchu", "applypriority", "nanosleep", "pmevent"], Translator(_ignore, [1, 2], ".*", ".*")
    ),
    "st": Translator(_store, [2, 3], _ITEM, _ACCESS),
    "cp": Translator(_copy, range(6), "", f"async commit_group wait_group wait_all {_WRITABLE} {_HINTS}"),
    "trap": Translator(_trap, [0], ""),
}
