"""`mma`, and AMD's WMMA. The routines are in splicer/run/cpu/runtime/matrix.c."""

from collections.abc import Sequence
from dataclasses import dataclass

from splicer.ptx import TYPE_BITS, Form, Instruction, Operand
from splicer.ptx.matrices import MatrixForm, matrix_form
from splicer.run.cpu.abi import Element, OpKind, ProductFlag
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.registry import flags_where, handles, items_of, operands_of
from splicer.run.cpu.routines import Routine
from splicer.support.gpus import Gpu

MMA = Routine("matrix", "mma")
WMMA = Routine("matrix", "wmma")  # takes a `WmmaForm`'s settings, and then the slots of D, A, B and C
_MMA_F64 = Routine("matrix", "mma_f64")
_SHAPES = ("m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64", "m8n8k16", "m8n8k32")
_COMMON = f"sync aligned row col {' '.join(_SHAPES)}"


@dataclass(frozen=True)
class WmmaForm:
    """One of AMD's WMMA instructions, in wave32. `sums` is the type of C and D."""

    generation: int
    a: Element
    b: Element
    sums: Element = Element.F32
    depth: int = 16
    clamps: bool = False  # an integer form saturates
    is_upper: bool = False  # on gfx11, 16-bit sums are in the upper halves of their registers

    @property
    def factor_words(self) -> int:
        """The registers in A, and in B. On gfx12 each half of the wave holds half of k."""
        return self.depth * TYPE_BITS[self.a.name.lower()] // (32 if self.generation == 11 else 64)

    @property
    def sum_words(self) -> int:
        return 4 if self.generation == 12 and self.sums in (Element.F16, Element.BF16) else 8

    @property
    def settings(self) -> list[int]:
        """The WmmaForm of wmma.h."""
        flags = flags_where({ProductFlag.SATURATES: self.clamps, ProductFlag.UPPER: self.is_upper})
        return [self.generation, self.a, self.b, self.sums, self.factor_words, flags]


def sources(builder: Builder, operand: Operand, count: int, type_name: str = "b32") -> list[int]:
    return builder.sources(items_of(operand, count), type_name)


def destinations(builder: Builder, operand: Operand, count: int, words: int = 1) -> list[int]:
    return builder.destinations(items_of(operand, count), words)


def product_of(form: Form) -> MatrixForm:
    product = matrix_form(form)
    if product is None:
        raise Unsupported
    return product


def settings(product: MatrixForm, a_words: int, numerics: str, gpu: Gpu, saturates: bool = False) -> list[int]:
    """The Product of matrix.c."""
    flags = flags_where(
        {
            ProductFlag.HOPPER: numerics == "hopper",
            ProductFlag.SATURATES: saturates,
            ProductFlag.GFX11: gpu.generation == 11,
            ProductFlag.NATIVE_FP8: gpu.native_fp8,
        }
    )
    return [*(Element[name.upper()] for name in (product.a, product.b, product.c, product.d)), a_words, flags]


def emit_product(
    builder: Builder,
    product: MatrixForm,
    modifiers: Form,
    d: Sequence[int],
    a: Sequence[int],
    b: Sequence[int],
    c: Sequence[int],
) -> None:
    """One dense mma, from the slots of its matrices. `modifiers` says how it saturates, rounds or counts bits."""
    if product.a == "b1" or modifiers.rounding not in (None, "rn"):
        raise Unsupported
    if product.a == "f64":
        builder.emit(_MMA_F64, [*d, *a, *b, *c], kind=OpKind.ALIGNED)
        return
    copies = 16 // product.m  # eight rows are run as sixteen, whose lower half is dropped
    slots = [*d, *[builder.discard] * len(d) * (copies - 1), *[*a] * copies, *b, *[*c] * copies]
    head = settings(product, len(a) * copies, builder.numerics, builder.gpu, "satfinite" in modifiers)
    builder.emit(MMA, head + slots, kind=OpKind.ALIGNED)


@handles("mma", f"{_COMMON} e4m3 e5m2 f16 bf16 tf32 f32")
@handles("mma", f"{_COMMON} s8 u8 s4 u4 s32 satfinite")
def _mma(form: Form, _: str) -> Emit:
    product = product_of(form)
    is_known = {product.c, product.d} <= {"f16", "f32", "s32"} and not {product.a, product.b} & {"f32", "s32"}
    if not is_known or TYPE_BITS[product.a] != TYPE_BITS[product.b] or ".row.col" not in form.text:
        raise Unsupported
    if product.a_words * 16 // product.m not in (2, 4):
        raise Unsupported

    def emit(builder: Builder, instruction: Instruction) -> None:
        d, a, b, c = operands_of(instruction, 4)
        results = destinations(builder, d, product.d_words)
        factors = sources(builder, a, product.a_words), sources(builder, b, product.b_words)
        addend = sources(builder, c, product.c_words, "f32" if product.c == "f32" else "b32")
        emit_product(builder, product, form, results, *factors, addend)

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
