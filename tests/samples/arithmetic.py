"""The number formats and roundings of the sample models, under `amd` numerics, for finite data.

Nothing here comes from the executor, so that the models check it rather than repeat it. Arrays are float16,
whose NumPy operators round to nearest even after every step; an e4m3 value is a float16 that `q` has rounded.
"""

import numpy as np

from splicer.support.gpus import Gpu
from tests.run import wmma_model

f16, f32, f64 = np.float16, np.float32, np.float64

_CODES = np.arange(127)
_E4M3_MAGNITUDES = np.where(_CODES < 8, _CODES * 2.0**-9, (8 + _CODES % 8) * 2.0 ** (_CODES // 8 - 10))
_E4M3_VALUES = np.concatenate([_E4M3_MAGNITUDES, [np.nan], -_E4M3_MAGNITUDES, [np.nan]]).astype(f16)


def stored_order(channels):
    """The channel that each byte of a token, or each row of a weight matrix, holds."""
    j = np.arange(channels)
    return 32 * (j >> 5) + 2 * ((j & 31) >> 2) + (j & 1) + 16 * ((j >> 1) & 1)


def decode(codes):
    return _E4M3_VALUES[codes]


def q(x):
    """The nearest e4m3 value, ties to even, saturating."""
    x = np.clip(x.astype(f64), -448, 448)
    step = 2.0 ** (np.maximum(np.frexp(x)[1], -5) - 4)
    return (np.rint(x / step) * step).astype(f16)


def encode(x):
    x = q(x)
    return (np.searchsorted(_E4M3_MAGNITUDES, np.abs(x)) + 128 * np.signbit(x)).astype(np.uint8)


def mm(a, b, c=0, gpu=None):
    """c + a b, as WMMA adds it, with a rounding to f16 after each 32 products.

    The steps are slow to model. On gfx12 they lose nothing while all terms are multiples of 2^-18 and stay below 64.
    """
    gpu = gpu or Gpu()
    a, b, total = a.astype(f64), b.astype(f64), np.asarray(c, f16)
    for ks in stored_order(a.shape[-1]).reshape(-1, 32):
        x, y = a[..., ks], b[..., ks, :]
        grains = f64(total) * 2**18
        is_cut = (abs(x) @ abs(y) + abs(total) >= 64) | (grains != np.rint(grains)) | (gpu.generation == 11)
        starts = np.broadcast_to(total, is_cut.shape)[is_cut].view(np.uint16)
        total = (x @ y + total + 0.0).astype(f16)
        if is_cut.any():
            rows = encode(np.broadcast_to(x[..., None, :], (*is_cut.shape, 32))[is_cut])
            columns = encode(np.broadcast_to(y.mT[..., None, :, :], (*is_cut.shape, 32))[is_cut])
            total[is_cut] = wmma_model.mma(gpu, rows, columns, starts, "e4m3", "f16").view(f16)
    return total


def fma(a, b, c):
    """f64 holds enough of an f16 product and sum for the one rounding to be right."""
    return (f64(a) * f64(b) + f64(c)).astype(f16)


def fma32(a, b, c):
    """Rounding the f64 sum to odd keeps the second rounding, to f32, from seeing a false tie."""
    product, addend = f64(f32(a)) * f64(f32(b)), f64(f32(c))
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    moves = (error != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total).astype(f32)


def exp2(x):
    with np.errstate(over="ignore"):
        return np.exp2(f64(x)).astype(f32)


def rcp(x):
    return f32(1) / f32(x)


def rsqrt(x):
    return (1 / np.sqrt(f64(x))).astype(f32)


def snorm8(x):
    """A formatted store: clamp, scale, and round halves away from zero."""
    scaled = f64(np.clip(x, -1, 1) * f32(127))
    return np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int8)


def bilinear(image, x, y):
    """A half-size image at the centre of full-size pixels: weights 3/4 and 1/4 each way, clamped at the edges.

    Ties round away from zero, as on an H100. AMD's sampler is unmeasured, so `amd` numerics assume the same.
    """

    def neighbours(v, size):
        return (np.minimum(v >> 1, size - 1), 0.75), (np.clip((v >> 1) + 2 * (v & 1) - 1, 0, size - 1), 0.25)

    rows, columns = neighbours(y, image.shape[0]), neighbours(x, image.shape[1])
    exact = sum(f64(image[row, column]) * a * b for row, a in rows for column, b in columns)
    return np.nextafter(exact, 2 * exact).astype(f16)
