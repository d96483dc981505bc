"""The first bytes of a buffer or image.

Random fills must be the same everywhere, so they use SplitMix64 and exact or correctly rounded arithmetic only:
neither NumPy's generators, which may change between releases, nor the host's logarithm.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch.model import FILL_BYTES, Buffer, Fill, Image, TenBitImage
from splicer.numerics import formats
from splicer.support.errors import SpliceError
from splicer.support.exhaustion import reporting_exhaustion
from splicer.support.files import read_bytes

_CHUNK = 1 << 13  # elements made at a time, which keeps the temporaries in cache
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_ALTERNATE = 0x0000FFFF_0000FFFF
_NOISE_PERIOD = 65_521  # a prime, so that no stride meets the same bytes again
_LARGEST_SUM = 8 * 0xFFFF
_TEN_BIT_SHIFTS = np.array([0, 10, 20, 30], np.uint32)
_TEN_BIT_TOPS = np.array([1023, 1023, 1023, 3], np.uint32)


def contents(item: Buffer | Image) -> NDArray[np.uint8]:
    """A fresh, writable array of the item's bytes."""
    with reporting_exhaustion(f"for a buffer or image of {item.size:,} bytes"):
        memory = np.zeros(item.size, np.uint8)
        data = _stored(item)
    if len(data) > item.size:
        raise SpliceError(f"{item.file or 'the data'} holds {len(data):,} bytes, but there is room for {item.size:,}")
    memory[: len(data)] = np.frombuffer(data, np.uint8)
    for fill in item.fills:
        width = FILL_BYTES[fill.type]
        count = fill_count(item, fill)
        for first in range(0, count, _CHUNK):
            made = _elements(fill, count, np.arange(first, min(count, first + _CHUNK), dtype=np.uint64)).view(np.uint8)
            memory[fill.offset + first * width :][: made.size] = made
    return memory


def fill_count(item: Buffer | Image, fill: Fill) -> int:
    return (item.size - fill.offset) // FILL_BYTES[fill.type] if fill.count is None else fill.count


def is_uninitialised(item: Buffer | Image) -> NDArray[np.bool_]:
    """For each byte, whether no file or fill covers it. Those are zeros here, but on a GPU whatever was left there."""
    with reporting_exhaustion(f"for a buffer or image of {item.size:,} bytes"):
        is_bare = np.ones(item.size, np.bool_)
        is_bare[: len(_stored(item))] = False
    for fill in item.fills:
        is_bare[fill.offset :][: fill_count(item, fill) * FILL_BYTES[fill.type]] = False
    return is_bare


def noise(size: int, seed: int) -> NDArray[np.uint8]:
    """Bytes that are never zero, and make a finite number below 2 in every float format."""
    random = _random_words(seed, np.arange(min(size, _NOISE_PERIOD), dtype=np.uint64)).astype(np.uint8)
    with reporting_exhaustion(f"for {size:,} bytes of noise"):
        return np.resize(random & 0x9F | 0x20, size)


def unpack_ten_bits(words: NDArray[np.uint32]) -> NDArray[np.float32]:
    """Words of 10:10:10:2, with red lowest, as rows of four fractions."""
    codes = words[:, None] >> _TEN_BIT_SHIFTS & _TEN_BIT_TOPS
    return np.asarray(np.divide(codes, _TEN_BIT_TOPS, dtype=np.float32), np.float32)


def pack_ten_bits(pixels: NDArray[np.float32]) -> NDArray[np.uint32]:
    fractions = np.clip(np.nan_to_num(pixels), 0, 1)
    codes = np.floor(fractions * _TEN_BIT_TOPS + 0.5).astype(np.uint32)
    return np.asarray(np.bitwise_or.reduce(codes << _TEN_BIT_SHIFTS, axis=1), np.uint32)


def _stored(item: Buffer | Image) -> bytes:
    if not item.file:
        return item.data or b""
    data = read_bytes(item.file)
    if isinstance(item, TenBitImage):
        return unpack_ten_bits(np.frombuffer(data, np.uint32, len(data) // 4)).tobytes()
    return data


def _elements(fill: Fill, count: int, indices: NDArray[np.uint64]) -> NDArray[Any]:
    bits = np.dtype(f"<u{FILL_BYTES[fill.type]}")
    is_float = fill.type in formats.FORMATS
    if fill.value is not None:
        code = formats.encode(fill.value, fill.type) if is_float else int(fill.value) % (1 << 8 * bits.itemsize)
        return np.full(indices.size, code, bits)
    if fill.mean is not None or fill.std is not None:
        sums = _bell_sums(fill.seed, indices)
        return _bell_table(fill)[sums.view(np.int64)] if count > _LARGEST_SUM else _bell(fill, sums)
    words = _random_words(fill.seed, indices)
    if fill.min is None or fill.max is None:
        return words.astype(bits)
    if is_float:
        share = (words >> 11).astype(np.float64) * 2.0**-53
        return formats.encode(fill.min * (1 - share) + fill.max * share, fill.type, saturate=True)
    choices = int(fill.max) - int(fill.min) + 1
    return ((words % choices if choices < 1 << 64 else words) + int(fill.min) % (1 << 64)).astype(bits)


def _bell_sums(seed: int, indices: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Sums of eight random 16-bit numbers, which are close to normal and end at 4.9 deviations."""
    first = _random_words(seed, 2 * indices)
    second = _random_words(seed, 2 * indices + 1)
    pairs = sum((words & _ALTERNATE) + (words >> 16 & _ALTERNATE) for words in (first, second))
    return np.asarray(pairs * 0x1_0000_0001 >> 32)


def _bell(fill: Fill, sums: NDArray[np.uint64]) -> NDArray[Any]:
    standard = (sums.astype(np.float64) - _LARGEST_SUM // 2) / math.sqrt(8 * (2.0**32 - 1) / 12)
    numbers = standard * (1.0 if fill.std is None else fill.std) + (fill.mean or 0.0)
    if fill.type in formats.FORMATS:
        return formats.encode(numbers, fill.type, saturate=True)
    whole = np.iinfo(f"{'u' if fill.type[0] == 'u' else 'i'}{FILL_BYTES[fill.type]}")
    top = math.floor(math.nextafter(whole.max + 1, 0))
    return np.asarray(np.clip(np.rint(numbers), whole.min, top), whole.dtype)


@lru_cache(maxsize=1)
def _bell_table(fill: Fill) -> NDArray[Any]:
    """A long fill has more elements than there are sums, so each sum is converted once."""
    return _bell(fill, np.arange(_LARGEST_SUM + 1, dtype=np.uint64))


def _random_words(seed: int, indices: NDArray[np.uint64]) -> NDArray[np.uint64]:
    words = indices * _GOLDEN_GAMMA
    words += _start(seed)
    return _mix(words)


@lru_cache(maxsize=1)
def _start(seed: int) -> int:
    """Mixed, so that seeds 1 and 2 share no stretch."""
    return (int(_mix(np.array([seed % (1 << 64)], np.uint64))[0]) + _GOLDEN_GAMMA) % (1 << 64)


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """In place."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> shift
        words *= multiplier
    words ^= words >> 31
    return words
