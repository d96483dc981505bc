"""Instructions that look at other lanes."""

from splicer.ir.addresses import lane_address, shuffled_address
from splicer.ir.graph import Value
from splicer.ir.lane_tables import LANES, LaneNumbers, is_short
from splicer.ir.ops import LaneOp, Type
from splicer.ir.ops.lanes import Ballot, Matching, ReadLane, Reduce, ShuffleSource, Transpose
from splicer.ir.ops.memory import FromGeneric, LaneLoad, Load, Store
from splicer.ptx import Form, Instruction, Operand, is_signed
from splicer.translate.common import Translator, chosen, computing, items
from splicer.translate.products import DENSE
from splicer.translate.thread import Thread

_MODES = ("up", "down", "bfly", "idx")
_VOTES = ("all", "any", "uni", "ballot")
_REDUCTIONS = ("add", "and", "or", "xor", "min", "max")
_MATRIX_COUNTS = {"x1": 1, "x2": 2, "x4": 4}
_ROW_BYTES = 16
_WORD_OF_ROW = tuple(4 * (lane & 3) for lane in LANES)
_HALF_OF_ROW = tuple(2 * (lane >> 2) for lane in LANES)


def _across(thread: Thread, op: LaneOp, *arguments: Value) -> Value:
    return thread.node(op, arguments).results[0]


def _shuffle(thread: Thread, instruction: Instruction) -> None:
    word, b, c, *_ = thread.sources(instruction)
    mode = chosen(instruction.form, _MODES)
    source = thread.apply(ShuffleSource(mode, is_test=False), thread.lane(), b, c)
    is_in_range = thread.apply(ShuffleSource(mode, is_test=True), thread.lane(), b, c)
    if source.known.table and is_short(source.known.table):
        result = thread.shuffle(word, source.known.table)
    else:
        result = _across(thread, ReadLane(), word, source)
    for target, value in zip(items(instruction.operands[0], 1, 2), (result, is_in_range), strict=False):
        thread.write(target, value)


def _ballot(thread: Thread, vote: Value, members: Value) -> Value:
    if thread.guard:
        vote = thread.binary("and", vote, thread.guard)
    return thread.binary("and", _across(thread, Ballot(), vote), members)


def _vote(thread: Thread, form: Form, sources: list[Value]) -> Value:
    vote, *mask = sources
    members = mask[0] if mask else thread.constant(-1)
    ayes = _ballot(thread, vote, members)
    noes = _ballot(thread, thread.invert(vote), members)
    match chosen(form, _VOTES):
        case "any":
            return thread.resize(ayes, Type.BOOL)
        case "all":
            return thread.is_zero(noes)
        case "uni":
            return thread.binary("or", thread.is_zero(ayes), thread.is_zero(noes))
    return ayes


def _active(thread: Thread, members: Value) -> Value:
    return _ballot(thread, thread.constant(1, Type.BOOL), members)


def _active_mask(thread: Thread, form: Form, sources: list[Value]) -> Value:
    return _active(thread, thread.constant(-1))


def _elect(thread: Thread, instruction: Instruction) -> None:
    """The lowest member, as on an H100."""
    (members,) = thread.sources(instruction)
    if (members.constant or 0) & 1 and thread.block.is_convergent and not thread.guard:
        leader = thread.constant(0)
    else:
        backwards = thread.library("reverse_bits", [], [_active(thread, members)], Type.U32)
        leader = thread.library("leading_zeros", ["u32"], [backwards], Type.U32)
    number, is_leader = items(instruction.operands[0], 2)
    thread.write(number, leader)
    thread.write(is_leader, thread.compare("eq", thread.lane(), leader))


def _reduce(thread: Thread, form: Form, sources: list[Value]) -> Value:
    word, members = sources
    return _across(thread, Reduce(chosen(form, _REDUCTIONS), is_signed(form.types[0])), word, _active(thread, members))


def _match(thread: Thread, instruction: Instruction) -> None:
    value, mask = thread.sources(instruction)
    members = _active(thread, mask)
    same = members
    for word in thread.words(value):
        same = _across(thread, Matching(), word, same)
    results = [same]
    if chosen(instruction.form, ["any", "all"]) == "all":
        all_agree = thread.compare("eq", same, members)
        results = [thread.select(all_agree, same, thread.constant(0)), all_agree]
    for target, result in zip(items(instruction.operands[0], 1, len(results)), results, strict=False):
        thread.write(target, result)


def _move_matrix(thread: Thread, form: Form, sources: list[Value]) -> Value:
    return _across(thread, Transpose(), *sources)


def _rows(
    thread: Thread, form: Form, operand: Operand, givers: LaneNumbers, columns: LaneNumbers
) -> tuple[Value, LaneNumbers]:
    """Where each lane finds its part of a matrix: so many bytes into the row whose address another lane gave."""
    base, offsets = thread.place(operand, form.space)
    if form.space == "generic":
        base = thread.apply(FromGeneric("shared"), base)
    return shuffled_address(thread.sums, base, givers), tuple(offsets[givers[lane]] + columns[lane] for lane in LANES)


def _own_word(thread: Thread, form: Form, operand: Operand, matrix: int) -> tuple[Value, LaneNumbers]:
    """Lane (g, t) has word t of row g."""
    givers = tuple(8 * matrix + (lane >> 2) for lane in LANES)
    return _rows(thread, form, operand, givers, _WORD_OF_ROW)


def _transposed_word(thread: Thread, form: Form, operand: Operand, matrix: int) -> Value:
    """Lane (g, t) loads half g of rows 2t and 2t + 1, which crosses no lanes."""
    halves: list[Value] = []
    for row in (0, 1):
        givers = tuple(8 * matrix + 2 * (lane & 3) + row for lane in LANES)
        base, offsets = _rows(thread, form, operand, givers, _HALF_OF_ROW)
        halves += thread.look(LaneLoad("shared", offsets, _ROW_BYTES, _HALF_OF_ROW, Type.U16), base)
    return thread.join(*halves)


def _load_matrices(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    destination, source = instruction.operands
    targets = items(destination, _MATRIX_COUNTS[chosen(form, _MATRIX_COUNTS)])
    words = [_load_matrix(thread, form, source, matrix) for matrix in range(len(targets))]
    for target, word in zip(targets, words, strict=True):
        thread.write(target, word)


def _load_matrix(thread: Thread, form: Form, source: Operand, matrix: int) -> Value:
    if "trans" in form and not thread.guard:
        return _transposed_word(thread, form, source, matrix)
    base, offsets = _own_word(thread, form, source, matrix)
    if not thread.guard:
        return thread.look(LaneLoad("shared", offsets, _ROW_BYTES, _WORD_OF_ROW), base)[0]
    address, offset = lane_address(thread, base, offsets)
    (word,) = thread.look(Load("shared", Type.U32, 1, offset), address)
    return _across(thread, Transpose(), word) if "trans" in form else word


def _store_matrices(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    target, source = instruction.operands
    for matrix, item in enumerate(items(source, _MATRIX_COUNTS[chosen(form, _MATRIX_COUNTS)])):
        address, offset = lane_address(thread, *_own_word(thread, form, target, matrix))
        word = thread.read(item, "b32")
        if "trans" in form:
            word = _across(thread, Transpose(), word)
        thread.effect(Store("shared", Type.U32, 1, offset), address, word)


_ROWS = "sync aligned trans m8n8 x[124] shared(::cta)?"
TRANSLATORS = {
    "shfl": Translator(_shuffle, [4, 5], "b32", " ".join(["sync", *_MODES])),
    "vote": computing(_vote, [2, 3], "pred|b32", " ".join(["sync", *_VOTES])),
    "activemask": computing(_active_mask, [1], "b32"),
    "elect": Translator(_elect, [2], "", "sync"),
    "redux": computing(_reduce, [3], "[bus]32", " ".join(["sync", *_REDUCTIONS])),
    "match": Translator(_match, [3], "b32|b64", "sync any all"),
    "movmatrix": computing(_move_matrix, [2], "b16", "sync aligned trans m8n8"),
    "ldmatrix": Translator(_load_matrices, [2], "b16", _ROWS),
    "stmatrix": Translator(_store_matrices, [2], "b16", _ROWS),
    "mma": DENSE,
}
