"""mma and WMMA: `hopper` against an H100's results, and `amd` against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from splicer.numerics.formats import FORMATS, decode, encode
from splicer.run import Fault
from tests.helpers import DATA
from tests.run.hardware.operands import seeded
from tests.run.kernels import on_fragments, registers, run, words

LANE = np.arange(32)[:, None]
G, T = LANE // 4, LANE % 4


def mma(inputs, accumulator, a, b, c, **options):
    """Operands are [tile, lane, element]."""
    a, b, c = (np.ascontiguousarray(operand).view("<u4") for operand in (a, b, c))
    k, counts = a.shape[2] * 64 // FORMATS[inputs].bits, [operand.shape[2] for operand in (a, b, c)]
    lists = ", ".join(registers(sum(counts[:i]), count) for i, count in enumerate(counts))
    name = f"mma.sync.aligned.m16n8k{k}.row.col.{accumulator}.{inputs}.{inputs}.{accumulator}"
    text = f"{name} {registers(40, counts[2])}, {lists};"
    return on_fragments(text, np.concatenate([a, b, c], 2), counts[2], **options).view(FORMATS[accumulator].dtype)


@pytest.mark.parametrize("accumulator", ["f16", "f32"])
@pytest.mark.parametrize("inputs", ["e4m3", "f16"])
def test_hopper_equals_every_recorded_mma(inputs, accumulator):
    record = np.load(DATA / "h100" / f"mma_{inputs}_{accumulator}.npz")
    a, b, c, d = (np.concatenate([record[key] for key in sorted(record) if key[-1] == part]) for part in "abcd")
    np.testing.assert_array_equal(mma(inputs, accumulator, a, b, c, numerics="hopper"), d)


@pytest.mark.parametrize(("numerics", "key"), [("hopper", "d"), ("amd", "d_round_once")])
def test_chain(numerics, key):
    record = np.load(DATA / "h100" / "chain_e4m3_f16.npz")
    tile = record["c"]
    for step in range(4):
        tile = mma("e4m3", "f16", record["a"][:, step], record["b"][:, step], tile, numerics=numerics)
    np.testing.assert_array_equal(tile, record[key])


def exact_step(a, b, c):
    """16 exact products and C, rounded once to f32. Missing products are +0."""
    result = np.empty(c.shape, "f4")
    for (row, column), addend in np.ndenumerate(c):
        terms = [*(a[row] * b[:, column]), *[0.0] * (16 - len(b)), addend]
        total = sum(map(Fraction, terms)) if np.isfinite(terms).all() else None
        if not total:
            result[row, column] = sum(terms) if total is None else -0.0 if np.signbit(terms).all() else 0.0
            continue
        unit = Fraction(2) ** max(int(np.frexp(float(total))[1]) - 24, -149)
        result[row, column] = np.copysign(float(round(total / unit) * unit), float(total))
    return result.astype("f8")


def matrices(inputs, accumulator, kind, depth, columns):
    """Codes of A, B and C."""

    def make(name, shape, seed):
        form = FORMATS[name]
        codes = seeded(name, shape[0] * shape[1], seed, **({"std": 1.0} if kind == "mild" else {})).reshape(shape)
        codes = codes.astype(form.dtype)
        if kind == "zeros":
            return codes & form.nan + 1 if seed == 3 else np.full(shape, (form.nan + 1) * (seed == 1), form.dtype)
        return codes if kind == "bits" else np.where(np.isfinite(decode(codes, name)), codes, codes >> 2)

    a, b, c = make(inputs, (16, depth), 1), make(inputs, (depth, columns), 2), make(accumulator, (16, columns), 3)
    if kind == "cancelling":  # the large products cancel in pairs, which leaves what a double would have lost
        a[:, 1:6:2], b[1:6:2] = a[:, 0:6:2] ^ FORMATS[inputs].nan + 1, b[0:6:2]
        a[:, 6:], b[6:], c = a[:, 6:] >> 3, b[6:] >> 3, c >> 4
    return a, b, c


def expected(inputs, accumulator, a, b, c):
    with np.errstate(all="ignore"):
        tile = decode(c, accumulator)
        for k in range(0, len(b), 16):
            tile = exact_step(decode(a[:, k : k + 16], inputs), decode(b[k : k + 16], inputs), tile)
        return encode(tile, accumulator)


KINDS = ["mild", "wide", "bits", "cancelling", "zeros"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("inputs", "accumulator", "depth"),
    [
        ("e4m3", "f16", 32),
        ("e4m3", "f32", 32),
        ("e5m2", "f32", 32),
        ("f16", "f16", 8),
        ("f16", "f32", 16),
        ("bf16", "f32", 16),
    ],
)
def test_amd_mma_rounds_the_exact_sum_once_a_step(inputs, accumulator, depth, kind):
    a, b, c = matrices(inputs, accumulator, kind, depth, 8)
    per_word, i, j = 32 // FORMATS[inputs].bits, np.arange(depth // 2), np.arange(depth // 4)
    a_lanes = a[G + 8 * (i // per_word % 2), (i // per_word // 2 * 4 + T) * per_word + i % per_word]
    b_lanes = b[(j // per_word * 4 + T) * per_word + j % per_word, G]
    cells = G + 8 * (np.arange(4) // 2), 2 * T + np.arange(4) % 2
    found = mma(inputs, accumulator, a_lanes[None], b_lanes[None], c[cells][None])
    np.testing.assert_array_equal(found[0], expected(inputs, accumulator, a, b, c)[cells])


def call(name, results, arguments):
    prototype = f".extern .func (.param .b32 r[{results}]) {name}(.param .b32 x[{arguments}]);"
    stores = "".join(f"st.param.b32 [x+{4 * i}], %r{i};" for i in range(arguments))
    loads = "".join(f"ld.param.b32 %r{40 + i}, [r+{4 * i}];" for i in range(results))
    return f"{{ .param .b32 x[{arguments}], r[{results}]; {stores} call (r), {name}, (x); {loads} }}", prototype


@pytest.mark.parametrize("kind", ["mild", "bits", "cancelling"])
@pytest.mark.parametrize(("name", "inputs"), [("gfx11_f16", "f16"), ("gfx12_f16", "f16"), ("gfx12_fp8_fp8", "e4m3")])
def test_wmma_takes_the_same_step_in_amd_layouts(name, inputs, kind):
    a, b, c = matrices(inputs, "f32", kind, 16, 16)
    half, i = LANE // 16, np.arange(8)
    k, rows = (np.arange(16), 2 * i + half) if name == "gfx11_f16" else (8 * half + i, 8 * half + i)
    lanes = np.concatenate(
        [np.ascontiguousarray(x).view("<u4") for x in (a[LANE % 16, k], b[k, LANE % 16], c[rows, LANE % 16])], 1
    )
    text, prototype = call(f"__splice_wmma_{name}", 8, lanes.shape[1])
    found = on_fragments(text, lanes[None], 8, prototype)
    np.testing.assert_array_equal(found[0], expected(inputs, "f32", a, b, c)[rows, LANE % 16])


@pytest.mark.parametrize(
    ("code", "start"), [("wmma-halves", "mov.u32 %r9, %t;"), ("partial-warp", "setp.eq.u32 %p0, %t, 3; @%p0 ret;")]
)
def test_wmma_faults(code, start):
    text, prototype = call("__splice_wmma_gfx11_f16", 8, 24)
    with pytest.raises(Fault) as caught:
        run(start + text, prototype)
    assert caught.value.diagnostic.code == code


def test_a_lane_read_gives_zero_from_an_inactive_lane():
    text, prototype = call("__splice_lane_read", 1, 2)
    start = "add.u32 %r0, %t, 100; add.u32 %r1, %t, 33; setp.ge.u32 %p0, %t, 4; @%p0 bra done;"
    outcome = run(f"{start} {text} st.global.b32 [mine], %r40; done:", prototype, checks=True)
    assert words(outcome)[:5] == [101, 102, 103, 0, 0]
    assert not outcome.warnings
