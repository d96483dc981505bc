"""`mma`. The routines are in splicer/run/cpu/runtime/matrix.c."""

from splicer.ptx import TYPE_BITS, Form, Instruction, Operand
from splicer.ptx.matrices import MatrixForm, matrix_form
from splicer.run.cpu.abi import Element, OpKind, ProductFlag
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.registry import flags_where, handles, items_of, operands_of
from splicer.run.cpu.routines import Routine

MMA = Routine("matrix", "mma")
_MMA_F64 = Routine("matrix", "mma_f64")
_SHAPES = ("m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64", "m8n8k16", "m8n8k32")
_COMMON = f"sync aligned row col {' '.join(_SHAPES)}"


def sources(builder: Builder, operand: Operand, count: int, type_name: str = "b32") -> list[int]:
    return builder.sources(items_of(operand, count), type_name)


def destinations(builder: Builder, operand: Operand, count: int, words: int = 1) -> list[int]:
    return builder.destinations(items_of(operand, count), words)


def product_of(form: Form) -> MatrixForm:
    product = matrix_form(form)
    if product is None:
        raise Unsupported
    return product


def settings(product: MatrixForm, a_words: int, numerics: str, saturates: bool = False) -> list[int]:
    """The Product of matrix.c."""
    flags = flags_where({ProductFlag.HOPPER: numerics == "hopper", ProductFlag.SATURATES: saturates})
    return [*(Element[name.upper()] for name in (product.a, product.b, product.c, product.d)), a_words, flags]


@handles("mma", f"{_COMMON} e4m3 e5m2 f16 bf16 tf32 f32")
@handles("mma", f"{_COMMON} s8 u8 s4 u4 s32 satfinite")
def _mma(form: Form, numerics: str) -> Emit:
    product = product_of(form)
    copies = 16 // product.m  # eight rows are run as sixteen, whose lower half is dropped
    is_known = {product.c, product.d} <= {"f16", "f32", "s32"} and not {product.a, product.b} & {"f32", "s32"}
    if not is_known or TYPE_BITS[product.a] != TYPE_BITS[product.b] or ".row.col" not in form.text:
        raise Unsupported
    if product.a_words * copies not in (2, 4):
        raise Unsupported
    head = settings(product, product.a_words * copies, numerics, "satfinite" in form)

    def emit(builder: Builder, instruction: Instruction) -> None:
        d, a, b, c = operands_of(instruction, 4)
        slots = destinations(builder, d, product.d_words)
        slots += [builder.discard] * product.d_words * (copies - 1)
        slots += sources(builder, a, product.a_words) * copies
        slots += sources(builder, b, product.b_words)
        slots += sources(builder, c, product.c_words, "f32" if product.c == "f32" else "b32") * copies
        builder.emit(MMA, head + slots, kind=OpKind.ALIGNED)

    return emit


@handles("mma", "sync aligned row col m8n8k4 f64 rn")
def _mma_f64(_form: Form, _: str) -> Emit:
    def emit(builder: Builder, instruction: Instruction) -> None:
        d, *inputs = operands_of(instruction, 4)
        slots = destinations(builder, d, 2, words=2)
        for operand, count in zip(inputs, (1, 1, 2), strict=True):
            slots += sources(builder, operand, count, "f64")
        builder.emit(_MMA_F64, slots, kind=OpKind.ALIGNED)

    return emit
