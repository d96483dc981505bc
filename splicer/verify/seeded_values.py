"""Seeded register values, from the ordinary to the extreme. They are the same on every machine."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Buffer, Fill, Image
from splicer.launch.contents import contents, fill_count
from splicer.launch.model import FILL_BYTES
from splicer.numerics.formats import FORMATS, decode, encode

# Extreme values alone turn a chain of products into NaN throughout, so most regimes hold none or few.
REGIMES = ("moderate", "wide", "few extremes", "moderate", "tiny", "extremes", "any", "wide")
_FEW = 128  # one value in so many
_SCATTERED = 8  # the same, among a launch's floats


def made_up(type_name: str | None, bits: int, regime: str, count: int, seed: int) -> NDArray[np.uint64]:
    """`count` registers of `bits` bits, packed with elements of the type; None is a type that is not known."""
    if bits == 1:
        return _random(count, seed) & np.uint64(1)
    bits = min(bits, 64)
    element = _float_element(type_name, bits)
    width = FORMATS[element].bits if element else bits
    noise, choice = _random(2 * count * bits // width, seed).reshape(2, -1)
    if regime == "any":
        codes = noise
    else:
        codes = _floats(element, regime, noise) if element else _integers(regime, noise, bits)
        edges = np.array(_float_edges(element) if element else _integer_edges(bits), np.uint64)
        is_edge = {"extremes": True, "few extremes": choice % _FEW == 0}.get(regime, False)
        codes = np.where(is_edge, edges[(choice >> 32) % len(edges)], codes)
    packed = (codes & (1 << width) - 1).reshape(count, -1) << np.arange(0, bits, width, dtype=np.uint64)
    return np.asarray(np.bitwise_or.reduce(packed, axis=1))


def scatter_extremes(data: NDArray[np.uint8], item: Buffer | Image, fill: Fill, *, has_huge: bool) -> None:
    """Put extreme values, within the fill's bounds, in place of a few of the random floats that it gave `data`.

    Values above 1 go only in the last quarter, so that most results stay finite.
    """
    if fill.type not in FORMATS or fill.value is not None:
        return
    dtype = FORMATS[fill.type].dtype
    edges = np.array(_float_edges(fill.type), dtype)
    numbers = decode(edges, fill.type)
    is_allowed = ~np.isnan(numbers)
    if fill.min is not None and fill.max is not None:
        is_allowed &= (fill.min <= numbers) & (numbers <= fill.max)
    count = fill_count(item, fill)
    starts = np.arange(0, count - _SCATTERED + 1, _SCATTERED)
    places = starts + (_random(len(starts), fill.seed) % _SCATTERED).astype(np.intp)
    for later in item.fills[item.fills.index(fill) + 1 :]:
        at = fill.offset + places * dtype.itemsize
        end = later.offset + fill_count(item, later) * FILL_BYTES[later.type]
        places = places[(at + dtype.itemsize <= later.offset) | (at >= end)]
    elements = data[fill.offset :][: count * dtype.itemsize].view(dtype)
    small = edges[is_allowed & (np.abs(numbers) <= 1)]
    if len(small):
        elements[places] = np.resize(small, len(places))
    huge = edges[is_allowed & (np.abs(numbers) > 1)]
    late = places[places >= count * 3 // 4]
    if has_huge and len(huge):
        elements[late] = np.resize(huge, len(late))


def _float_element(type_name: str | None, bits: int) -> str | None:
    """The float type to pack a register with, or None for an integer."""
    if not type_name:
        return "e4m3"  # moderate bytes are also moderate as pairs (f16), and finite as fours (f32)
    return type_name if type_name in FORMATS and FORMATS[type_name].bits <= bits else None


def _random(count: int, seed: int) -> NDArray[np.uint64]:
    return contents(Buffer(8 * count, fills=(Fill("u64", seed),))).view("<u8")


def _floats(type_name: str, regime: str, noise: NDArray[np.uint64]) -> NDArray[np.uint64]:
    least = 1 - FORMATS[type_name].bias
    low, high = {"wide": (-8, 4), "tiny": (least - 3, least + 3)}.get(regime, (-2, 1))
    exponents = (noise % (high - low + 1)).astype(np.int32) + low
    numbers = np.ldexp((noise >> 11).astype(np.float64) * 2.0**-52 - 1, exponents)
    return encode(numbers, type_name, saturate=True).astype(np.uint64)


def _integers(regime: str, noise: NDArray[np.uint64], bits: int) -> NDArray[np.uint64]:
    if regime == "wide":  # of every size and either sign
        return (noise.view(np.int64) >> (noise % bits + 64 - bits).view(np.int64)).view(np.uint64)
    return (noise >> 32) % (4 if regime == "tiny" else 64)


def _float_edges(type_name: str) -> list[int]:
    form = FORMATS[type_name]
    smallest_normal = 1 << form.fraction_bits
    one = form.bias << form.fraction_bits
    sizes = [
        0,
        1,
        smallest_normal - 1,
        smallest_normal,
        one - 1,
        one,
        one + 1,
        form.largest,
        form.largest + 1,
        form.nan,
    ]
    # Where conversions to narrower formats saturate.
    sizes += encode([448, 464, 480, 57344, 65504, 65520], type_name).tolist()
    return [sign | size for size, sign in product(sizes, (0, form.nan + 1))]


def _integer_edges(bits: int) -> list[int]:
    powers = [1 << shift for shift in (0, 1, 5, 6, 7, 8, 15, 16, 24, 31, 32, 63) if shift < bits]
    edges: set[int] = set()
    for power in powers:
        edges.update(value % (1 << bits) for value in (power - 1, power, power + 1, -power))
    return sorted(edges)
