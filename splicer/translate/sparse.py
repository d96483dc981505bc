"""`mma.sp`, as two dense mma on an A that has its zeros back.

Of every four units of a row of A, two are kept, and four bits of metadata say where they belong. A unit is a half for
16-bit and 32-bit elements, and otherwise a byte. A's registers hold the kept ones like a dense A of half the depth.
"""

from collections.abc import Sequence
from dataclasses import replace

from splicer.ir.graph import Value
from splicer.ir.lane_tables import LANES
from splicer.ir.ops import Type
from splicer.ptx import TYPE_BITS, Immediate, Instruction
from splicer.ptx.isa import form_of
from splicer.ptx.matrices import sparse_product
from splicer.translate.common import Translator, items
from splicer.translate.products import multiply
from splicer.translate.thread import Thread, Untranslatable


def _sparse(thread: Thread, instruction: Instruction) -> None:
    form = sparse_product(instruction.form)
    if form is None:
        raise Untranslatable("PTX has no `mma.sp` of that shape and those types")
    d, a, b, c, metadata, selector = instruction.operands
    if not isinstance(selector, Immediate) or selector.value not in range(form.selectors):
        raise Untranslatable(f"its selector must be a number below {form.selectors}")
    kept = [thread.read(item, "b32") for item in items(a, form.a_words)]
    right = [thread.read(item, "b32") for item in items(b, form.b_words)]
    addend = [thread.read(item, "f32" if form.c == "f32" else "b32") for item in items(c, form.c_words)]
    expand = _expand_halves if TYPE_BITS[form.a] >= 16 else _expand_bytes
    places = thread.read(metadata, "b32")
    left: list[Value] = []
    for upper in range(0, len(kept), 2):
        for part in range(2):
            left += [expand(thread, kept, word, part, places, selector.value) for word in (upper, upper + 1)]

    # A saturating sum is clamped once, and the products alone cannot overflow.
    saturates = "satfinite" in instruction.form
    sums: Sequence[Value] = [thread.constant(0)] * len(addend) if saturates else addend
    half = replace(form, family="mma", k=form.k // 2)
    for step in range(2):
        factors = left[step * half.a_words :][: half.a_words], right[step * half.b_words :][: half.b_words]
        sums = multiply(thread, half, form_of("mma"), *factors, sums)
    if saturates:
        sums = [thread.library("saturating_add", [], pair, Type.U32) for pair in zip(sums, addend, strict=True)]
    for target, value in zip(items(d, form.d_words), sums, strict=True):
        thread.write(target, value)


def _owners_word(thread: Thread, word: Value, part: int) -> Value:
    """The kept units of two lanes fill a dense word in all four lanes of a row. `part` says which two."""
    return thread.shuffle(word, tuple(lane & ~3 | 2 * part | lane >> 1 & 1 for lane in LANES))


def _metadata_from(thread: Thread, places: Value, t: int, shifts: tuple[int, ...]) -> Value:
    """What lane t of each row holds, from the bit at which each lane's own group starts."""
    given = thread.shuffle(places, tuple(lane & ~3 | t for lane in LANES))
    return thread.library("shift_right", ["u32"], [given, thread.of_table(shifts)], Type.U32)


def _expand_halves(thread: Thread, kept: list[Value], word: int, part: int, places: Value, selector: int) -> Value:
    """A group is two dense words. One lane's metadata has four groups of row g, and then four of row g + 8."""
    shifts = tuple(16 * (word % 2) + 8 * part + 2 * (lane & 2) for lane in LANES)
    group = _metadata_from(thread, places, selector * len(kept) // 2 + word // 2, shifts)
    first_place = thread.of_table(tuple(2 * (lane & 1) for lane in LANES))
    return thread.library("spread_halves", [], [_owners_word(thread, kept[word], part), group, first_place], Type.U32)


def _expand_bytes(thread: Thread, kept: list[Value], word: int, part: int, places: Value, selector: int) -> Value:
    """A group is one dense word. One lane's metadata has eight groups of one row."""
    shifts = tuple(16 * part + 4 * (lane & 3) for lane in LANES)
    group = _metadata_from(thread, places, selector * len(kept) + word, shifts)
    first_byte = thread.of_table(tuple(2 * (lane & 1) for lane in LANES))
    return thread.library("spread_bytes", [], [_owners_word(thread, kept[word], part), group, first_byte], Type.U32)


SPARSE = Translator(_sparse, [6], ".*", r"sp(::ordered_metadata)? sync aligned row col satfinite m\d+n\d+k\d+")
