"""Arithmetic shims against NumPy and exact fractions."""

import numpy as np
import pytest

from splicer.numerics.formats import FORMATS, decode, encode
from splicer.retarget import Flavor
from tests.retarget import probes
from tests.run import wmma_model

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
# The GPU's shims are plain PTX, so the CPU can run them too.
BOTH_FLAVORS = pytest.mark.parametrize("flavor", [Flavor.CPU, Flavor.GPU], ids=["cpu", "gpu"])


def signed(value, bits):
    return value % 2**bits - (2**bits if value >> bits - 1 & 1 else 0)


def perm(high, low, selectors):
    source = (high << 32 | low).to_bytes(8, "little")
    table = [*source, *(255 * (source[byte] > 127) for byte in (1, 3, 5, 7)), 0, *[255] * 243]
    return int.from_bytes(bytes(table[selector] for selector in selectors.to_bytes(4, "little")), "little")


def test_bytes_and_fields():
    x = probes.words()
    for (a, b, c), found in zip(x[:, :3].tolist(), probes.run("bytes", x).tolist(), strict=True):
        offset, width = b % 32, c % 32
        expected = [
            perm(a, b, c & 0x0F0F1F0F),
            perm(a, b, 0x0C0B0500),
            (a << 32 | b) >> c % 32,
            (a << 32 | b) >> c % 4 * 8,
            (a >> offset) % 2**width,
            signed(signed(a, 32) >> offset, width) if width else 0,
            c + sum(signed(a >> shift, 8) * (b >> shift & 255) for shift in (0, 8, 16, 24)),
            a << b % 32,
        ]
        assert found == [value % 2**32 for value in expected]


def test_fp8_overflows_to_nan_and_bf8_to_infinity():
    x = probes.edge_floats()
    y = probes.run("fp8", x)
    values, signs = decode(x[:, :2], "f32"), x[:, :2] >> 31 << 7
    fp8 = np.where(np.abs(values) <= 464, encode(values, "e4m3"), signs | 0x7F)
    bf8 = encode(values, "e5m2") | signs
    assert np.array_equal(y[:, 0], x[:, 2] & 0xFFFF0000 | fp8[:, 1] << 8 | fp8[:, 0])
    assert np.array_equal(y[:, 1], x[:, 2] & 0xFFFF | bf8[:, 1] << 24 | bf8[:, 0] << 16)
    widened = [(2, "e4m3"), (3, "e4m3"), (0, "e5m2"), (1, "e5m2"), (1, "e4m3"), (3, "e5m2")]
    for column, (byte, name) in enumerate(widened, 2):
        assert np.array_equal(y[:, column], encode(decode(x[:, 3] >> 8 * byte & 255, name), "f32"))


@BOTH_FLAVORS
@pytest.mark.parametrize(("name", "inputs"), [("f32", probes.edge_floats), ("f16", probes.every_half)])
def test_approximate_functions_round_correctly_and_only_f32_flushes(name, inputs, flavor):
    def flushed(codes):
        return np.where(codes & 0x7F800000, codes, codes & 0x80000000) if name == "f32" else codes

    x = inputs()
    y = probes.run(f"functions_{name}", x, flavor=flavor)
    values = decode(flushed(x[:, 0]), name)
    for column, function in enumerate([np.reciprocal, lambda v: 1 / np.sqrt(v), np.sqrt, np.exp2, np.log2]):
        assert np.array_equal(y[:, column], flushed(encode(function(values), name))), column


def ordered(values):
    """Sorted along the last axis, with -0 before +0 and NaN last."""
    return np.take_along_axis(values, np.lexsort((~np.signbit(values), values)), -1)


def test_exact_float_functions():
    x = probes.special_floats()
    y = probes.run("floats", x)
    a, b, c = (abc := decode(x[:, :3], "f32")).T
    nearest = encode(abc[:, :2], "f16")
    toward_zero = nearest - (np.abs(decode(nearest, "f16")) > np.abs(abc[:, :2]))
    halves = ordered(decode(x[:, 4:6].copy().view("<u2"), "f16").reshape(-1, 2, 2).swapaxes(1, 2))
    expected = [
        toward_zero,
        encode(np.where(np.isnan(abc).any(1), ordered(abc)[:, 0], ordered(abc)[:, 1]), "f32"),
        encode(np.ldexp(a, x[:, 3].view("<i4") >> 23), "f32"),
        encode(np.where(np.isnan(a) | np.isnan(b), np.nan, ordered(abc[:, :2])[:, 0]), "f32"),
        encode(halves[..., 1], "f16"),
        encode(halves[..., 0], "f16"),
        encode(a, "f32"),
        encode(decode(encode(a * b, "f32"), "f32") + c, "f32"),
    ]
    for column, codes in enumerate(expected):
        assert np.array_equal(y[:, column], np.ascontiguousarray(codes).view("<u4").ravel()), column


def lines(words, dtype, gpu):
    """[warp, row or column, k]: on gfx11 a lane holds all 16 k, on gfx12 each half of the wave holds 8."""
    codes = words.copy().view(dtype).reshape(len(words) // 32, 2, 16, -1)
    return codes[:, 0, :, :16] if gpu == "gfx1100" else np.concatenate([codes[:, 0, :, :8], codes[:, 1, :, :8]], -1)


def in_steps(words, name, gpu):
    """`lines`, with k in the order in which it is added. gfx12 takes two registers from each half-wave in turn."""
    codes = lines(words, FORMATS[name].dtype, gpu)
    return codes[..., np.r_[0:4, 8:12, 4:8, 12:16]] if gpu == "gfx1201" and FORMATS[name].bits == 16 else codes


def matrix(words, gpu):
    """[warp, row, column] of C or D."""
    by_lane = words.reshape(-1, 2, 16, 8)
    return by_lane.transpose((0, 3, 1, 2) if gpu == "gfx1100" else (0, 1, 3, 2)).reshape(-1, 16, 16)


@BOTH_FLAVORS
@pytest.mark.parametrize(("gpu", "kind"), [(gpu, kind) for gpu, kinds in probes.WMMA_KINDS.items() for kind in kinds])
def test_wmma_rounds_as_the_hardware_does(gpu, kind, flavor):
    x = probes.wmma_operands(gpu, kind)
    types = probes.wmma_types(kind)
    a, b = (in_steps(x[:, first : first + 8], name, gpu) for first, name in zip((0, 8), types, strict=True))
    expected = wmma_model.wmma(int(gpu[3:5]), a[:, :, None], b[:, None], matrix(x[:, 16:], gpu), types)
    assert np.array_equal(matrix(probes.run(f"wmma_{kind}", x, gpu, flavor), gpu), expected)


@BOTH_FLAVORS
@pytest.mark.parametrize("name", ["f16", "bf16"])
@pytest.mark.parametrize("gpu", probes.WMMA_KINDS)
def test_wmma_with_16_bit_sums(gpu, name, flavor):
    """The probe for gfx11 has them in the upper halves, and is tied."""
    x = probes.wmma_operands(gpu, name)
    a, b = (in_steps(x[:, first : first + 8], name, gpu) for first in (0, 8))
    before, after = x[:, 16:].copy().view("<u2"), probes.run(f"narrow_wmma_{name}", x, gpu, flavor).view("<u2")
    sums = slice(1, 16, 2) if gpu == "gfx1100" else slice(8)
    expected = wmma_model.wmma(
        int(gpu[3:5]), a[:, :, None], b[:, None], matrix(before[:, sums], gpu), (name, name), name
    )
    assert np.array_equal(matrix(after[:, sums], gpu), expected)
    assert gpu != "gfx1100" or np.array_equal(after[:, ::2], before[:, ::2])


@pytest.mark.parametrize("gpu", probes.WMMA_KINDS)
def test_integer_wmma(gpu):
    x = probes.wmma_operands(gpu, "iu8")
    a, b = lines(x[:, :8], "i1", gpu).astype(int), lines(x[:, 8:16], "u1", gpu).astype(int)
    expected = (a @ b.swapaxes(1, 2) + matrix(x[:, 16:], gpu)) % 2**32
    assert np.array_equal(matrix(probes.run("wmma_iu8", x, gpu), gpu), expected)
