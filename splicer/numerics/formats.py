"""Float formats as NumPy codecs: bit patterns to numbers and back, and distances in units in the last place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class FloatFormat:
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True  # e4m3 spends its top exponent on numbers, and keeps one code a sign for NaN

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"<u{self.bits // 8}")

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def nan(self) -> int:
        """The NaN that NVIDIA's arithmetic gives, which is also the mask of a code's magnitude."""
        return (1 << self.bits - 1) - 1

    @property
    def largest(self) -> int:
        """The code of the largest finite number."""
        return self.nan - (1 << self.fraction_bits if self.has_infinity else 1)

    @property
    def last_before_nan(self) -> int:
        return self.largest + 1 if self.has_infinity else self.largest


FORMATS = {
    "e4m3": FloatFormat(4, 3, has_infinity=False),
    "e5m2": FloatFormat(5, 2),
    "f16": FloatFormat(5, 10),
    "bf16": FloatFormat(8, 7),
    "f32": FloatFormat(8, 23),
    "f64": FloatFormat(11, 52),
}


def decode(codes: ArrayLike, type_name: str) -> NDArray[np.float64]:
    """The exact value of each bit pattern."""
    form = FORMATS[type_name]
    bits = np.asarray(codes).astype(form.dtype)
    if type_name in ("f16", "f32", "f64"):
        with np.errstate(invalid="ignore"):
            return bits.view(f"<f{form.bits // 8}").astype(np.float64)
    magnitude = bits.astype(np.int32) & form.nan
    exponent = np.maximum(magnitude >> form.fraction_bits, 1)
    significand = magnitude - ((exponent - 1) << form.fraction_bits)
    value = np.ldexp(significand.astype(np.float64), exponent - form.bias - form.fraction_bits)
    beyond = np.where(form.has_infinity & (magnitude == form.largest + 1), np.inf, np.nan)
    return np.where(magnitude > form.largest, beyond, value) * np.where(bits > form.nan, -1.0, 1.0)


def encode(values: ArrayLike, type_name: str, *, saturate: bool = False) -> NDArray[Any]:
    """Round once, to nearest even. Overflow gives infinity, or the largest number if asked or if there is none."""
    form = FORMATS[type_name]
    numbers = np.asarray(values, dtype=np.float64)
    if type_name == "f64":
        return numbers.astype("<f8").view(form.dtype)
    size = np.minimum(np.nan_to_num(np.abs(numbers)), 2.0**200)
    exponent = np.frexp(np.maximum(size, 2.0 ** (1 - form.bias)))[1] - 1
    steps = np.rint(np.ldexp(size, form.fraction_bits - exponent)).astype(np.int64)
    magnitude = steps + ((exponent.astype(np.int64) + form.bias - 1) << form.fraction_bits)
    magnitude = np.minimum(magnitude, form.largest if saturate else form.last_before_nan)
    sign = np.where(np.signbit(numbers), form.nan + 1, 0)
    codes = np.where(np.isnan(numbers), form.nan, sign + magnitude)
    return codes.astype(form.dtype)


def is_nan(codes: ArrayLike, type_name: str) -> NDArray[np.bool_]:
    form = FORMATS[type_name]
    return np.asarray((np.asarray(codes).astype(form.dtype) & form.nan) > form.last_before_nan)


def ulp_distance(first: ArrayLike, second: ArrayLike, type_name: str) -> NDArray[np.float64]:
    """How many steps lie between two bit patterns. Both zeros are one place; NaN is infinitely far from a number."""
    form = FORMATS[type_name]
    a, b = (np.asarray(codes).astype(form.dtype).astype(np.uint64) for codes in (first, second))
    size_a = a & form.nan
    size_b = b & form.nan
    same_side = np.maximum(size_a, size_b) - np.minimum(size_a, size_b)
    steps = np.where((a > form.nan) == (b > form.nan), same_side, size_a + size_b).astype(np.float64)
    nan_a = is_nan(a, type_name)
    nan_b = is_nan(b, type_name)
    return np.where(nan_a | nan_b, np.where(nan_a & nan_b, 0.0, np.inf), steps)
