"""Which blocks of a large grid are verified."""

from itertools import count, product
from math import gcd, prod

MOST_BLOCKS = 128
_GOLDEN_SECTION = 0.618


def spread_blocks(grid: tuple[int, int, int]) -> list[int] | None:
    """The corners, the edges' middles and the blocks next to those, then others all over. None for a small grid."""
    total = prod(grid)
    if total <= MOST_BLOCKS:
        return None
    width, height, _ = grid
    rings = 2 if min(grid) == 1 else 1  # in three dimensions, a second would leave no room for the inside
    places = product(*(_landmarks(extent, rings) for extent in grid))
    blocks = {x + width * (y + height * z) for x, y, z in places}
    # A stride with no factor in common with the grid falls into no row or column of it, and reaches every block.
    stride = next(each for each in count(round(total * _GOLDEN_SECTION)) if gcd(each, total) == 1)
    block = 0
    while len(blocks) < MOST_BLOCKS:
        block = (block + stride) % total
        blocks.add(block)
    return sorted(blocks)


def _landmarks(extent: int, rings: int) -> set[int]:
    places = {*range(rings), extent // 2, *range(extent - rings, extent)}
    return {place for place in places if 0 <= place < extent}
