"""The first bytes of a buffer or image.

Random fills must be the same everywhere, so they use SplitMix64 and exact or correctly rounded arithmetic only:
neither NumPy's generators, which may change between releases, nor the host's logarithm.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch.model import FILL_BYTES, Buffer, Fill, Image
from splicer.numerics import formats
from splicer.support.errors import SpliceError
from splicer.support.files import read_bytes

_CHUNK = 1 << 16  # elements made at a time, which keeps the temporaries in cache
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def contents(item: Buffer | Image) -> NDArray[np.uint8]:
    """A fresh, writable array of the item's bytes."""
    memory = np.zeros(item.size, np.uint8)
    data = read_bytes(item.file) if item.file else item.data or b""
    if len(data) > item.size:
        raise SpliceError(f"{item.file or 'the data'} holds {len(data):,} bytes, but there is room for {item.size:,}")
    memory[: len(data)] = np.frombuffer(data, np.uint8)
    for fill in item.fills:
        width = FILL_BYTES[fill.type]
        count = (item.size - fill.offset) // width if fill.count is None else fill.count
        for first in range(0, count, _CHUNK):
            made = _elements(fill, np.arange(first, min(count, first + _CHUNK), dtype=np.uint64)).view(np.uint8)
            memory[fill.offset + first * width :][: made.size] = made
    return memory


def _elements(fill: Fill, indices: NDArray[np.uint64]) -> NDArray[Any]:
    bits = np.dtype(f"<u{FILL_BYTES[fill.type]}")
    is_float = fill.type in formats.FORMATS
    if fill.value is not None:
        code = formats.encode(fill.value, fill.type) if is_float else int(fill.value) % (1 << 8 * bits.itemsize)
        return np.full(indices.size, code, bits)
    if fill.mean is not None or fill.std is not None:
        numbers = _bell(fill.seed, indices) * (1.0 if fill.std is None else fill.std) + (fill.mean or 0.0)
        if is_float:
            return formats.encode(numbers, fill.type, saturate=True)
        whole = np.iinfo(f"{'u' if fill.type[0] == 'u' else 'i'}{bits.itemsize}")
        top = math.nextafter(whole.max + 1, 0)
        return np.clip(np.rint(numbers), whole.min, math.floor(top)).astype(whole.dtype).view(bits)
    words = _random_words(fill.seed, indices)
    if fill.min is None or fill.max is None:
        return words.astype(bits)
    if is_float:
        share = (words >> 11).astype(np.float64) * 2.0**-53
        return formats.encode(fill.min * (1 - share) + fill.max * share, fill.type, saturate=True)
    choices = int(fill.max) - int(fill.min) + 1
    return ((words % choices if choices < 1 << 64 else words) + int(fill.min) % (1 << 64)).astype(bits)


def _bell(seed: int, indices: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Mean 0 and deviation 1: the sum of eight uniform numbers, which is close to normal and ends at 4.9."""
    total = np.zeros(indices.size, np.uint64)
    for words in (_random_words(seed, 2 * indices), _random_words(seed, 2 * indices + 1)):
        for shift in (0, 16, 32, 48):
            total += (words >> shift) & 0xFFFF
    return (total.astype(np.float64) - 4 * 0xFFFF) / math.sqrt(8 * (2.0**32 - 1) / 12)


def _random_words(seed: int, indices: NDArray[np.uint64]) -> NDArray[np.uint64]:
    start = _mix(np.array([seed % (1 << 64)], np.uint64))  # mixed, so that seeds 1 and 2 share no stretch
    return _mix(start + (indices + 1) * _GOLDEN_GAMMA)


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return words ^ (words >> 31)
