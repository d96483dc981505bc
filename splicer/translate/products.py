"""Dense `mma`. Each form becomes products that a WMMA serves, or else one that is done by fused multiply-adds."""

from collections.abc import Sequence
from dataclasses import replace

from splicer.ir.graph import Value
from splicer.ir.ops.floats import Convert
from splicer.ir.ops.matrices import FusedProduct, WarpProduct
from splicer.numerics.wmma_kinds import takes_wmma
from splicer.ptx import Form, Instruction
from splicer.ptx.dense_forms import dense_product, factor_layouts, register_count, register_type
from splicer.ptx.matrices import MatrixForm
from splicer.translate.common import Translator, chosen, items
from splicer.translate.thread import Thread, Untranslatable

HeldMatrix = Sequence[Value]

_TF32_BITS = 0xFFFFE000  # NVIDIA's hardware ignores the rest
_LOWEST_OF_NIBBLES = 0x11111111


def multiply(
    thread: Thread, form: MatrixForm, modifiers: Form, a: HeldMatrix, b: HeldMatrix, c: HeldMatrix
) -> HeldMatrix:
    """The registers of D. `modifiers` says how the product saturates, rounds or counts bits."""
    if form.a == "b1":
        return _count_bits(thread, form, chosen(modifiers, ["and", "xor"]), a, b, c)
    if not takes_wmma(form):
        op = FusedProduct(form, modifiers.rounding or "rn", factor_layouts(modifiers))
        elements = [*_elements(thread, a, form.a), *_elements(thread, b, form.b), *_elements(thread, c, form.c)]
        return _registers(thread, thread.node(op, elements).results, form.d)
    if form.c != form.d:
        in_f32 = replace(form, c="f32", d="f32")
        return _registers(thread, multiply(thread, in_f32, modifiers, a, b, _elements(thread, c, form.c)), form.d)
    return thread.node(WarpProduct(form, saturates="satfinite" in modifiers), [*a, *b, *c]).results


def _elements(thread: Thread, registers: HeldMatrix, element: str) -> list[Value]:
    """Each as an f32, unless it is an f64."""
    if element == "tf32":
        return [thread.binary("and", word, thread.constant(_TF32_BITS)) for word in registers]
    if element != "f16":
        return list(registers)
    widened = []
    for word in registers:
        widened += [thread.apply(Convert("f16", "f32"), half) for half in thread.halves(word)]
    return widened


def _registers(thread: Thread, elements: HeldMatrix, element: str) -> HeldMatrix:
    if element != "f16":
        return elements
    halves = [thread.apply(Convert("f32", "f16"), value) for value in elements]
    return [thread.join(low, high) for low, high in zip(halves[::2], halves[1::2], strict=True)]


def _count_bits(
    thread: Thread, form: MatrixForm, operator: str, a: HeldMatrix, b: HeldMatrix, c: HeldMatrix
) -> HeldMatrix:
    """Four products of nibbles, each over every fourth bit.

    For `xor` the nibbles are 4 or -4, which differ only in their top bit. A product is 16 where the bits differ and -16
    where they agree, so with 16 k added the sum is 32 times the count.
    """
    is_xor = operator == "xor"
    op = WarpProduct(replace(form, k=form.k // 4, a="s4", b="s4"))
    factors = [*a, *(map(thread.invert, b) if is_xor else b)]
    sums = [thread.constant(16 * form.k)] * len(c) if is_xor else c
    for bit in range(4):
        nibbles = [_nibbles(thread, word, bit, as_signs=is_xor) for word in factors]
        sums = thread.node(op, [*nibbles, *sums]).results
    if not is_xor:
        return sums
    return [thread.binary("add", start, thread.shift_right(total, 5)) for start, total in zip(c, sums, strict=True)]


def _nibbles(thread: Thread, word: Value, bit: int, *, as_signs: bool) -> Value:
    """That bit of each nibble: as 0 or 1, or with `as_signs` as 4 or -4."""
    if not as_signs:
        return thread.binary("and", thread.shift_right(word, bit), thread.constant(_LOWEST_OF_NIBBLES))
    signs = thread.binary("and", thread.shift_left(word, 3 - bit), thread.constant(8 * _LOWEST_OF_NIBBLES))
    return thread.binary("or", signs, thread.constant(4 * _LOWEST_OF_NIBBLES))


def _product(thread: Thread, instruction: Instruction) -> None:
    form = dense_product(instruction.form)
    if form is None:
        raise Untranslatable("PTX has no `mma` of this shape with these types and modifiers")
    d, *given = instruction.operands
    matrices = []
    for matrix, operand in zip("abc", given, strict=True):
        registers = items(operand, register_count(form, matrix))
        matrices.append([thread.read(register, register_type(form, matrix)) for register in registers])
    targets = items(d, register_count(form, "d"))
    for target, result in zip(targets, multiply(thread, form, instruction.form, *matrices), strict=True):
        thread.write(target, result)


DENSE = Translator(
    _product, [4], ".*", r"sync aligned row col satfinite and xor popc r[nzmp] kind::f8f6f4 m\d+n\d+k\d+"
)
