"""`mma`, and AMD's WMMA. The routines are in splicer/run/cpu/runtime/matrix.c."""

from collections.abc import Sequence
from dataclasses import dataclass

from splicer.ptx import TYPE_BITS, Form, Instruction, Operand
from splicer.ptx.dense_forms import dense_product, factor_layouts, is_fourfold, register_count, register_type
from splicer.ptx.matrices import MatrixForm, matrix_form
from splicer.ptx.types import type_words
from splicer.run.cpu.abi import Element, OpKind, ProductFlag
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.registry import flags_where, handles, items_of, operands_of
from splicer.run.cpu.routines import Routine
from splicer.support.gpus import Gpu

MMA = Routine("matrix", "mma")
WMMA = Routine("matrix", "wmma")  # takes a `WmmaForm`'s settings, and then the slots of D, A, B and C
_MMA_F64 = Routine("matrix", "mma_f64")
_MMA_FOURFOLD = Routine("matrix", "mma_fourfold")
_DEPTHS = (4, 8, 16, 32, 64, 128, 256)
_SHAPES = " ".join(f"m8n8k{depth} m16n8k{depth}" for depth in _DEPTHS)
_MODIFIERS = "sync aligned row col satfinite and xor popc rn rz rm rp kind::f8f6f4"
_TYPES = "e4m3 e5m2 f16 bf16 tf32 f32 f64 s8 u8 s4 u4 b1 s32"
_ROUNDINGS = ("rn", "rz", "rm", "rp")  # in the order of floats.h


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


def settings(product: MatrixForm, a_words: int, numerics: str, gpu: Gpu, modifiers: Form) -> list[int]:
    """The Product of matrix.c."""
    flags = flags_where(
        {
            ProductFlag.HOPPER: numerics == "hopper",
            ProductFlag.SATURATES: "satfinite" in modifiers,
            ProductFlag.XOR: "xor" in modifiers,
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
    if product.a == "f64":
        head = [product.m, product.k, _ROUNDINGS.index(modifiers.rounding or "rn"), builder.numerics == "hopper"]
        builder.emit(_MMA_F64, [*head, *d, *a, *b, *c], kind=OpKind.ALIGNED)
        return
    if is_fourfold(product):
        a_layout, b_layout = factor_layouts(modifiers)
        head = [a_layout == "row", b_layout == "col", product.c == "f16", product.d == "f16"]
        builder.emit(_MMA_FOURFOLD, [*head, *d, *a, *b, *c], kind=OpKind.ALIGNED)
        return
    copies = 16 // product.m  # eight rows are run as sixteen, whose lower half is dropped
    slots = [*d, *[builder.discard] * len(d) * (copies - 1), *[*a] * copies, *b, *[*c] * copies]
    head = settings(product, len(a) * copies, builder.numerics, builder.gpu, modifiers)
    builder.emit(MMA, head + slots, kind=OpKind.ALIGNED)


@handles("mma", f"{_MODIFIERS} {_SHAPES} {_TYPES}")
def _mma(form: Form, _: str) -> Emit:
    product = dense_product(form)
    if product is None:
        raise Unsupported

    def emit(builder: Builder, instruction: Instruction) -> None:
        d, *given = operands_of(instruction, 4)
        results = destinations(builder, d, register_count(product, "d"), type_words(product.d))
        inputs = []
        for matrix, operand in zip("abc", given, strict=True):
            inputs.append(sources(builder, operand, register_count(product, matrix), register_type(product, matrix)))
        emit_product(builder, product, form, results, *inputs)

    return emit
