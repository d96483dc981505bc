"""A matrix product in its three stages: as the PTX has it, paired into a tile, and as WMMA does it."""

from splicer.ir.ops import Op, Sharing, Type, TypeRule, operation, words
from splicer.numerics.wmma_kinds import WmmaKind, wmma_kind
from splicer.ptx.matrices import MatrixForm


@operation
class ProductOp(Op):
    """`form` is that of one mma, and one that WMMA serves."""

    form: MatrixForm

    @property
    def kind(self) -> WmmaKind:
        kind = wmma_kind(self.form)
        assert kind is not None
        return kind


@operation
class WarpProduct(ProductOp):
    """One mma. It takes the words of A, then B, then C."""

    def types(self) -> TypeRule:
        form = self.form
        return words(form.a_words + form.b_words + form.c_words), words(form.c_words)


@operation
class TileProduct(ProductOp):
    """Two mma that share A, on words as NVIDIA's lanes hold them.

    It takes A's words, then B's with the two mma's alternating, then the first's C and the second's; it gives the
    first's D and the second's. An mma with no partner `is_alone`: it stands for both, and half of its tile is wasted.
    """

    is_alone: bool

    def types(self) -> TypeRule:
        form = self.form
        return words(form.a_words + 2 * form.b_words + 2 * form.c_words), words(2 * form.c_words)


@operation
class Wmma(ProductOp):
    """A tile in tile form. It takes A's operands, then B's, then the words of C, and rounds as one mma does."""

    @property
    def steps(self) -> int:
        """The WMMAs that it takes, each with one operand of A and one of B."""
        return max(1, self.form.a_words // self.kind.operand_words)

    def types(self) -> TypeRule:
        operands = (Type(self.kind.operand),) * (2 * self.steps)
        accumulator = words(2 * self.form.c_words)
        return (*operands, *accumulator), accumulator


class OperandOp(Op):
    """Makes words in tile form ready for WMMA."""

    sharing = Sharing.WHERE_IT_DOMINATES


@operation
class HalfOperand(OperandOp):
    def types(self) -> TypeRule:
        return words(4), (Type.HALF_OPERAND,)


@operation
class Fp8Operand(OperandOp):
    """Where FP8 is widened, the codes' scale depends on the accumulator."""

    code: str
    accumulator: str

    def types(self) -> TypeRule:
        return words(2), (Type.FP8_OPERAND,)


@operation
class RoundedOperand(OperandOp):
    """Of eight halves rounded to e4m3, for an f16 accumulator."""

    def types(self) -> TypeRule:
        return words(4), (Type.FP8_OPERAND,)
