"""Where probes put their words, and how a record proves that it is whole.

The payload has a slot for each warp of each chosen block. In a slot, each stage has one record a lane:

    stage tag, build id, count, checksum | clock, words, padding | clock, words, padding | ...
    header                                 first visit             second visit

The kernel writes every header as it starts, with a count of 0. So a stage that was not reached differs from one that is
missing, and nothing survives from an earlier launch. Each probe adds one to the count, and while there is room stores
a visit and folds it into the checksum. The checksum starts from the record's place, so it holds nowhere else.
"""

import zlib
from dataclasses import dataclass
from math import prod

from splicer.analysis.uniformity import WARP_LANES
from splicer.plan.probes.stages import StageTile
from splicer.ptx import Register

HEADER_WORDS = 4
# Visits are stored four words at a time, and such a store must be aligned.
ALIGNMENT = 16
# One step of the checksum: sum = sum * FACTOR + word; sum ^= sum >> SHIFT. Any one changed word changes the result.
FACTOR = 0x9E3779B1
SHIFT = 15
# The clock is a lap in its high half and the stage's number in its low. A lap ends whenever the number does not rise.
LAP = 1 << 16

# The address of the warp's slot, or 0 if it has none. The kernel works it out first, and passes it to each probed body.
SLOT = Register("__splice_slot", "b64", -1, -1)

Extent = tuple[int, int, int]


@dataclass(frozen=True)
class Record:
    """One stage's records: `offset` is lane 0's in the slot, and `visits` how many it has room for."""

    stage: str
    index: int
    line: int
    phase: int | None
    cut: str | None  # the cut that it is in, or at the end of
    is_named: bool  # the user asked for this very stage
    is_by_hand: bool  # a hand-written body reports it, or does not
    registers: tuple[str, ...]  # one name a word
    tiles: tuple[StageTile, ...]
    type: str | None
    visits: int
    offset: int

    @property
    def tag(self) -> int:
        return zlib.crc32(self.stage.encode()) or 1

    def seed(self, build_id: int) -> int:
        """The first checksum of the payload's first lane. That of each further lane is FACTOR more."""
        return (self.tag * FACTOR + build_id) % (1 << 32)

    @property
    def words(self) -> int:
        return len(self.registers)

    @property
    def visit_bytes(self) -> int:
        return -(-4 * (1 + self.words) // ALIGNMENT) * ALIGNMENT

    @property
    def lane_bytes(self) -> int:
        return 4 * HEADER_WORDS + self.visits * self.visit_bytes

    @property
    def end(self) -> int:
        return self.offset + WARP_LANES * self.lane_bytes


@dataclass(frozen=True)
class PayloadLayout:
    """A whole payload. The kernel probes only when it is launched with this grid and block."""

    records: tuple[Record, ...]
    grid: Extent
    block: Extent
    blocks: tuple[range, ...]  # the numbers of the blocks that have slots, in the slots' order

    @property
    def warps(self) -> int:
        return -(-prod(self.block) // WARP_LANES)

    @property
    def slot_bytes(self) -> int:
        return self.records[-1].end

    @property
    def block_count(self) -> int:
        return sum(map(len, self.blocks))

    @property
    def size(self) -> int:
        return self.block_count * self.warps * self.slot_bytes
