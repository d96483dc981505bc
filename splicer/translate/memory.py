"""Loads, stores, atomics, asynchronous copies and fences."""

from collections.abc import Sequence

from splicer.ir.addresses import lane_address
from splicer.ir.graph import Value
from splicer.ir.lane_tables import LaneNumbers, same_in_all
from splicer.ir.ops import Type
from splicer.ir.ops.boundary import Trap
from splicer.ir.ops.memory import (
    Atomic,
    CommitCopies,
    CopyToShared,
    Fence,
    LaneLoad,
    Load,
    LoadParameter,
    Store,
    WaitForCopies,
)
from splicer.ptx import TYPE_BITS, Form, Instruction, Operand, Register, Sink
from splicer.translate.common import (
    INTEGER,
    Translator,
    chosen,
    items,
    read_wide,
    unsigned_if_untyped,
    write_wide,
    wrong_count,
)
from splicer.translate.thread import Thread, Untranslatable

_SCOPES = {"cta": "cta", "cluster": "gpu", "gl": "gpu", "gpu": "gpu", "sys": "sys"}
_ORDERS = ("volatile", "relaxed", "acquire", "release", "acq_rel")
_ATOMICS = ("add", "and", "or", "xor", "min", "max", "exch", "cas", "inc", "dec")
_OPERATORS_OF = {
    **dict.fromkeys(["f16", "f16x2", "bf16", "bf16x2"], ("add", "min", "max")),
    **dict.fromkeys(["f32", "f64"], ("add",)),
    "b128": ("exch", "cas"),
}
_COPY_SIZES = (4, 8, 16)


def _order(form: Form) -> str | None:
    order = form.pick(*_ORDERS)
    return "relaxed" if order == "volatile" else order


def _elements(thread: Thread, form: Form, operand: Operand) -> tuple[Sequence[Operand], str]:
    """What a plain access moves, and the type of each. 128 bits go as a vector of words."""
    if form.types != ("b128",):
        return items(operand, form.vector), form.types[0]
    return thread.wide_parts(operand), "b32"


def _load(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    destination, source = instruction.operands[:2]
    if "b128" in form and (order := _order(form)):
        address, offset = thread.address(source, form.space)
        write_wide(thread, destination, thread.effect(Atomic("load", form.space, "b128", offset, order, True), address))
        return
    targets, name = _elements(thread, form, destination)
    values = _loaded(thread, form, thread.type_of(name), len(targets), *thread.place(source, form.space))
    for target, value in zip(targets, values, strict=True):
        thread.write(target, value, name)


def _loaded(thread: Thread, form: Form, item: Type, count: int, base: Value, offsets: LaneNumbers) -> Sequence[Value]:
    space = form.space
    address, offset = lane_address(thread, base, offsets)
    steps = [index * item.bits // 8 for index in range(count)]
    if order := _order(form):
        loads = [Atomic("load", space, str(item), offset + step, order, has_result=True) for step in steps]
        return [thread.effect(load, address)[0] for load in loads]
    if space == "param" and address in thread.addresses.values():
        return [thread.apply(LoadParameter(item, offset + step), address) for step in steps]
    if item is not Type.U32 or thread.guard or space in ("local", "generic"):
        return thread.look(Load(space, item, count, offset), address)
    # Word by word, so that each can be fetched by the lane that will want it. Neighbours are merged again later.
    words: list[Value] = []
    for step in steps:
        load = LaneLoad(space, tuple(each + step for each in offsets), 4 * count, same_in_all(step))
        words += thread.look(load, base)
    return words


def _store(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    sources, name = _elements(thread, form, instruction.operands[1])
    values = [thread.read(source, name) for source in sources]
    address, offset = thread.address(instruction.operands[0], form.space)
    item = values[0].type
    order = _order(form)
    if order is None:
        thread.effect(Store(form.space, item, len(values), offset), address, *values)
        return
    if "b128" in form:
        op = Atomic("store", form.space, "b128", offset, order, has_result=False)
        thread.effect(op, address, *read_wide(thread, instruction.operands[1]))
        return
    for index, value in enumerate(values):
        place = offset + index * item.bits // 8
        thread.effect(Atomic("store", form.space, str(item), place, order, has_result=False), address, value)


def _atomic(thread: Thread, instruction: Instruction) -> None:
    """Each element of a vector is an atomic of its own."""
    form = instruction.form
    (name,) = form.types
    operator = chosen(form, _ATOMICS)
    if operator not in _OPERATORS_OF.get(name, _ATOMICS):
        raise Untranslatable(f"PTX has no `.{operator}` of {name}")
    has_result = form.opcode == "atom"
    target, *sources = instruction.operands[1:] if has_result else instruction.operands
    count = 2 if operator == "cas" else 1
    if len(sources) < count:
        raise wrong_count(instruction.operands)
    address, offset = thread.address(target, form.space)
    order = _order(form) or "relaxed"
    if name == "b128":
        halves: list[Value] = []
        for source in sources[:count]:
            halves += read_wide(thread, source)
        old = thread.effect(Atomic(operator, form.space, name, offset, order, has_result), address, *halves)
        write_wide(thread, instruction.operands[0] if has_result else Sink(), old)
        return
    olds: list[Value] = []
    for index in range(form.vector):
        values = [thread.read(items(source, form.vector)[index], name) for source in sources[:count]]
        place = offset + index * TYPE_BITS[name] // 8
        op = Atomic(operator, form.space, unsigned_if_untyped(name), place, order, has_result)
        olds += thread.effect(op, address, *values)
    if has_result and not isinstance(instruction.operands[0], Sink):
        for result, value in zip(items(instruction.operands[0], form.vector), olds, strict=True):
            thread.write(result, value)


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
    """AMD reaches memory in one way only, so a fence between proxies need order no more than the block."""
    is_of_proxies = "proxy" in instruction.form
    thread.effect(Fence("cta" if is_of_proxies else _SCOPES[chosen(instruction.form, _SCOPES)]))


def _trap(thread: Thread, instruction: Instruction) -> None:
    thread.effect(Trap())


def _ignore(thread: Thread, instruction: Instruction) -> None:
    """It changes only how long things take."""


_WRITABLE = "global shared(::cta|::cluster)?"  # a block is a cluster of its own
_HINTS = r"weak nc ca cg cs lu cv wb wt L1::\w+ L2::\w+"
_ORDERING = " ".join([*_ORDERS, *_SCOPES])
_ITEM = rf"{INTEGER}|b128|b?f(16|16x2)|f32|f64"
_ACCESS = f"{_WRITABLE} local {_HINTS} {_ORDERING} v[248]"
_ATOMIC = f"{_WRITABLE} {_ORDERING} {_HINTS} noftz v[248] {' '.join(_ATOMICS)}"
_TIMING = "prefetch prefetchu applypriority discard nanosleep pmevent griddepcontrol setmaxnreg"
TRANSLATORS = {
    **dict.fromkeys(["ld", "ldu"], Translator(_load, [2, 3], _ITEM, f"{_ACCESS} const param(::entry)?")),
    **dict.fromkeys(["atom", "red"], Translator(_atomic, range(2, 6), _ITEM, _ATOMIC)),
    **dict.fromkeys(
        ["membar", "fence"], Translator(_fence, [0], "", f"sc proxy alias async mbarrier_init {_WRITABLE} {_ORDERING}")
    ),
    **dict.fromkeys(["trap", "brkpt"], Translator(_trap, [0], "")),
    **dict.fromkeys(_TIMING.split(), Translator(_ignore, range(3), ".*", ".*")),
    "st": Translator(_store, [2, 3], _ITEM, _ACCESS),
    "cp": Translator(_copy, range(6), "", f"async commit_group wait_group wait_all {_WRITABLE} {_HINTS}"),
}
