"""Bits as lanes and numbers: unpacking them, and showing two that differ."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from splicer.analysis.uniformity import WARP_LANES
from splicer.numerics.formats import FORMATS, decode, is_nan, ulp_distance


def differ_beyond_nans(first: ArrayLike, second: ArrayLike, bits: int, type_name: str) -> NDArray[np.bool_]:
    """For each pair of values, whether some element differs and is not NaN in both."""
    left, right = elements(first, bits, type_name), elements(second, bits, type_name)
    return np.asarray(((left != right) & ~(is_nan(left, type_name) & is_nan(right, type_name))).any(axis=-1))


def elements(values: ArrayLike, bits: int, type_name: str) -> NDArray[Any]:
    """The codes packed in each value of `bits` bits, along a new last axis, low first."""
    form = FORMATS[type_name]
    shifts = np.arange(0, bits, form.bits, dtype=np.uint64)
    return (np.asarray(values, np.uint64)[..., None] >> shifts).astype(form.dtype)


def lanes_of(masks: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Each mask's bits, along a new last axis."""
    return np.asarray(masks[..., None] >> np.arange(WARP_LANES, dtype=np.uint32) & 1 != 0)


def hexadecimal(value: int, bits: int) -> str:
    return f"0x{value:0{-(-bits // 4)}x}"


def ulps_apart(first: int, second: int, bits: int, type_name: str | None) -> float | None:
    """Of the elements that are furthest apart; None if the type is unknown, or only one of a pair is NaN."""
    if type_name is None:
        return None
    distance = ulp_distance(elements(first, bits, type_name), elements(second, bits, type_name), type_name).max()
    return int(distance) if np.isfinite(distance) else None


def contrast(expected: int, found: int, bits: int, type_name: str | None) -> str:
    """Such as `0x3c01 (1.001) instead of 0x3c00 (1), 1 ulp of f16 apart`."""

    def shown(value: int) -> str:
        if type_name is None:
            return hexadecimal(value, bits)
        digits = 2 + FORMATS[type_name].fraction_bits * 3 // 10
        numbers = decode(elements(value, bits, type_name), type_name)
        return f"{hexadecimal(value, bits)} ({', '.join(f'{number:.{digits}g}' for number in numbers)})"

    ulps = ulps_apart(expected, found, bits, type_name)
    text = f"{shown(found)} instead of {shown(expected)}"
    if ulps is None:
        return text
    unit = "ulp" if ulps == 1 else "ulps"
    return f"{text}, {ulps:,} {unit} of {type_name} apart"
