"""How gfx11 and gfx12 add up a WMMA, in NumPy, from the rules in docs/internals/executor.md.

Factors are codes, [..., k], and broadcast against each other. C and the result are the accumulator's codes.
"""

import numpy as np

from splicer.numerics.formats import FORMATS, decode, encode

NONE = -900
LEAST = {"e4m3": -6, "e5m2": -14, "f16": -14, "bf16": -126, "f32": -126}
# From a NaN factor; from an invalid operation; and the bit that quiets C.
NANS = {"f32": (0xFFC00A3D, 0xFFC00000, 0x400000), "f16": (0xFE3D, 0xFE00, 0x200), "bf16": (0xFFFD, 0xFFC0, 0x40)}


def _exponent(x, least=NONE):
    return np.maximum(np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, NONE), least)


def _floor_to(x, unit):
    return np.ldexp(np.floor(np.ldexp(x, -unit)), unit)


def _without_subnormals(x):
    return np.where(abs(x) < 2.0**-126, x * 0, x)


def _gfx11_sum(products, c, unit):
    sizes = _floor_to(abs(products), unit[..., None])
    opposed = np.signbit(products) != np.signbit(c)[..., None]
    total = _floor_to(abs(c), unit) + np.where(opposed, -sizes - np.ldexp(1.0, unit[..., None]), sizes).sum(-1)
    is_subnormal = abs((total * 2.0**64).astype("f4")) < 2.0**-62
    return np.where(is_subnormal, 0, np.where(np.signbit(c), -total, total))


def _gfx12_sum(products, units, c, unit):
    total = np.where((abs(c) < np.ldexp(1.0, unit)) & (unit > -126), 0, _floor_to(c, unit))
    for group, own in zip(np.split(products, 2, -1), np.split(units, 2, -1), strict=True):
        total = total + _floor_to(_floor_to(group, own.max(-1, keepdims=True)).sum(-1), unit)
    return total


def _rounded(total, sums):
    codes = encode(total, "f16" if sums == "f16" else "f32")
    codes = np.where(decode(codes, "f16" if sums == "f16" else "f32") == 0, 0, codes).astype("<u4")
    return codes >> 16 if sums == "bf16" else codes


@np.errstate(all="ignore")
def wmma(generation, a, b, c, types, sums="f32"):
    """k is in the order of the steps."""
    x, y = (decode(codes.astype(FORMATS[name].dtype), name) for codes, name in zip((a, b), types, strict=True))
    if generation == 11:
        x, y = _without_subnormals(x), _without_subnormals(y)
    is_fp8 = FORMATS[types[0]].bits == 8
    from_nan, invalid, quiet = NANS[sums]
    invalid = from_nan if is_fp8 else invalid
    least = NONE if generation == 11 and sums != "f16" else LEAST[sums]
    all_units = np.where(x * y == 0, NONE, _exponent(x, LEAST[types[0]]) + _exponent(y, LEAST[types[1]]) - 24)
    for ks in np.arange(16).reshape(-1, 2 if generation == 11 else 8 if is_fp8 else 4):
        products, units = x[..., ks] * y[..., ks], all_units[..., ks]
        before = decode(c.astype(FORMATS[sums].dtype), sums)
        before = _without_subnormals(before) if generation == 11 else before
        unit = np.maximum(units.max(-1), _exponent(before, least) - 26)
        total = _gfx11_sum(products, before, unit) if generation == 11 else _gfx12_sum(products, units, before, unit)
        plain = products.sum(-1) + before
        has_nan = (np.isnan(x[..., ks]) | np.isnan(y[..., ks])).any(-1)
        c = np.select(
            [has_nan, np.isnan(products.sum(-1)), np.isnan(before), np.isnan(plain)],
            [from_nan, invalid, c.astype(np.int64) | quiet, invalid],
            _rounded(np.where(np.isinf(plain), plain, total), sums),
        ).astype(FORMATS[sums].dtype)
    return c


def order_of_k(gpu, inputs):
    """The k of each step in turn, in d4r's translation of `mma`."""
    if FORMATS[inputs].bits == 16:
        return (
            np.arange(16) if gpu.generation == 11 else np.array([0, 1, 8, 9, 4, 5, 12, 13, 2, 3, 10, 11, 6, 7, 14, 15])
        )
    if gpu.generation == 11:
        return np.array([0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15])
    return np.arange(16) if gpu.native_fp8 else np.r_[0:4, 8:12, 4:8, 12:16]


@np.errstate(all="ignore")
def mma(gpu, a, b, c, inputs, accumulator):
    """d4r's translation, with its widening, scaling and padding spelled out."""
    order = order_of_k(gpu, inputs)
    scale = 1.0
    if FORMATS[inputs].bits == 8 and not gpu.native_fp8:
        scale = 2.0**-8 if (inputs, accumulator) == ("e4m3", "f16") else 1.0
        a, b = (encode(decode(codes, inputs) * scale, "f16") for codes in (a, b))
        inputs = "f16"
    if a.shape[-1] == 8:
        a, b = (np.concatenate([codes, codes * 0], -1) for codes in (a, b))
    if accumulator == "f16":
        c = encode(decode(c, "f16") * scale**2, "f32")
    for first in range(0, a.shape[-1], 16):
        c = wmma(gpu.generation, a[..., first + order], b[..., first + order], c, (inputs, inputs))
    return encode(decode(c, "f32") / scale**2, "f16") if accumulator == "f16" else c
