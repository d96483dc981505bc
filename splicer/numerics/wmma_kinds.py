"""The table of matrix forms that WMMA serves. A new element type is a row here and a function in splice/wmma.h."""

from dataclasses import dataclass

from splicer.ptx.dense_forms import is_fourfold
from splicer.ptx.matrices import MatrixForm
from splicer.support.gpus import Gpu


@dataclass(frozen=True)
class WmmaKind:
    """The m16n8 `mma` whose A and B are each one of `elements`, with C and D alike. Two of m8n8 make one of these.

    `operand` names what WMMA takes, and `operand_words` of a lane's fragment in tile form make one of those.
    """

    elements: tuple[str, ...]
    depths: tuple[int, ...]
    accumulators: tuple[str, ...]
    operand: str
    operand_words: int

    def serves(self, form: MatrixForm) -> bool:
        has_shape = (form.family, form.n) == ("mma", 8) and form.k in self.depths
        has_factors = form.a in self.elements and form.b in self.elements
        return has_shape and has_factors and form.c == form.d and form.d in self.accumulators


WMMA_KINDS = (
    WmmaKind(("e4m3", "e5m2"), (16, 32), ("f16", "f32"), operand="fp8", operand_words=2),
    WmmaKind(("f16",), (8, 16), ("f16", "f32"), operand="half", operand_words=4),
    WmmaKind(("bf16",), (8, 16), ("f32",), operand="half", operand_words=4),
    WmmaKind(("s8", "u8"), (16, 32), ("s32",), operand="integers", operand_words=2),
    WmmaKind(("s4", "u4"), (32, 64), ("s32",), operand="integers", operand_words=2),
)
SHARE_REGISTERS = 4  # a lane's own eight halves of an operand


def wmma_kind(form: MatrixForm) -> WmmaKind | None:
    return next((kind for kind in WMMA_KINDS if kind.serves(form)), None)


def takes_wmma(form: MatrixForm) -> bool:
    """Whether a product of any family ends in WMMAs. The others are done by fused multiply-adds."""
    return form.a not in ("tf32", "f64") and not is_fourfold(form)


def operand_registers(operand: str, gpu: Gpu) -> int:
    """The vector registers that one operand takes. gfx11 holds all 16 k in both half-waves."""
    if operand == "integers":
        return 4 if gpu.generation == 11 else 2
    if operand == "fp8" and gpu.native_fp8:
        return 2
    return 8 if gpu.generation == 11 else 4
