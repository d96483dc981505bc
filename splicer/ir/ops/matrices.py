"""A matrix product in its three stages: as the PTX has it, paired into a tile, and as WMMA does it.

One that no WMMA takes goes from `FusedProduct` to `OuterProduct` instead.
"""

from dataclasses import field

from splicer.ir.ops import TYPE_OF_WIDTH, Op, Sharing, Type, TypeRule, operation, words
from splicer.numerics.dense_fragments import dense_fragment, fourfold_fragment
from splicer.numerics.layouts import BitLayout
from splicer.numerics.wmma_kinds import WmmaKind, wmma_kind
from splicer.ptx import TYPE_BITS
from splicer.ptx.dense_forms import is_fourfold
from splicer.ptx.matrices import MatrixForm

_SUMS = (Type.SUMS,)


@operation
class ProductOp(Op):
    """`form` is that of one mma."""

    form: MatrixForm


@operation
class FusedProduct(ProductOp):
    """One mma that no WMMA takes. It takes the elements of A, then B, then C, each as a value in `format`."""

    rounding: str
    layouts: tuple[str, ...]  # "row" or "col", of A and of B

    @property
    def format(self) -> str:
        return "f64" if self.form.d == "f64" else "f32"

    def layout(self, matrix: str) -> BitLayout:
        element = getattr(self.form, matrix)
        if is_fourfold(self.form):
            return fourfold_fragment(matrix, dict(zip("ab", self.layouts, strict=True)).get(matrix, element))
        return dense_fragment(matrix, self.form.m, self.form.k, TYPE_BITS[element])

    def count(self, matrix: str) -> int:
        layout = self.layout(matrix)
        return 1 << len(layout.elements) + len(layout.words)

    def types(self) -> TypeRule:
        holder = (TYPE_OF_WIDTH[TYPE_BITS[self.format]],)
        return holder * sum(map(self.count, "abc")), holder * self.count("d")


@operation
class OuterProduct(Op):
    """One k of a lane's own sums. It takes an element of each row, one of each of two columns, and the sums by rows."""

    format: str
    rounding: str
    rows: int

    def types(self) -> TypeRule:
        holder = (TYPE_OF_WIDTH[TYPE_BITS[self.format]],)
        return holder * (3 * self.rows + 2), holder * (2 * self.rows)


@operation
class ServedProduct(ProductOp):
    """One that WMMA serves. If it `saturates`, its integer sums are clamped once, at the end."""

    saturates: bool = field(default=False, kw_only=True)

    @property
    def kind(self) -> WmmaKind:
        kind = wmma_kind(self.form)
        assert kind is not None
        return kind


@operation
class WarpProduct(ServedProduct):
    """One mma. It takes the words of A, then B, then C."""

    def types(self) -> TypeRule:
        form = self.form
        return words(form.a_words + form.b_words + form.c_words), words(form.c_words)


@operation
class TileProduct(ServedProduct):
    """Two mma that share A, on words as NVIDIA's lanes hold them.

    It takes A's words, then B's with the two mma's alternating, then the first's C and the second's; it gives the
    first's D and the second's. An mma with no partner `is_alone`: it stands for both, and half of its tile is wasted.
    """

    is_alone: bool

    def types(self) -> TypeRule:
        form = self.form
        return words(form.a_words + 2 * form.b_words + 2 * form.c_words), words(2 * form.c_words)


@operation
class Wmma(ServedProduct):
    """A tile in tile form. It takes A's operands, then B's, then the words of C, and rounds as one mma does.

    With `takes_sums` or `gives_sums`, the conversion at that end is left to other nodes. One that `is_guarded` takes,
    before C, a word that is 0 if no sum can overflow.
    """

    takes_sums: bool = False
    gives_sums: bool = False
    is_guarded: bool = False

    @property
    def steps(self) -> int:
        """The WMMAs that it takes, each with one operand of A and one of B."""
        return max(1, self.form.a_words // self.kind.operand_words)

    def types(self) -> TypeRule:
        operands = (Type(self.kind.operand),) * (2 * self.steps)
        accumulator = words(2 * self.form.c_words)
        addend = _SUMS if self.takes_sums else accumulator
        guard = words(1) if self.is_guarded else ()
        return (*operands, *guard, *addend), _SUMS if self.gives_sums else accumulator


@operation
class WordsOfSums(Op):
    """The rounding that a `Wmma` of this form leaves out when it gives sums."""

    form: MatrixForm

    def types(self) -> TypeRule:
        return _SUMS, words(2 * self.form.c_words)


@operation
class RoundSums(Op):
    """The sums of an e4m3 tile as if they had been through f16, unless one would overflow."""

    def types(self) -> TypeRule:
        return _SUMS, _SUMS


@operation
class EncodeSums(Op):
    """`EncodeFour` of word `low` of one e4m3 tile's result and word `high` of another's, from their sums."""

    low: int
    high: int
    is_relu: bool
    rounds_to_half: bool

    def types(self) -> TypeRule:
        return (Type.SUMS, Type.SUMS), words(1)


class OperandOp(Op):
    """Makes words in tile form ready for WMMA."""

    sharing = Sharing.WHERE_IT_DOMINATES


@operation
class HalfOperand(OperandOp):
    def types(self) -> TypeRule:
        return words(4), (Type.HALF_OPERAND,)


@operation
class IntegerOperand(OperandOp):
    def types(self) -> TypeRule:
        return words(2), (Type.INTEGER_OPERAND,)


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


@operation
class ShareOf(OperandOp):
    """The first half of making an FP8 operand: a lane's own values, converted, in four words."""

    operand: Fp8Operand | RoundedOperand

    def types(self) -> TypeRule:
        return self.operand.types()[0], words(4)


@operation
class OperandOfShare(OperandOp):
    """The second half, in which gfx11 fetches the other half-wave's share."""

    def types(self) -> TypeRule:
        return words(4), (Type.FP8_OPERAND,)


@operation
class SeedOf(OperandOp):
    """An f16 accumulator's four words as the bits of the sums that a `Wmma` of this form would start from."""

    form: MatrixForm

    def types(self) -> TypeRule:
        return words(4), words(8)


@operation
class SumsOfSeed(OperandOp):
    def types(self) -> TypeRule:
        return words(8), _SUMS
