"""The table of matrix forms that WMMA serves. A new element type is a row here and a function in splice/wmma.h."""

from dataclasses import dataclass

from splicer.ptx.matrices import MatrixForm
from splicer.support.gpus import Gpu


@dataclass(frozen=True)
class WmmaKind:
    """The m16n8 `mma` whose A and B are each one of `elements`, with C and D alike.

    `operand` names what WMMA takes, and `operand_words` of a lane's fragment in tile form make one of those.
    """

    elements: tuple[str, ...]
    depths: tuple[int, ...]
    accumulators: tuple[str, ...]
    operand: str
    operand_words: int

    def __str__(self) -> str:
        shapes = " and ".join(f"m16n8k{depth}" for depth in self.depths)
        return f"{shapes} on {' or '.join(self.elements)}"

    def serves(self, form: MatrixForm) -> bool:
        has_shape = (form.family, form.m, form.n) == ("mma", 16, 8) and form.k in self.depths
        has_factors = form.a in self.elements and form.b in self.elements
        return has_shape and has_factors and form.c == form.d and form.d in self.accumulators


WMMA_KINDS = (
    WmmaKind(("e4m3", "e5m2"), (32,), ("f16", "f32"), operand="fp8", operand_words=2),
    WmmaKind(("f16",), (8, 16), ("f16", "f32"), operand="half", operand_words=4),
    WmmaKind(("bf16",), (8, 16), ("f32",), operand="half", operand_words=4),
)
SHARE_REGISTERS = 4  # a lane's own eight halves of an operand


def wmma_kind(form: MatrixForm) -> WmmaKind | None:
    return next((kind for kind in WMMA_KINDS if kind.serves(form)), None)


def operand_registers(operand: str, gpu: Gpu) -> int:
    """The vector registers that one operand takes. gfx11 holds all 16 k in both half-waves."""
    if operand == "fp8" and gpu.native_fp8:
        return 2
    return 8 if gpu.generation == 11 else 4
