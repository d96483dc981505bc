"""How values enter and leave a graph, its blocks, and the functions that it calls."""

from splicer.ir.ops import EffectOp, Op, SourceOp, Type, TypeRule, Types, operation, words
from splicer.support import limits

_WORD: TypeRule = (), words(1)
_LAST_THREAD = limits.BLOCK_THREADS.most - 1


@operation
class Constant(SourceOp):
    number: int
    type: Type

    def types(self) -> TypeRule:
        return (), (self.type,)

    def bound(self) -> int:
        return self.number


@operation
class Argument(SourceOp):
    """A word of one of the call's slots. One that differs between lanes comes from the lane that is played."""

    slot: str
    word: int
    is_per_lane: bool

    def types(self) -> TypeRule:
        return _WORD

    def is_uniform(self) -> bool:
        return not self.is_per_lane

    def is_invariant(self) -> bool:
        return not self.is_per_lane


@operation
class LaneId(SourceOp):
    """The number of the NVIDIA lane that this one plays."""

    def types(self) -> TypeRule:
        return _WORD

    def is_uniform(self) -> bool:
        return False

    def bound(self) -> int:
        return 31


@operation
class ThreadId(SourceOp):
    """`%tid` along an axis. With `is_warp`, it is divided by 32."""

    axis: int
    is_per_lane: bool
    is_warp: bool = False

    def types(self) -> TypeRule:
        return _WORD

    def is_uniform(self) -> bool:
        return not self.is_per_lane

    def bound(self) -> int:
        return _LAST_THREAD >> 5 if self.is_warp else _LAST_THREAD


@operation
class GridId(SourceOp):
    """`register` is "ctaid", "nctaid" or "ntid"."""

    register: str
    axis: int

    def types(self) -> TypeRule:
        return _WORD


@operation
class WarpId(SourceOp):
    """The warp's number in its block."""

    def types(self) -> TypeRule:
        return _WORD

    def bound(self) -> int:
        return _LAST_THREAD >> 5


@operation
class DynamicSharedSize(SourceOp):
    def types(self) -> TypeRule:
        return _WORD


@operation
class LocalArray(SourceOp):
    """The address of one of a called function's own arrays."""

    number: int

    def types(self) -> TypeRule:
        return _WORD


@operation
class PreparedData(SourceOp):
    """The address of the buffer that the prep kernel fills."""

    def types(self) -> TypeRule:
        return (), (Type.U64,)


@operation
class KernelParameter(SourceOp):
    """In a prep kernel: what one of its parameters holds at a byte."""

    number: int
    offset: int
    type: Type

    def types(self) -> TypeRule:
        return (), (self.type,)


@operation
class Phi(Op):
    """Takes one argument for each predecessor of its block, in their order."""

    type: Type
    ways: int

    def types(self) -> TypeRule:
        return (self.type,) * self.ways, (self.type,)


class _WordEffect(EffectOp):
    """Moves a word through an array that no PTX address can reach."""

    def writes(self) -> frozenset[str]:
        return frozenset()


@operation
class Return(_WordEffect):
    """A word of one of the call's result slots."""

    slot: str
    word: int
    is_per_lane: bool

    def types(self) -> TypeRule:
        return words(1), ()


@operation
class PassWord(_WordEffect):
    """Hands over a word of a called function's arguments or results. `callee` numbers it in its module."""

    callee: int
    is_result: bool
    index: int

    def types(self) -> TypeRule:
        return words(1), ()


@operation
class TakeWord(_WordEffect):
    callee: int
    is_result: bool
    index: int

    def types(self) -> TypeRule:
        return _WORD


@operation
class Invoke(EffectOp):
    callee: int

    def types(self) -> TypeRule:
        return (), ()


@operation
class LibraryEffect(EffectOp):
    """A function of the headers that no pass looks into, and that may touch any memory."""

    name: str
    parameters: tuple[str | int | bool, ...]
    takes: Types
    gives: Types = ()

    def types(self) -> TypeRule:
        return self.takes, self.gives


@operation
class Trap(EffectOp):
    def types(self) -> TypeRule:
        return (), ()


@operation
class Probe(Op):
    """Reports a stage to the oracle, and is compiled away unless that is asked for."""

    stage: str
    count: int

    def types(self) -> TypeRule:
        return words(self.count), ()
