"""`mma.sp`, as dense products. The routines are in splicer/run/cpu/runtime/sparse.c."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from splicer.ptx import TYPE_BITS, Form, Immediate, Instruction, Special
from splicer.ptx.isa import form_of
from splicer.ptx.matrices import MatrixForm, sparse_product
from splicer.run.cpu.builder import BadOperands, Builder, Emit, Unsupported
from splicer.run.cpu.forms.matrix import destinations, emit_product, sources
from splicer.run.cpu.forms.registry import PerLane, handles, must_be, operands_of
from splicer.run.cpu.routines import Routine

_EXPAND = Routine("sparse", "expand_sparse")
_SELECT_FOR_ROW = Routine("sparse", "select_for_row")
_PLAIN = form_of("mma")
_COMMON = "sp sp::ordered_metadata sync aligned row col m16n8k8 m16n8k16 m16n8k32 m16n8k64 m16n8k128"

# From a new word, the word so far, the lane, and the g of the lanes that take the new one.
_TAKE_ROW = PerLane([("b32", "c / 4 == d ? a : b")], ["b32"] * 4, ["c / 4 == d ? ua : ub"])
_ADD_SATURATING = PerLane([("s32", "MAX(MIN((s64)a + b, 0x7fffffff), -0x80000000ll)")], ["s32", "s32"])


@dataclass(frozen=True)
class _Operands:
    """`half` is the dense mma of half the depth, and `sparsity` the Sparsity of sparse.c."""

    half: MatrixForm
    sparsity: Sequence[int]
    a: Sequence[int]
    b: Sequence[int]
    c: Sequence[int]


@handles("mma", f"{_COMMON} e4m3 e5m2 f16 bf16 tf32 f32")
@handles("mma", f"{_COMMON} s8 u8 s4 u4 s32 satfinite")
def _sparse(form: Form, numerics: str) -> Emit:
    product = sparse_product(form)
    if product is None:
        raise Unsupported
    half = replace(product, family="mma", k=product.k // 2)
    unit_bits = 16 if TYPE_BITS[product.a] >= 16 else 8

    def emit(builder: Builder, instruction: Instruction) -> None:
        d, a, b, c, metadata, last = operands_of(instruction, 6)
        selector = must_be(last, Immediate).value
        if selector not in range(product.selectors):
            raise BadOperands(f"its selector is {selector}, and must be below {product.selectors}")
        operands = _Operands(
            half,
            [unit_bits, product.a_words, selector, *builder.source(metadata, "b32")],
            sources(builder, a, product.a_words),
            sources(builder, b, product.b_words),
            sources(builder, c, product.c_words, "f32" if product.c == "f32" else "b32"),
        )
        if "satfinite" in form:
            results = _saturated(builder, operands)
        elif numerics == "hopper" and product.d != "s32":
            results = _row_by_row(builder, operands)
        else:
            results = _expanded(builder, operands)
        builder.copy(destinations(builder, d, product.d_words), results)

    return emit


def _expanded(builder: Builder, operands: _Operands) -> Sequence[int]:
    """Two dense mma, each over half of k."""
    half = operands.half
    dense = builder.temporary(2 * half.a_words)
    builder.emit(_EXPAND, [*operands.sparsity, *dense, *operands.a])
    addend = operands.c
    for step in range(2):
        total = builder.temporary(half.d_words)
        a = dense[step * half.a_words :][: half.a_words]
        b = operands.b[step * half.b_words :][: half.b_words]
        emit_product(builder, half, _PLAIN, total, a, b, addend)
        addend = total
    return addend


def _saturated(builder: Builder, operands: _Operands) -> Sequence[int]:
    """The sum is clamped once, and the products alone cannot overflow."""
    sums = _expanded(builder, replace(operands, c=[builder.zero] * len(operands.c)))
    for total, addend in zip(sums, operands.c, strict=True):
        builder.emit(_ADD_SATURATING.loop, (total, total, addend), _ADD_SATURATING.track)
    return sums


def _row_by_row(builder: Builder, operands: _Operands) -> Sequence[int]:
    """As the hardware does it: one step over the kept elements, which never meet the rest of B."""
    half = operands.half
    results = builder.temporary(half.d_words)
    builder.copy(results, operands.c)
    chosen = builder.temporary(half.b_words)
    total = builder.temporary(half.d_words)
    lane = builder.source(Special("%laneid"), "u32")
    per_row = half.d_words // 2
    for row in range(16):
        builder.emit(_SELECT_FOR_ROW, [*operands.sparsity, row, *chosen, *operands.b])
        emit_product(builder, half, _PLAIN, total, operands.a, chosen, operands.c)
        first = row // 8 * per_row
        for word in range(first, first + per_row):
            slots = (results[word], total[word], results[word], *lane, builder.constant(row % 8))
            builder.emit(_TAKE_ROW.loop, slots, _TAKE_ROW.track)
    return results
