"""A choice of blocks, numbered from 0 with x fastest."""

import re
from collections.abc import Sequence

from splicer.launch.model import Launch
from splicer.support import limits
from splicer.support.errors import SpliceError


def parse_blocks(text: str) -> list[int]:
    """Numbers and FIRST:LAST ranges, with commas between them. A range may add :STEP."""
    blocks: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,12})(?::([0-9]{1,12})(?::([1-9][0-9]{0,11}))?)?\s*", part)
        if not found or int(found[1]) > int(found[2] or found[1]):
            hint = "write numbers and ranges, such as 0,5,20:23, or 0:999:100 for every hundredth"
            raise SpliceError(f"{part!r:.60} is not a choice of blocks", code="usage", hint=hint)
        last = int(found[2] or found[1])
        limits.GRID_BLOCKS.check(last)
        blocks.update(range(int(found[1]), last + 1, int(found[3] or 1)))
    return sorted(blocks)


def check_blocks(blocks: Sequence[int] | None, launch: Launch) -> None:
    hint = f"they run from 0 to {launch.block_count - 1}"
    if blocks is not None and not blocks:
        raise SpliceError("no block is chosen", hint=hint)
    if outside := [block for block in blocks or () if not 0 <= block < launch.block_count]:
        raise SpliceError(f"there is no block {outside[0]}", hint=hint)
