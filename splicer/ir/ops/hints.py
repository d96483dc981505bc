"""Instructions to the compiler that comes after. They compute nothing, and stand only in a block's final order."""

from splicer.ir.ops import Op, TypeRule, operation, words


class HintOp(Op):
    def types(self) -> TypeRule:
        return (), ()


@operation
class KeepOrder(HintOp):
    """Nothing is scheduled across this."""


@operation
class KeepSingle(HintOp):
    """The loop round this is neither peeled nor unrolled."""


@operation
class KeepAccesses(HintOp):
    """No access to memory moves across this, even where it seems to touch only this lane's own."""


@operation
class KeepPacked(HintOp):
    """Each of its words, two halves, stays in one register."""

    count: int

    def types(self) -> TypeRule:
        return words(self.count), ()


@operation
class Renew(HintOp):
    """Work on these words that has been done before is to be done again, rather than its result be kept."""

    count: int

    def types(self) -> TypeRule:
        return words(self.count), ()


@operation
class SaturateConversions(HintOp):
    """From here on the hardware saturates conversions to e4m3, which then need no clamp."""
