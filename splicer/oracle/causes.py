"""Recognising the usual mistakes in a stage that differs. Each cause explains every difference, or is not named."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.oracle.geometry import Indices
from splicer.oracle.stage import StageComparison

_BothSides = tuple[NDArray[Any], NDArray[Any]]
_TILE_SIDES = (8, 16, 32)


@dataclass(frozen=True)
class Cause:
    code: str
    message: str


def find_causes(stage: StageComparison) -> list[Cause]:
    return [*_of_values(stage), *_of_order(stage), *_of_extent(stage)] if stage.differing else []


def _of_values(stage: StageComparison) -> Iterator[Cause]:
    expected, found = stage.expected[stage.differs], stage.found[stage.differs]
    sign = 1 << stage.geometry.bits - 1
    if stage.geometry.float_type and stage.ulps.max() == 0:
        yield Cause("zero-or-nan-bits", "the numbers are equal; only a zero's sign or a NaN's bits differ")
    elif stage.geometry.float_type and stage.ulps.max() == 1:
        advice = "look for a fused or a doubled rounding, or another order of summing"
        yield Cause("one-rounding-step", f"no value is more than one rounding step away: {advice}")
    elif stage.geometry.float_type and ((expected ^ found) == sign).all():
        yield Cause("sign-flipped", "every wrong value has only the wrong sign")
    elif not found.any():
        yield Cause("zeroed", "every wrong value is zero")


def _of_order(stage: StageComparison) -> Iterator[Cause]:
    wrong = stage.differs.any(axis=(1, 2))
    held = [np.where(stage.is_paired[wrong][..., None], side[wrong], 0) for side in (stage.expected, stage.found)]
    if stage.geometry.is_matrix:
        matrices = stage.geometry.matrices(held[0]), stage.geometry.matrices(held[1])
        if how := _transposition(matrices):
            yield Cause("transposed", f"the values are right but transposed: {how}")
        for axis, name in ((1, "row"), (2, "column")):
            yield from _permuted(matrices, axis, name)
    yield from _permuted((held[0], held[1]), 1, "lane")
    expected, found = (side.view(np.uint8).reshape(*side.shape[:2], stage.record.words, -1) for side in held)
    yield from _permuted((expected, found), 2, "word")


def _transposition(matrices: _BothSides) -> str | None:
    expected, found = matrices
    samples, rows, columns = expected.shape
    flipped = expected.swapaxes(1, 2).reshape(expected.shape), expected.reshape(samples, columns, rows).swapaxes(1, 2)
    if any(np.array_equal(found, candidate) for candidate in flipped):
        return "the whole matrix"
    for side in (side for side in _TILE_SIDES if rows % side == columns % side == 0):
        before, after = (matrix.reshape(samples, rows // side, side, columns // side, side) for matrix in matrices)
        if ((after == before).all(axis=(2, 4)) | (after == before.swapaxes(2, 4)).all(axis=(2, 4))).all():
            return f"within tiles of {side}x{side}"
    return None


def _permuted(pair: _BothSides, axis: int, name: str) -> Iterator[Cause]:
    """One reordering along the axis must turn every sample of the one side into the other's."""
    expected = [part.tobytes() for part in np.moveaxis(pair[0], axis, 0)]
    found = [part.tobytes() for part in np.moveaxis(pair[1], axis, 0)]
    if sorted(expected) != sorted(found):
        return
    moved = [index for index, part in enumerate(found) if part != expected[index]]
    for mask in range(1, len(found)):
        if all(index ^ mask < len(found) and found[index] == expected[index ^ mask] for index in moved):
            rule = f"{name} i holds what {name} i ^ {mask} should"
            break
    else:
        rule = ", ".join(f"{index} holds {expected.index(found[index])}'s" for index in moved[:4])
        if len(moved) > 4:
            rule += ", ..."
    yield Cause(
        f"{name}s-permuted", f"the values are right but {len(moved)} of {len(found)} {name}s are permuted: {rule}"
    )


def _of_extent(stage: StageComparison) -> Iterator[Cause]:
    samples = np.asarray(stage.differs.any(axis=(1, 2)))
    places = np.asarray(stage.differs.any(axis=0))
    geometry = stage.geometry
    axes: dict[str, tuple[Indices, NDArray[np.bool_]]] = {
        "warp": (stage.warp, samples),
        "block": (stage.block, samples),
        "lane": (np.arange(len(places)), np.asarray(places.any(axis=1))),
    }
    if geometry.is_matrix:
        axes |= {"row": (geometry.rows, places), "column": (geometry.columns, places)}
    for name, (numbers, is_wrong) in axes.items():
        wrong = np.unique(numbers[is_wrong])
        if len(wrong) == 1 < len(np.unique(numbers)):
            yield Cause(f"one-{name}", f"only {name} {wrong[0]} is wrong")
