"""Reading one stage's records out of a payload, and telling which of them can be believed."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from splicer.analysis.uniformity import WARP_LANES
from splicer.plan.probes.records import FACTOR, HEADER_WORDS, SHIFT, PayloadLayout, Record

Words = NDArray[np.uint32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class ProbePayload:
    """The bytes at the probes' place, which may be too few, and the build that should have written them."""

    data: NDArray[np.uint8]
    build_id: int
    origin: str  # for messages
    other_build_id: int


@dataclass(frozen=True)
class Reports:
    """What the lanes said about one stage. Every array starts with the axes slot and lane."""

    is_sound: Mask
    counts: Words  # 0 where the record is not sound
    visits: Words  # [slot, lane, visit, word]: the clock, the stage's words, then padding
    flaws: dict[str, Mask]  # the unsound records of lanes that exist, by what is wrong with them


FLAWS = {
    "short": "lie past the end of the data",
    "missing": "were never written",
    "wrong-side": "were written by the other of the two builds",
    "stale": "were written by another build",
    "overwritten": "were overwritten",
}


def read_reports(layout: PayloadLayout, record: Record, payload: ProbePayload) -> Reports:
    records, is_present = _records(layout, record, payload.data)
    tag, build_id, counts, checksum = (records[..., word] for word in range(HEADER_WORDS))
    visits = records[..., HEADER_WORDS:].reshape(*counts.shape, record.visits, -1)
    is_tagged = tag == record.tag
    is_current = build_id == payload.build_id
    tests = {
        "short": ~is_present,
        "missing": ~is_tagged & ~is_current & (not (is_tagged & is_current).any()),
        "wrong-side": is_tagged & (build_id == payload.other_build_id),
        "stale": is_tagged & ~is_current,
        "overwritten": ~is_tagged | (checksum != _checksums(record, payload.build_id, counts, visits)),
    }
    is_sound = existing_lanes(layout)
    flaws = {}
    for flaw, is_flawed in tests.items():
        if (is_sound & is_flawed).any():
            flaws[flaw] = is_sound & is_flawed
            is_sound = is_sound & ~is_flawed
    return Reports(is_sound, np.where(is_sound, counts, 0).astype(np.uint32), visits, flaws)


def existing_lanes(layout: PayloadLayout) -> Mask:
    """A block's last warp may be partial."""
    threads = np.arange(layout.warps * WARP_LANES).reshape(layout.warps, WARP_LANES)
    return np.tile(threads < prod(layout.block), (layout.block_count, 1))


def slot_places(layout: PayloadLayout) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each slot's block and warp."""
    blocks = np.concatenate([np.arange(run.start, run.stop, run.step) for run in layout.blocks])
    return np.repeat(blocks, layout.warps), np.tile(np.arange(layout.warps), len(blocks))


def _records(layout: PayloadLayout, record: Record, data: NDArray[np.uint8]) -> tuple[Words, Mask]:
    slots = np.arange(layout.block_count * layout.warps)[:, None]
    ends = slots * layout.slot_bytes + record.offset + record.lane_bytes * np.arange(1, WARP_LANES + 1)
    whole = data[: layout.size] if len(data) >= layout.size else np.pad(data, (0, layout.size - len(data)))
    own = np.ascontiguousarray(whole.reshape(len(slots), -1)[:, record.offset : record.end])
    return own.view("<u4").reshape(len(slots), WARP_LANES, -1), ends <= len(data)


def _checksums(record: Record, build_id: int, counts: Words, visits: Words) -> Words:
    lanes = np.arange(counts.size, dtype=np.uint32).reshape(counts.shape)
    sums = lanes * np.uint32(FACTOR) + np.uint32(record.seed(build_id))
    for was_made, words in _made_visits(counts, visits):
        folded = sums
        for word in np.moveaxis(words, -1, 0):
            folded = folded * np.uint32(FACTOR) + word
            folded ^= folded >> SHIFT
        sums = np.where(was_made, folded, sums)
    return sums


def _made_visits(counts: Words, visits: Words) -> Iterator[tuple[Mask, Words]]:
    for visit in range(min(int(counts.max()), visits.shape[2])):
        yield counts > visit, visits[:, :, visit]
