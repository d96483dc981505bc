"""Numbers that depend only on a lane's own number, as tables of 32."""

LaneNumbers = tuple[int, ...]

LANES: LaneNumbers = tuple(range(32))
LANE_BITS = range(5)


def same_in_all(number: int) -> LaneNumbers:
    return (number,) * len(LANES)


def is_same_in_all(table: LaneNumbers) -> bool:
    return len(set(table)) == 1


def bit_weights(table: LaneNumbers) -> list[int] | None:
    """What each bit of the lane's number adds to `table[0]`, if that tells the whole table."""
    weights = [table[1 << bit] - table[0] for bit in LANE_BITS]
    for lane in LANES[1:]:
        lowest_bit = (lane & -lane).bit_length() - 1
        if table[lane] != table[lane & lane - 1] + weights[lowest_bit]:
            return None
    return weights


def is_short(table: LaneNumbers, bits: int = 32) -> bool:
    """Whether a few instructions can compute it: as a mask of lanes, or as a sum over the lane's bits."""
    return bits == 1 or bit_weights(table) is not None


def is_short_offset(table: LaneNumbers) -> bool:
    """Whether each lane's distance from the least is short to compute, and fits a signed word."""
    return is_short(table) and max(table) - min(table) < 1 << 31


def xor_mask(table: LaneNumbers) -> int | None:
    """The mask of a butterfly, if the table is one."""
    return table[0] if all(source == lane ^ table[0] for lane, source in enumerate(table)) else None


def in_tile_form(first: LaneNumbers, second: LaneNumbers) -> tuple[LaneNumbers, LaneNumbers]:
    """The two tables after t0, the lowest bit of the lane's number, has traded places with the choice between them."""
    low, high = [], []
    for lane in LANES:
        table = second if lane & 1 else first
        low.append(table[lane & ~1])
        high.append(table[lane | 1])
    return tuple(low), tuple(high)
