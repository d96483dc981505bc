"""Instructions to the compiler that comes after. They compute nothing, and stand only in a block's final order."""

from dataclasses import dataclass

from splicer.ir.ops import Op, TypeRule, words


class HintOp(Op):
    def types(self) -> TypeRule:
        return (), ()


@dataclass(frozen=True)
class KeepOrder(HintOp):
    """Nothing is scheduled across this."""


@dataclass(frozen=True)
class KeepSingle(HintOp):
    """The loop round this is neither peeled nor unrolled."""


@dataclass(frozen=True)
class KeepAccesses(HintOp):
    """No access to memory moves across this, even where it seems to touch only this lane's own."""


@dataclass(frozen=True)
class KeepPacked(HintOp):
    """Each of its words, two halves, stays in one register."""

    count: int

    def types(self) -> TypeRule:
        return words(self.count), ()
