"""Heat maps of where the two sides disagree: in stages' matrices, in live-outs, and in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Image, Launch
from splicer.oracle.report import StageReport
from splicer.verify.verdict import Verdict

SHADES = 5
_MOST_CELLS = 64  # along each side
_MOST_STAGES = 6


@dataclass(frozen=True)
class HeatMap:
    """A shade is -1 where there is nothing, 0 where the sides agree, and up to SHADES for `peak` differences."""

    title: str
    note: str
    rows: tuple[str, str, str]  # the axis's name, and its first and last label
    columns: tuple[str, str, str]
    shades: list[list[int]]
    peak: int


def heat_maps(verdict: Verdict, stages: StageReport | None, launch: Launch | None) -> list[HeatMap]:
    """Nearest the cause first."""
    return [*(_of_stages(stages) if stages else ()), *_of_live_outs(verdict), *_of_memory(verdict, launch)]


def _of_stages(report: StageReport) -> Iterator[HeatMap]:
    differing = sorted((stage for stage in report.stages if stage.differing), key=lambda stage: stage.first_time)
    for stage in differing[:_MOST_STAGES]:
        names = ("row", "column") if stage.geometry.is_matrix else ("lane", "element")
        note = f"{stage.differing:,} of {stage.compared:,} {stage.geometry.type} values differ"
        yield _heat_map(f"Stage {stage.name}", note, stage.mismatch_map, *names)


def _of_live_outs(verdict: Verdict) -> Iterator[HeatMap]:
    for cut, by_register in verdict.wrong_lanes.items():
        counts = np.array(list(by_register.values()))
        names = list(by_register)
        note = f"{counts.sum():,} values differ, in {len(names):,} registers"
        yield _heat_map(f"Live-outs of {cut}", note, counts, "register", "lane", names)


def _of_memory(verdict: Verdict, launch: Launch | None) -> Iterator[HeatMap]:
    if not (verdict.outcomes and launch):
        return
    for name, item in launch.memory.items():
        differs = verdict.outcomes[0].memory[name] != verdict.outcomes[1].memory[name]
        note = f"{np.count_nonzero(differs):,} of {item.size:,} bytes differ"
        if not differs.any():
            continue
        if isinstance(item, Image):
            yield _heat_map(f"Image {name}", note, differs.reshape(item.height, item.width, -1).any(axis=2), "y", "x")
            continue
        # One arena can hold every layer's data, so only the stretch with differences is drawn.
        first = int(differs.argmax()) // 128 * 128
        last = len(differs) - int(differs[::-1].argmax())
        width = max(128, 1 << ((last - first).bit_length() + 2) // 2)
        cells = np.full((-(-(last - first) // width), width), -1, np.int8)
        shown = differs[first : first + cells.size]
        cells.reshape(-1)[: len(shown)] = shown
        labels = [f"{first:,}", f"{first + cells.size - width:,}"]
        yield _heat_map(f"Buffer {name}", note, cells, "offset", "byte", labels)


def _heat_map(
    title: str, note: str, counts: NDArray[Any], rows: str, columns: str, labels: list[str] | None = None
) -> HeatMap:
    """`counts` is -1 where there is no value. Neighbours are summed until the map is small enough to draw."""
    cells = np.maximum(counts, 0)
    exists = counts >= 0
    for axis, size in enumerate(counts.shape):
        starts = np.arange(0, size, -(-size // _MOST_CELLS))
        cells = np.add.reduceat(cells, starts, axis, np.int64)
        exists = np.logical_or.reduceat(exists, starts, axis)
    peak = int(cells.max())
    labels = labels or ["0", str(counts.shape[0] - 1)]
    shades = np.where(exists, -(-cells * SHADES // max(peak, 1)), -1)
    across = (columns, "0", str(counts.shape[1] - 1))
    return HeatMap(title, note, (rows, labels[0], labels[-1]), across, shades.tolist(), peak)
