"""Where one launch raced, and what it read. runtime/races.h keeps these records."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.run.cpu import abi
from splicer.run.cpu.abi import Mark, RaceKind, Window
from splicer.run.interface import Options
from splicer.support.exhaustion import reporting_exhaustion


class RaceRecords:
    """`regions` is a table of abi.Region. Claims take four times a region's size, in the pages that are touched."""

    def __init__(self, regions: Any, options: Options) -> None:
        self.shared = np.zeros((regions[Window.SHARED].size, len(RaceKind)), np.uint32)
        self.claims: dict[int, NDArray[Any]] = {}  # by region
        self._table = np.zeros(len(regions), np.uintp)
        for index in range(len(Window) + 1, len(regions)):
            if options.global_races and regions[index].is_writable:
                with reporting_exhaustion("to look for races in global memory"):
                    self.claims[index] = abi.zeros(-(-regions[index].size // 4), abi.WordClaims)
                self._table[index] = self.claims[index].ctypes.data

    @property
    def claims_address(self) -> int:
        return self._table.ctypes.data if self.claims else 0

    def in_region(self, index: int) -> NDArray[np.uint8]:
        """[word, kind]: 1 if it raced."""
        marks = [self.claims[index][access]["marks"] for access in ("read", "write")]
        return np.asarray(np.stack(marks, axis=1) // np.uint8(Mark.RACED))

    def words_read_of(self, addresses: Mapping[str, int]) -> dict[str, NDArray[np.bool_]]:
        """For each of some buffers, whether each of its words was read."""
        return {name: self.claims[at >> abi.REGION_SHIFT]["read"]["marks"] != 0 for name, at in addresses.items()}
