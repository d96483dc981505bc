"""Loads, stores, atomics, barriers and images. An address is an integer, and `offset` is added to it in bytes."""

from dataclasses import field

from splicer.ir.lane_tables import LaneNumbers
from splicer.ir.ops import ALL_MEMORY, TYPE_OF_WIDTH, EffectOp, PureOp, ReadOp, Type, TypeRule, operation, words
from splicer.ptx import TYPE_BITS

_PIXEL = (Type.U64, Type.U32, Type.U32)  # an image's handle, x and y


def address_type(space: str) -> Type:
    return Type.U32 if space in ("shared", "local") else Type.U64


def _changed_by_store(space: str) -> frozenset[str]:
    return ALL_MEMORY if space == "generic" else frozenset([space, "generic"])


@operation
class ToGeneric(PureOp):
    space: str

    def types(self) -> TypeRule:
        return (Type.U32,), (Type.U64,)


@operation
class FromGeneric(PureOp):
    space: str

    def types(self) -> TypeRule:
        return (Type.U64,), (Type.U32,)


@operation
class IsInSpace(PureOp):
    """Whether a generic address is shared, or local."""

    space: str

    def types(self) -> TypeRule:
        return (Type.U64,), (Type.BOOL,)


@operation
class LoadParameter(PureOp):
    """A kernel's parameter never changes, and with no index it is safe to read anywhere."""

    type: Type
    offset: int

    def types(self) -> TypeRule:
        return (Type.U64,), (self.type,)


@operation
class LaneLoad(ReadOp):
    """An `item` at a base plus each lane's own offset, so that any lane can fetch it for any other.

    Each lane's address lies its `skews` past a multiple of `align`.
    """

    offsets: LaneNumbers
    align: int = field(compare=False)
    skews: LaneNumbers = field(compare=False, repr=False)
    item: Type = Type.U32

    def types(self) -> TypeRule:
        return (address_type(self.space),), (self.item,)


@operation
class FragmentLoad(LaneLoad):
    """From a matrix. It also takes the bytes from one line to the next, and each lane's offset is into its own line."""

    lines: LaneNumbers = field(kw_only=True)

    def types(self) -> TypeRule:
        return (address_type(self.space), Type.U32), (self.item,)


@operation
class LoadWords(ReadOp):
    """What `place` makes of a `LaneLoad`. One that `is_for_other_lanes` may fetch what another lane has stored."""

    offset: int
    align: int = field(compare=False)
    is_for_other_lanes: bool
    count: int = 1
    item: Type = Type.U32
    is_of_matrix: bool = False  # it was a `FragmentLoad`

    def types(self) -> TypeRule:
        return (address_type(self.space),), (self.item,) * self.count


@operation
class Load(ReadOp):
    """A load that stays as the PTX has it."""

    type: Type
    count: int
    offset: int

    def types(self) -> TypeRule:
        return (address_type(self.space),), (self.type,) * self.count


@operation
class Store(EffectOp):
    space: str
    type: Type
    count: int
    offset: int

    def types(self) -> TypeRule:
        return (address_type(self.space), *(self.type,) * self.count), ()

    def writes(self) -> frozenset[str]:
        return _changed_by_store(self.space)


@operation
class Atomic(EffectOp):
    """`operator` is "load", "store" or one of `atom`'s. `order` is "relaxed", "acquire", "release" or "acq_rel".

    A b128 goes as two values, the low half first.
    """

    operator: str
    space: str
    format: str
    offset: int
    order: str
    has_result: bool

    def types(self) -> TypeRule:
        item = (Type.U64, Type.U64) if self.format == "b128" else (TYPE_OF_WIDTH[TYPE_BITS[self.format]],)
        count = {"load": 0, "cas": 2}.get(self.operator, 1)
        return (address_type(self.space), *item * count), item if self.has_result else ()


@operation
class CopyToShared(EffectOp):
    """Takes the two addresses and how many bytes to copy; the rest of `size` becomes zeros."""

    size: int
    to_offset: int
    from_offset: int

    def types(self) -> TypeRule:
        return (Type.U32, Type.U64, Type.U32), ()

    def writes(self) -> frozenset[str]:
        return _changed_by_store("shared")


@operation
class CommitCopies(EffectOp):
    """Closes a group of the copies before it."""

    def types(self) -> TypeRule:
        return (), ()

    def writes(self) -> frozenset[str]:
        return frozenset()


@operation
class WaitForCopies(EffectOp):
    """Until at most `pending` groups are still on their way; with None, until no copy is."""

    pending: int | None

    def types(self) -> TypeRule:
        return (), ()

    def writes(self) -> frozenset[str]:
        return _changed_by_store("shared")


@operation
class Fetch(EffectOp):
    """The loading half of a `CopyToShared`. It is an effect so that it stays early."""

    size: int
    offset: int

    def types(self) -> TypeRule:
        return (Type.U64, Type.U32), words(self.size // 4)

    def writes(self) -> frozenset[str]:
        return frozenset()


@operation
class Land(EffectOp):
    """The storing half. It takes the shared address, the number of bytes that were fetched, and the words."""

    size: int
    offset: int

    def types(self) -> TypeRule:
        return words(2 + self.size // 4), ()

    def writes(self) -> frozenset[str]:
        return _changed_by_store("shared")


@operation
class Fence(EffectOp):
    """`scope` is "cta", "gpu" or "sys"."""

    scope: str

    def types(self) -> TypeRule:
        return (), ()


@operation
class Barrier(EffectOp):
    """`scope` is "warp" or "cta"."""

    scope: str

    def types(self) -> TypeRule:
        return (), ()


@operation
class CountingBarrier(EffectOp):
    """A block's barrier that gives the number of threads that voted true."""

    def types(self) -> TypeRule:
        return (Type.BOOL,), words(1)


@operation
class _ImageRead(ReadOp):
    space: str = field(default="image", init=False, repr=False)


@operation
class TextureRead(_ImageRead):
    """`method` is "fetch", "sample", "sample_level", or "gather" of one `channel`."""

    method: str
    channel: int = 0

    def types(self) -> TypeRule:
        level = words(1) if self.method == "sample_level" else ()
        return (*_PIXEL, *level), words(4)


@operation
class ImageExtent(_ImageRead):
    """`axis` is "width" or "height"."""

    axis: str

    def types(self) -> TypeRule:
        return (Type.U64,), words(1)


@operation
class SurfaceLoad(_ImageRead):
    size: int
    is_clamped: bool

    def types(self) -> TypeRule:
        return _PIXEL, words(4)


@operation
class SurfaceStore(EffectOp):
    """Of `count` words: `size` raw bytes or, where that is 0, a texel to convert to the surface's format."""

    size: int
    count: int
    is_clamped: bool

    def types(self) -> TypeRule:
        return (*_PIXEL, *words(self.count)), ()

    def writes(self) -> frozenset[str]:
        return _changed_by_store("global") | {"image"}  # a redirected surface is global memory


@operation
class GuardedRead(ReadOp):
    """Does `inner` if its last argument holds, and otherwise gives zeros."""

    inner: ReadOp

    def types(self) -> TypeRule:
        takes, gives = self.inner.types()
        return (*takes, Type.BOOL), gives


@operation
class GuardedEffect(EffectOp):
    """Does `inner` if its last argument holds, and otherwise gives zeros."""

    inner: EffectOp

    def types(self) -> TypeRule:
        takes, gives = self.inner.types()
        return (*takes, Type.BOOL), gives

    def writes(self) -> frozenset[str]:
        return self.inner.writes()
