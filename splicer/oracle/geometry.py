"""A stage as a matrix: the row and column of every element that a warp holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.analysis.uniformity import WARP_LANES
from splicer.numerics.dense_fragments import fragment_layout
from splicer.numerics.formats import FORMATS, decode
from splicer.plan.probes.records import Record
from splicer.plan.probes.stages import StageTile
from splicer.ptx import TYPE_BITS, is_signed

Indices = NDArray[np.int64]
_AXES = {"a": "mk", "b": "kn", "c": "mn", "d": "mn"}


@dataclass(frozen=True)
class Geometry:
    """`rows` and `columns` are indexed by lane and element. Without a known layout, they are those two themselves."""

    type: str
    bits: int
    rows: Indices
    columns: Indices
    is_matrix: bool

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.rows.max()) + 1, int(self.columns.max()) + 1

    @property
    def float_type(self) -> str | None:
        return self.type if self.type in FORMATS else None

    def elements(self, words: NDArray[np.uint32]) -> NDArray[Any]:
        """[..., lane, word] as [..., lane, element], still as bit patterns. One smaller than a byte gets a byte."""
        if self.bits >= 8:
            return np.ascontiguousarray(words, "<u4").view(f"<u{self.bits // 8}")
        parts = words[..., None] >> np.arange(0, 32, self.bits) & (1 << self.bits) - 1
        return np.asarray(parts, np.uint8).reshape(*words.shape[:-1], 32 * words.shape[-1] // self.bits)

    def word_of(self, element: int) -> int:
        return element * self.bits // 32

    def matrices(self, elements: NDArray[Any], empty: float = 0) -> NDArray[Any]:
        """[..., lane, element] as [..., row, column]. A product that is not dense leaves places `empty`."""
        made = np.full((*elements.shape[:-2], *self.shape), empty, elements.dtype)
        made[..., self.rows, self.columns] = elements
        return made

    def numbers(self, elements: NDArray[Any]) -> NDArray[Any]:
        """In a NumPy type that holds every value exactly."""
        if self.float_type:
            return decode(elements, self.type).astype(np.float64 if self.bits == 64 else np.float32)
        if self.type == "s4":
            return np.asarray((elements << 4).view(np.int8) >> 4)
        return elements.view(f"<i{self.bits // 8}") if is_signed(self.type) else elements


def geometry_of(record: Record) -> Geometry:
    type_name = {"tf32": "f32"}.get(record.type or "", record.type or "b32")
    bits = TYPE_BITS.get(type_name, 0)
    is_packed_factor = bits in (1, 4) and bool(record.tiles)
    if not (bits in (8, 16, 32, 64) or is_packed_factor) or 32 * record.words % bits:
        type_name = "b32"
        bits = 32
    if record.tiles and all(_is_known(tile, record.tiles[0].type, bits) for tile in record.tiles):
        rows, columns = np.concatenate([_places(tile, bits) for tile in record.tiles], axis=-1)
        return Geometry(type_name, bits, rows, columns, True)
    rows, columns = np.indices((WARP_LANES, 32 * record.words // bits))
    return Geometry(type_name, bits, rows, columns, False)


def _is_known(tile: StageTile, type_name: str, bits: int) -> bool:
    """Whether it is a fragment that holds each element of its matrix once, unlike those of m8n8k4 on halves."""
    is_full = tile.rows * tile.columns * bits == WARP_LANES * 32 * tile.words
    return tile.matrix in _AXES and tile.type == type_name and TYPE_BITS.get(tile.type) == bits and is_full


def _places(tile: StageTile, bits: int) -> Indices:
    """[row or column, lane, element]"""
    layout = fragment_layout(tile.matrix, tile.rows, tile.columns, bits)
    lanes, elements = np.indices((WARP_LANES, 32 * tile.words // bits))
    places = dict(
        zip(_AXES[tile.matrix], (np.full_like(lanes, tile.row), np.full_like(lanes, tile.column)), strict=True)
    )
    for numbers, names in ((lanes, layout.lanes), (elements, (*layout.elements, *layout.words))):
        for bit, name in enumerate(names):
            places[name[0]] += (numbers >> bit & 1) << int(name[1:])
    return np.stack(list(places.values()))
