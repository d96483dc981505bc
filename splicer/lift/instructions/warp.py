"""Instructions that look at other lanes, but for mma."""

from collections.abc import Callable

from splicer.lift.graph import Kind, Table, Value
from splicer.lift.instructions.common import allow, integer_type
from splicer.lift.lane_tables import LANES, bit_weights
from splicer.lift.sums import lane_address
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import Instruction, Operand, elements

_MODES = ("up", "down", "bfly", "idx")
_REDUCTIONS = {
    "add": "a + b",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
    "min": "T(a) < T(b) ? a : b",
    "max": "T(a) > T(b) ? a : b",
}


def _across(thread: Thread, text: str, *arguments: Value) -> Value:
    return thread.node(Kind.WARP, text, arguments, ["u32"]).results[0]


def _table(function: Callable[[int], int]) -> Table:
    return tuple(map(function, LANES))


def _source(mode: str, lane: int, b: int, c: int) -> tuple[int, bool]:
    """As `shuffle_source` in warp.h."""
    step, segment = b & 31, c >> 8 & 31
    first = lane & segment
    limit = first | c & 31 & ~segment
    source = {"up": lane - step, "down": lane + step, "bfly": lane ^ step, "idx": first | step & ~segment}[mode]
    is_in_range = source >= limit if mode == "up" else source <= limit
    return source if is_in_range else lane, is_in_range


def _shuffle(thread: Thread, instruction: Instruction) -> None:
    form, (word, b, c, *_) = instruction.form, thread.sources(instruction)
    allow(form, "sync " + " ".join(_MODES))
    mode, arguments = str(form.pick(*_MODES)), [thread.lane(), b, c]
    text = f"shuffle_source<{mode.upper()}>({{0}}, {{1}}, {{2}})"
    source = thread.pure(f"{text}.w0", arguments, "u32", fold=lambda *numbers: _source(mode, *numbers)[0])
    is_in_range = thread.pure(f"{text}.w1", arguments, "bool", fold=lambda *numbers: _source(mode, *numbers)[1])
    if source.table and bit_weights(source.table) is not None:
        result = thread.shuffle(word, source.table)
    else:
        result = _across(thread, "L::read({0}, {1})", word, source)
    for target, value in zip(elements(instruction.operands[0]), (result, is_in_range), strict=False):
        thread.write(target, value)


def _ballot(thread: Thread, vote: Value, members: Value) -> Value:
    vote = thread.binary("&", vote, thread.guard) if thread.guard else vote
    return thread.binary("&", _across(thread, "L::ballot({0})", vote), members)


def _vote(thread: Thread, instruction: Instruction) -> None:
    form, (vote, *mask) = instruction.form, thread.sources(instruction)
    allow(form, "sync all any uni ballot")
    members = mask[0] if mask else thread.constant(-1)
    ayes, noes = _ballot(thread, vote, members), _ballot(thread, thread.invert(vote), members)
    text = {"any": "{0} != 0", "all": "{1} == 0", "uni": "{0} == 0 || {1} == 0"}.get(
        str(form.pick("any", "all", "uni"))
    )
    thread.write(instruction.operands[0], thread.pure(text, [ayes, noes], "bool") if text else ayes)


def _active(thread: Thread, members: Value) -> Value:
    return _ballot(thread, thread.constant(1, "bool"), members)


def _active_mask(thread: Thread, instruction: Instruction) -> None:
    thread.write(instruction.operands[0], _active(thread, thread.constant(-1)))


def _reduce(thread: Thread, instruction: Instruction) -> None:
    form, (word, members) = instruction.form, thread.sources(instruction)
    allow(form, "sync " + " ".join(_REDUCTIONS))
    combine = _REDUCTIONS[str(form.pick(*_REDUCTIONS))].replace("T", integer_type(form.types[0]))
    text = f"reduce<L>({{0}}, {{1}}, [](u32 a, u32 b) {{{{ return {combine}; }}}})"
    thread.write(instruction.operands[0], _across(thread, text, word, _active(thread, members)))


def _match(thread: Thread, instruction: Instruction) -> None:
    form, (value, mask) = instruction.form, thread.sources(instruction)
    allow(form, "sync any all")
    same = members = _active(thread, mask)
    for word in thread.words(value):
        same = _across(thread, "matching<L>({0}, {1})", word, same)
    all_agree = thread.pure("{0} == {1}", [same, members], "bool")
    results = [same] if "any" in form else [thread.select(all_agree, same, thread.constant(0)), all_agree]
    for target, result in zip(elements(instruction.operands[0]), results, strict=False):
        thread.write(target, result)


def _transposed(thread: Thread, word: Value) -> Value:
    return thread.node(Kind.TRANSPOSE, "", [word], ["u32"]).results[0]


def _move_matrix(thread: Thread, instruction: Instruction) -> None:
    allow(instruction.form, "sync aligned trans m8n8")
    thread.write(instruction.operands[0], _transposed(thread, *thread.sources(instruction)))


def _rows(thread: Thread, instruction: Instruction, operand: Operand, matrix: int) -> tuple[Value, Table]:
    """Where lane (g, t) finds its word of a matrix: in the row whose address lane 8 * matrix + g gave."""
    form = instruction.form
    allow(form, r"sync aligned trans m8n8 x[124] shared(::cta)?")
    if form.types != ("b16",):
        raise Unsupported("its elements are not b16")
    base, offsets = thread.place(operand, form.space)
    if form.space == "generic":
        base = thread.pure("from_generic<SHARED>({0})", [base], "u32")
    givers = _table(lambda lane: 8 * matrix + (lane >> 2))
    return thread.shuffle(base, givers), _table(lambda lane: offsets[givers[lane]] + 4 * (lane & 3))


def _load_matrices(thread: Thread, instruction: Instruction) -> None:
    destination, source = instruction.operands
    words: list[Value] = []
    for matrix in range(len(elements(destination))):
        base, offsets = _rows(thread, instruction, source, matrix)
        if thread.guard:
            address, offset = lane_address(thread, base, offsets)
            words += thread.look(f"load<SHARED, u32>({{0}}, {offset})", [address], ["u32"], "shared")
        else:
            words.append(thread.load_word("shared", base, offsets, 4))
    for target, word in zip(elements(destination), words, strict=True):
        thread.write(target, _transposed(thread, word) if "trans" in instruction.form else word)


def _store_matrices(thread: Thread, instruction: Instruction) -> None:
    target, source = instruction.operands
    for matrix, item in enumerate(elements(source)):
        address, offset = lane_address(thread, *_rows(thread, instruction, target, matrix))
        word = thread.read(item, "b32")
        word = _transposed(thread, word) if "trans" in instruction.form else word
        thread.effect(f"store<SHARED, u32>({{0}}, {offset}, {{1}})", [address, word], spaces=["shared"])


TRANSLATORS = {
    "shfl": _shuffle,
    "vote": _vote,
    "activemask": _active_mask,
    "redux": _reduce,
    "match": _match,
    "movmatrix": _move_matrix,
    "ldmatrix": _load_matrices,
    "stmatrix": _store_matrices,
}
