"""Operations across the lanes of a warp. Lanes go by the number of the NVIDIA lane that they play."""

from splicer.ir.lane_tables import LaneNumbers, xor_mask
from splicer.ir.ops import LaneOp, PureOp, Type, TypeRule, operation, words


@operation
class Shuffle(LaneOp):
    """Lane l gets the word of lane `sources[l]`. Unless that is a butterfly, the table is also the second argument."""

    sources: LaneNumbers

    def types(self) -> TypeRule:
        return words(2 if xor_mask(self.sources) is None else 1), words(1)


@operation
class Broadcast(LaneOp):
    lane: int

    def types(self) -> TypeRule:
        return words(1), words(1)


@operation
class Agreed(LaneOp):
    """Its argument, which PTX asks to be the same in all lanes."""

    type: Type

    def types(self) -> TypeRule:
        return (self.type,), (self.type,)


@operation
class ReadLane(LaneOp):
    """Takes a word, and the lane to read it from."""

    def types(self) -> TypeRule:
        return words(2), words(1)


@operation
class Ballot(LaneOp):
    def types(self) -> TypeRule:
        return (Type.BOOL,), words(1)


@operation
class Reduce(LaneOp):
    """Takes a word and the mask of the lanes whose words to combine."""

    operator: str
    is_signed: bool

    def types(self) -> TypeRule:
        return words(2), words(1)


@operation
class Matching(LaneOp):
    """Takes a word and a mask of lanes, and gives those of them that hold the same word."""

    def types(self) -> TypeRule:
        return words(2), words(1)


@operation
class Transpose(LaneOp):
    """Of an 8 x 8 matrix of halves, as `movmatrix` does. `place` turns it into shuffles."""

    def types(self) -> TypeRule:
        return words(1), words(1)


@operation
class Exchange(LaneOp):
    """Takes a pair of words into tile form, or out of it."""

    is_to_tile: bool

    def types(self) -> TypeRule:
        return words(2), words(2)


@operation
class ShuffleSource(PureOp):
    """From a lane's number and `shfl`'s b and c: the lane that it reads, or with `is_test` whether it is in range."""

    mode: str
    is_test: bool

    def types(self) -> TypeRule:
        return words(3), (Type.BOOL if self.is_test else Type.U32,)

    def fold(self, *numbers: int) -> int:
        lane, b, c = numbers
        step = b & 31
        segment = c >> 8 & 31
        first = lane & segment
        limit = first | c & 31 & ~segment
        sources = {"up": lane - step, "down": lane + step, "bfly": lane ^ step, "idx": first | step & ~segment}
        source = sources[self.mode]
        is_in_range = source >= limit if self.mode == "up" else source <= limit
        if self.is_test:
            return int(is_in_range)
        return source if is_in_range else lane
