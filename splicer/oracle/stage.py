"""One stage as both sides reported it. This is the data that reports, maps and exports are drawn from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.numerics.formats import is_nan, ulp_distance
from splicer.oracle.geometry import Geometry, Indices, geometry_of
from splicer.oracle.payload import Mask, Reports, Words, slot_places
from splicer.plan.probes.records import PayloadLayout, Record

# The histogram's bins, each with the largest distance that it takes. Bits can differ at a distance of 0.
ULP_BINS = {"0": 0, "1": 1, "2": 2, "3-4": 4, "5-16": 16, "17-256": 256, "257+": 2.0**64, "NaN": np.inf}


@dataclass(frozen=True, eq=False)
class StageComparison:
    """A sample is one warp's visit to the stage. Every array starts with the axis sample, and goes on with lane."""

    record: Record
    geometry: Geometry
    block: Indices
    warp: Indices
    visit: Indices
    is_paired: Mask  # both sides have a sound record of this lane's visit
    clock: Words  # the original's, which orders stages in time
    expected: NDArray[Any]  # [sample, lane, element]: the original's bit patterns
    found: NDArray[Any]
    nans_are_equal: bool = True

    @classmethod
    def of(
        cls, layout: PayloadLayout, record: Record, original: Reports, spliced: Reports, *, nans_are_equal: bool
    ) -> "StageComparison":
        shared = np.minimum(original.counts, spliced.counts)
        is_paired = shared[:, None, :] > np.arange(record.visits)[:, None]
        slot, visit = np.nonzero(is_paired.any(axis=-1))
        geometry = geometry_of(record)
        blocks, warps = slot_places(layout)
        expected, found = (
            geometry.elements(side.visits[slot, :, visit, 1 : 1 + record.words]) for side in (original, spliced)
        )
        clock = original.visits[slot, :, visit, 0]
        samples = blocks[slot], warps[slot], visit, is_paired[slot, visit]
        return cls(record, geometry, *samples, clock, expected, found, nans_are_equal)

    @property
    def name(self) -> str:
        return self.record.stage

    @property
    def compared_bytes(self) -> int:
        return 4 * self.record.words * int(self.is_paired.sum())

    @property
    def compared(self) -> int:
        return 8 * self.compared_bytes // self.geometry.bits

    @cached_property
    def differs(self) -> Mask:
        differs = (self.expected != self.found) & self.is_paired[..., None]
        if self.nans_are_equal and (type_name := self.geometry.float_type):
            differs &= ~(is_nan(self.expected, type_name) & is_nan(self.found, type_name))
        return np.asarray(differs)

    @cached_property
    def differing(self) -> int:
        return int(self.differs.sum())

    @cached_property
    def first(self) -> tuple[int, int, int]:
        """The sample, lane and element of the earliest difference: by time, block, warp, row and column."""
        samples, lanes = np.nonzero(self.differs.any(axis=-1))
        sample = int(samples[self.clock[samples, lanes].argmin()])
        lanes, elements = np.nonzero(self.differs[sample])
        index = np.lexsort((self.geometry.columns[lanes, elements], self.geometry.rows[lanes, elements]))[0]
        return sample, int(lanes[index]), int(elements[index])

    @property
    def first_time(self) -> int:
        return int(self.clock[self.first[:2]])

    @cached_property
    def mismatch_map(self) -> Indices:
        """[row, column]: in how many samples that element differs, or -1 where the stage has none."""
        return self.geometry.matrices(self.differs.sum(axis=0), empty=-1)

    @cached_property
    def ulps(self) -> NDArray[np.float64]:
        """The distance at each difference; empty unless the elements are floats."""
        type_name = self.geometry.float_type
        return (
            ulp_distance(self.expected[self.differs], self.found[self.differs], type_name) if type_name else np.zeros(0)
        )

    @property
    def ulp_histogram(self) -> dict[str, int]:
        counts = np.bincount(np.searchsorted(list(ULP_BINS.values()), self.ulps), minlength=len(ULP_BINS))
        return {name: int(count) for name, count in zip(ULP_BINS, counts, strict=True) if count}

    def matrices(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Both sides' numbers as [sample, row, column]. What was not compared is NaN, or 0 among integers."""
        geometry = self.geometry
        empty = np.nan if self.geometry.float_type else 0
        first, second = (
            geometry.matrices(np.where(self.is_paired[..., None], geometry.numbers(side), empty), empty)
            for side in (self.expected, self.found)
        )
        return first, second

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What an `.npz` holds of this stage."""
        named = dict(zip(("original", "spliced"), self.matrices(), strict=True))
        named |= {"differs": self.geometry.matrices(self.differs), "block": self.block, "warp": self.warp}
        return {f"{self.name}.{key}": array for key, array in {**named, "visit": self.visit}.items()}
