"""Operands for probes: every pair of a type's edge values, then seeded random ones."""

import numpy as np

from splicer.launch import Buffer, Fill
from splicer.launch.contents import contents
from splicer.numerics.formats import FORMATS, encode
from splicer.ptx import TYPE_BITS

EDGES, THREADS = 32, 2048
_PACKED = {"quad": ("e4m3", 4), **{f"{t}x2": (t, 2) for t in ("f16", "bf16", "e4m3", "e5m2", "u16", "s16")}}


def width(kind):
    return 32 if kind in ("count", "pred") or kind.endswith("quad") else TYPE_BITS[kind.removeprefix("mild ")]


def seeded(type_name, count, seed, **distribution):
    size = width(type_name) // 8
    return contents(Buffer(count * size, fills=(Fill(type_name, seed, **distribution),))).view(f"<u{size}").astype("u8")


def operand(kind, position, seed=0):
    """THREADS values. The first two operands' edges meet in every combination."""
    seed = 1000 * seed + position
    is_mild, kind = kind.startswith("mild"), kind.removeprefix("mild ")
    if kind in _PACKED:
        part, count = _PACKED[kind]
        parts = (operand("mild " * is_mild + part, position + i * (position < 2), seed + i + 1) for i in range(count))
        return sum(values << np.uint64(i * width(part)) for i, values in enumerate(parts))
    if is_mild:
        return seeded(kind, THREADS, seed, std=1.5)
    index = np.arange(EDGES * EDGES)
    picks = [index, index // EDGES, index * 7 + index // EDGES * 3, index * 5 + index // EDGES * 11][
        position % 4
    ] % EDGES
    edges, rest = (_floats if kind in FORMATS else _integers)(kind, THREADS - len(index), seed)
    return np.concatenate([np.resize(np.array(edges, "u8"), EDGES)[picks], rest])


def _integers(kind, count, seed):
    bits = width(kind)
    if kind == "pred":
        return [0] * 13 + [1] * 19, np.concatenate(
            [seeded("u32", count - 64, seed, min=0, max=1), np.arange(64, dtype="u8") // 32]
        )
    if kind == "count":
        edges = [0, 1, 2, 7, 8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 127, 128, 255, 256, 257, 288, 1 << 31]
        return [*edges, (1 << 32) - 1], seeded("u32", count, seed, min=0, max=70)
    top = 1 << bits - 1
    edges = [0, 1, 2, 3, -1, -2, top, top - 1, top + 1, 127, 128, 255, 256, -128, -129, 32767, 32768, 65535, 65536]
    edges += [-32768, -32769, 65519, 65520, 2049, (1 << 24) + 1, (1 << 23), (1 << 31), (1 << 32) - 1, (1 << 53) + 1]
    edges += [(1 << 62) + (1 << 38) + 1, -(1 << 31) - 1, 0x80808080_7F7F7F7F]
    rest = seeded(f"u{bits}", count, seed)
    rest[::3] >>= seeded("u8", count, seed + 500, min=0, max=bits - 1)[::3]
    return [edge % (1 << bits) for edge in edges], rest


def _floats(kind, count, seed):
    form = FORMATS[kind]
    sign, least_normal, infinity = form.nan + 1, 1 << form.fraction_bits, form.largest + 1
    one = form.bias << form.fraction_bits
    signed = [
        0,
        1,
        least_normal - 1,
        least_normal,
        one,
        one - 1,
        form.largest,
        infinity,
        *map(int, encode([0.5, 2.5], kind)),
    ]
    numbers = encode([1.5, 3, 464, 65520, 2.0**31, -(2.0**63), 2.0**-10, 255.5], kind)
    edges = [*signed, *(code | sign for code in signed), *map(int, numbers), one + 1]
    edges += [form.nan, min(infinity + 1, form.nan), sign | infinity | least_normal // 2 | 1]
    rest = seeded(f"u{form.bits}", count, seed)
    for start, deviation in ((1, 2.0), (2, 3000.0), (3, 2.0**-14)):
        rest[start::4] = seeded(kind, count, seed + 100 * start, std=deviation)[start::4]
    rest[::16] &= np.uint64(sign | 4 * least_normal - 1)  # near the subnormals
    rest[2::8] &= ~np.uint64((1 << form.fraction_bits // 2 + 1) - 1)  # short, so that ties occur
    return edges, rest
