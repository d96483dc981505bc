"""Loads, stores, atomics, asynchronous copies, fences and barriers."""

from splicer.lift.graph import Value
from splicer.lift.instructions.common import allow, integer_type
from splicer.lift.sums import lane_address
from splicer.lift.thread import SPACES, Thread, Unsupported
from splicer.ptx import TYPE_BITS, Form, Instruction, Operand, Register, elements, is_float

_SPACE = r"global shared(::cta)? local const param(::entry)?"
_HINTS = r"weak nc ca cg cs lu cv wb wt L1::\w+ L2::\w+"
_SCOPES = {"cta": "workgroup", "gl": "agent", "gpu": "agent", "cluster": "agent", "sys": ""}
_ORDERS = {
    "volatile": "RELAXED",
    "relaxed": "RELAXED",
    "acquire": "ACQUIRE",
    "release": "RELEASE",
    "acq_rel": "ACQ_REL",
}
_ORDERING = " ".join([*_ORDERS, *_SCOPES])
_FETCHES = ("add", "and", "or", "xor", "min", "max")
# Atomics that go round a compare-and-swap, as the new value from the `old` and the operand.
_CHANGES = {"inc": "old >= {1} ? 0 : old + 1", "dec": "old == 0 || old > {1} ? {1} : old - 1"}


def _address(thread: Thread, operand: Operand, space: str) -> tuple[Value, int]:
    return lane_address(thread, *thread.place(operand, space))


def _order(form: Form) -> str | None:
    order = form.pick(*_ORDERS)
    return order and f"__ATOMIC_{_ORDERS[order]}"


def _load(thread: Thread, instruction: Instruction) -> None:
    form, (destination, source, *_) = instruction.form, instruction.operands
    allow(form, f"{_SPACE} {_HINTS} {_ORDERING} v[248]")
    targets, item = elements(destination), thread.type_of(form.types[0])
    size, space = TYPE_BITS[form.types[0]] // 8, form.space
    base, offsets = thread.place(source, space)
    address, offset = lane_address(thread, base, offsets)
    where = f"{SPACES[space]}, {item}"
    places = [offset + size * index for index in range(len(targets))]
    if order := _order(form):
        texts = [f"load_ordered<{where}, {order}>({{0}}, {place})" for place in places]
        values = [thread.effect(text, [address], [item])[0] for text in texts]
    elif space == "param" and address in thread.addresses.values():  # with no index, it is safe to do anywhere
        values = [thread.pure(f"load<{where}>({{0}}, {place})", [address], item) for place in places]
    elif size == 4 and not thread.guard and space not in ("local", "generic"):
        # Word by word, so that each can be fetched by the lane that will want it. Neighbours are merged again later.
        aligns = [step & -step or 4 * len(targets) for step in range(0, 4 * len(targets), 4)]
        tables = [tuple(each + place - offset for each in offsets) for place in places]
        values = [thread.load_word(space, base, *both) for both in zip(tables, aligns, strict=True)]
    else:
        count = f", {len(targets)}" if len(targets) > 1 else ""
        values = list(thread.look(f"load<{where}{count}>({{0}}, {offset})", [address], [item] * len(targets), space))
    for target, value in zip(targets, values, strict=True):
        thread.write(target, value, form.types[0])


def _store(thread: Thread, instruction: Instruction) -> None:
    form, (target, source, *_) = instruction.form, instruction.operands
    allow(form, f"global shared(::cta)? local {_HINTS} {_ORDERING} v[248]")
    values = [thread.read(item, form.types[0]) for item in elements(source)]
    address, offset = _address(thread, target, form.space)
    where = f"{SPACES[form.space]}, {values[0].type}"
    if order := _order(form):
        for index, value in enumerate(values):
            place = offset + index * value.bits // 8
            thread.effect(f"store_ordered<{where}, {order}>({{0}}, {place}, {{1}})", [address, value])
    else:
        items = "".join(f", {{{index + 1}}}" for index in range(len(values)))
        thread.effect(f"store<{where}>({{0}}, {offset}{items})", [address, *values], spaces=[form.space])


def _atomic(thread: Thread, instruction: Instruction) -> None:
    form, operands = instruction.form, instruction.operands
    allow(form, f"global shared(::cta)? {_ORDERING} {_HINTS} noftz exch cas {' '.join([*_FETCHES, *_CHANGES])}")
    (name,), order = form.types, _order(form) or "__ATOMIC_RELAXED"
    target, *sources = operands[1:] if form.opcode == "atom" else operands
    values = [thread.read(source, name) for source in sources[: 2 if "cas" in form else 1]]
    address, offset = _address(thread, target, form.space)
    item = values[0].type if is_float(name) else integer_type(name)
    place = f"pointer<{SPACES[form.space]}, {item}>({{0}}, {offset})"
    change = _float_change(form) if is_float(name) else _CHANGES.get(str(form.pick(*_CHANGES)))
    if change:
        text = f"update<{order}>({place}, [=]({item} old) -> {item} {{{{ return {change}; }}}})"
    elif "cas" in form:
        text = f"compare_and_swap<{order}>({place}, {item}({{1}}), {item}({{2}}))"
    else:
        function = "exchange_n" if "exch" in form else f"fetch_{form.pick(*_FETCHES)}"
        text = f"__atomic_{function}({place}, {item}({{1}}), {order})"
    results = thread.effect(text, [address, *values], [values[0].type] if form.opcode == "atom" else [])
    for result in results:
        thread.write(operands[0], result)


def _float_change(form: Form) -> str:
    (name,) = form.types
    if "add" not in form or name == "bf16x2":
        raise Unsupported("only float atomics that add f16, f16x2, bf16, f32 or f64 are translated")
    if name == "f32" and form.space != "shared":  # the ISA has these flush in global memory
        return "flushed<f32>(add<f32>(flushed<f32>(old), flushed<f32>({1})))"
    return f"add<{name}>(old, {{1}})"


def _copy(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    allow(form, f"async commit_group wait_group wait_all global shared(::cta)? {_HINTS}")
    if not form.spaces:  # a copy is done by the time it is waited for
        return
    target, source, size, *rest = instruction.operands
    count = thread.read(size, "u32")
    rest = rest[:-1] if "L2::cache_hint" in form else rest
    if rest and isinstance(rest[0], Register) and rest[0].type == "pred":
        wanted = thread.select(thread.read(rest[0], "pred"), thread.constant(0), count)
    else:
        wanted = thread.read(rest[0], "u32") if rest else count
    (to, to_offset), (start, offset) = _address(thread, target, "shared"), _address(thread, source, "global")
    text = f"copy_to_shared<{count.constant}>({{0}} + {to_offset}, {{1}} + {offset}, {{2}})"
    thread.effect(text, [to, start, wanted], spaces=["shared"])


def _fence(thread: Thread, instruction: Instruction) -> None:
    allow(instruction.form, f"sc {_ORDERING}")
    thread.effect(f'__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "{_SCOPES[str(instruction.form.pick(*_SCOPES))]}")')


def _barrier(thread: Thread, instruction: Instruction) -> None:
    form, operands = instruction.form, instruction.operands
    allow(form, "sync aligned cta warp red popc and or")
    if "warp" in form:
        thread.effect("wave_barrier()")
    elif len(operands) != (3 if "red" in form else 1):
        raise Unsupported("it waits for only part of the block, which AMD's barrier cannot")
    elif "red" not in form:
        thread.effect("block_barrier()")
    else:
        vote = thread.read(operands[2], "pred")
        (count,) = thread.effect("block_count({0})", [thread.invert(vote) if "and" in form else vote], ["u32"])
        result = count if "popc" in form else thread.resize(count, 1)
        thread.write(operands[0], thread.invert(result) if "and" in form else result)


def _trap(thread: Thread, instruction: Instruction) -> None:
    thread.effect("__builtin_trap()")


def _hint(thread: Thread, instruction: Instruction) -> None:
    """It changes only how long things take."""


TRANSLATORS = {
    **dict.fromkeys(["ld", "ldu"], _load),
    **dict.fromkeys(["atom", "red"], _atomic),
    **dict.fromkeys(["membar", "fence"], _fence),
    **dict.fromkeys(["bar", "barrier"], _barrier),
    **dict.fromkeys(["prefetch", "prefetchu", "applypriority", "nanosleep", "pmevent"], _hint),
    "st": _store,
    "cp": _copy,
    "trap": _trap,
}
