"""mma and WMMA: `hopper` against an H100's results, and `amd` against AMD's cards and a model of them."""

import csv
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from splicer.launch import read_launch
from splicer.numerics.formats import FORMATS, decode, encode
from splicer.ptx import read_module
from splicer.run import Fault, Options, execute
from splicer.run.cpu.abi import Element
from splicer.run.cpu.forms import calls
from splicer.run.cpu.forms.matrix import WmmaForm
from splicer.support.gpus import Gpu
from tests.helpers import CASES, DATA, OUTSIDE, needs_outside_data
from tests.run import wmma_model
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


def matrices(inputs, accumulator, kind, depth, columns):
    """Codes of A, B and C."""

    def make(name, shape, seed):
        form = FORMATS[name]
        codes = seeded(name, shape[0] * shape[1], seed, **({"std": 1.0} if kind in ("mild", "coarse") else {})).reshape(
            shape
        )
        codes = codes.astype(form.dtype)
        if kind == "coarse":  # few bits, so that most sums on gfx12 are exact
            return encode(np.rint(decode(codes, name) * 4) / 4, name)
        if kind == "zeros":
            return codes & form.nan + 1 if seed == 3 else np.full(shape, (form.nan + 1) * (seed == 1), form.dtype)
        return codes if kind == "bits" else np.where(np.isfinite(decode(codes, name)), codes, codes >> 2)

    a, b, c = make(inputs, (16, depth), 1), make(inputs, (depth, columns), 2), make(accumulator, (16, columns), 3)
    if kind == "tiny":
        a, b, c = (
            x & (FORMATS[name].nan >> 3 | FORMATS[name].nan + 1)
            for x, name in ((a, inputs), (b, inputs), (c, accumulator))
        )
    if kind == "cancelling":  # the large products cancel in pairs, which leaves what their steps have kept
        a[:, 1:6:2], b[1:6:2] = a[:, 0:6:2] ^ FORMATS[inputs].nan + 1, b[0:6:2]
        a[:, 6:], b[6:], c = a[:, 6:] >> 3, b[6:] >> 3, c >> 4
    return a, b, c


KINDS = ["mild", "coarse", "wide", "tiny", "bits", "cancelling", "zeros"]
GPUS = {"gfx11": Gpu.named("gfx1100"), "gfx12": Gpu.named("gfx1201"), "widened": Gpu.named("gfx1201", "widened")}


def on_mma(inputs, accumulator, a, b, c, gpu):
    per_word, i, j = 32 // FORMATS[inputs].bits, np.arange(len(b) // 2), np.arange(len(b) // 4)
    a_lanes = a[G + 8 * (i // per_word % 2), (i // per_word // 2 * 4 + T) * per_word + i % per_word]
    b_lanes = b[(j // per_word * 4 + T) * per_word + j % per_word, G]
    cells = G + 8 * (np.arange(4) // 2), 2 * T + np.arange(4) % 2
    d = np.empty_like(c)
    d[cells] = mma(inputs, accumulator, a_lanes[None], b_lanes[None], c[cells][None], gpu=gpu)[0]
    return d


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize(
    ("inputs", "accumulator", "depth"),
    [
        ("e4m3", "f16", 32),
        ("e4m3", "f32", 32),
        ("e5m2", "f32", 32),
        ("f16", "f16", 8),
        ("f16", "f32", 8),
        ("f16", "f32", 16),
        ("bf16", "f32", 16),
    ],
)
def test_amd_mma_is_the_wmma_that_zluda_makes(inputs, accumulator, depth, gpu):
    for kind in KINDS:
        a, b, c = matrices(inputs, accumulator, kind, depth, 8)
        expected = wmma_model.mma(GPUS[gpu], a[:, None], b.T, c, inputs, accumulator)
        np.testing.assert_array_equal(on_mma(inputs, accumulator, a, b, c, GPUS[gpu]), expected, kind)


@pytest.mark.parametrize(
    ("gpu", "a", "b", "c", "d"),
    [
        ("gfx11", {0: 3, 1: 8}, {0: 8, 1: 4}, -1, 55 + 2.0**-18),  # small integers are not exact
        ("gfx12", {0: 3, 1: 8}, {0: 8, 1: 4}, -1, 55),
        ("gfx12", {0: 4096, 1: 1, 8: -4096}, {0: 4096, 1: 0.5, 8: 4096}, 0, 0),  # the half is below its group's unit
        ("gfx12", {0: 4096, 2: 1, 8: -4096}, {0: 4096, 2: 0.5, 8: 4096}, 0, 0.5),  # but k = 2 comes in a later step
    ],
)
def test_sums_that_tell_the_steps_from_one_rounding(gpu, a, b, c, d):
    rows, columns = np.zeros((16, 16)), np.zeros((16, 8))
    rows[0, list(a)] = list(a.values())
    columns[list(b), 0] = list(b.values())
    tile = encode(np.full((16, 8), float(c)), "f32")
    found = on_mma("f16", "f32", encode(rows, "f16"), encode(columns, "f16"), tile, GPUS[gpu])
    assert decode(found, "f32")[0, 0] == d


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201"])
@pytest.mark.parametrize("case", ["relu-chain", "window-attention"])
def test_ptx_gives_what_an_independent_emulator_gave_for_its_machine_code(case, target):
    folder = Path(__file__).parent / "rdna" / "objects" / case
    module = read_module(CASES / "networks" / case / "kernel.ptx")
    outcome = execute(module, read_launch(folder / "launch.toml"), Options(gpu=Gpu.named(target)))
    assert outcome.memory["output"].tobytes() == (folder / target / "output.bin").read_bytes()


def test_tf32_has_no_wmma_and_adds_in_order_of_k():
    a, b = np.zeros((32, 4), "<f4"), np.zeros((32, 2), "<f4")
    a[:3, 0] = 2.0**40, -(2.0**40), 1
    b[:3, 0] = 2.0**40, 2.0**40, 0.25
    text = (
        f"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {registers(40, 4)}, {registers(0, 4)}, {registers(4, 2)}, "
    )
    lanes = np.concatenate([a, b, np.ones((32, 4), "<f4")], 1).view("<u4")
    assert on_fragments(f"{text}{registers(6, 4)};", lanes[None], 4).view("<f4")[0, 0, 0] == 0.25


def call(name, results, arguments):
    prototype = f".extern .func (.param .b32 r[{results}]) {name}(.param .b32 x[{arguments}]);"
    stores = "".join(f"st.param.b32 [x+{4 * i}], %r{i};" for i in range(arguments))
    loads = "".join(f"ld.param.b32 %r{40 + i}, [r+{4 * i}];" for i in range(results))
    return f"{{ .param .b32 x[{arguments}], r[{results}]; {stores} call (r), {name}, (x); {loads} }}", prototype


def packed(elements, bits):
    """Words from [..., element], lowest first."""
    per_word = 32 // bits
    fields = (elements.astype(np.int64) % 2**bits).reshape(*elements.shape[:-1], -1, per_word)
    return (fields << bits * np.arange(per_word)).sum(-1).astype("<u4")


def on_wmma(monkeypatch, form, a, b, c, **options):
    """`a` and `b` are [tile, line, k], with k in the order of the steps. `c` and the result are [tile, row, column]."""
    monkeypatch.setitem(calls._NATIVES, "product", calls._wmma(form))
    half, count = LANE // 16, form.depth // (1 if form.generation == 11 else 2)
    bits, i = 32 * form.factor_words // count, np.arange(count)
    run_of_k = min(count, 64 // bits)  # two registers
    k = i if form.generation == 11 else (i // run_of_k * 2 + half) * run_of_k + i % run_of_k
    rows = 2 * np.arange(8) + half if form.generation == 11 else 8 * half + np.arange(8)
    sums = packed(c[:, rows, LANE % 16], 4 * form.sum_words)
    lanes = np.concatenate([packed(a[:, LANE % 16, k], bits), packed(b[:, LANE % 16, k], bits), sums], 2)
    text, prototype = call("product", form.sum_words, lanes.shape[2])
    found = on_fragments(text, lanes, form.sum_words, prototype, **options)
    d = np.empty(c.shape, "<u4")
    d[:, rows, LANE % 16] = found.view("<u2") if form.sum_words == 4 else found
    return d


def form_of(generation, *types, **more):
    return WmmaForm(generation, *(Element[name.upper()] for name in types), **more)


@pytest.mark.parametrize(
    ("generation", "inputs", "sums"),
    [(generation, name, sums) for generation in (11, 12) for name in ("f16", "bf16") for sums in ("f32", name)]
    + [(12, "e4m3", "f32"), (12, "e5m2", "f32")],
)
def test_wmma_follows_the_model(monkeypatch, generation, inputs, sums):
    a, b, c = map(np.stack, zip(*(matrices(inputs, sums, kind, 16, 16) for kind in KINDS), strict=True))
    b = b.swapaxes(1, 2)
    expected = wmma_model.wmma(generation, a[:, :, None], b[:, None], c, (inputs, inputs), sums)
    np.testing.assert_array_equal(on_wmma(monkeypatch, form_of(generation, inputs, inputs, sums), a, b, c), expected)


def test_gfx11_can_keep_16_bit_sums_in_the_upper_halves(monkeypatch):
    a, b, c = matrices("f16", "f16", "mild", 16, 16)
    form = form_of(11, "f16", "f16", "f16", is_upper=True)
    found = on_wmma(monkeypatch, form, a[None], b.T[None], c[None].astype("<u4") << 16 | 0x1234)
    expected = wmma_model.wmma(11, a[:, None], b.T, c, ("f16", "f16"), "f16")
    np.testing.assert_array_equal(found[0], expected.astype("<u4") << 16 | 0x1234)


@pytest.mark.parametrize("clamps", [False, True])
@pytest.mark.parametrize(
    ("generation", "bits", "depth"), [(11, 8, 16), (11, 4, 16), (12, 8, 16), (12, 4, 16), (12, 4, 32)]
)
def test_integer_wmma(monkeypatch, generation, bits, depth, clamps):
    random = np.random.default_rng(1)
    a = random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (1, 16, depth))
    b = random.integers(0, 2**bits, (1, 16, depth))
    c = random.choice([-(2**31), 2**31 - 1, 7], (1, 16, 16))
    expected = c
    for ks in np.split(np.arange(depth), 1 if generation == 11 else 2):
        expected = expected + a[..., ks] @ b[..., ks].swapaxes(1, 2)
        expected = expected.clip(-(2**31), 2**31 - 1) if clamps else expected
    form = form_of(generation, f"s{bits}", f"u{bits}", "s32", depth=depth, clamps=clamps)
    np.testing.assert_array_equal(on_wmma(monkeypatch, form, a, b, c), expected % 2**32)


@needs_outside_data
def test_every_result_recorded_on_amds_cards(monkeypatch):
    """A row with two products is one step, which is all of `v_dot2_f32_f16`. The steps after it change nothing."""
    lines = (OUTSIDE / "rdna" / "wmma-hardware.tsv").read_text().splitlines()
    rows = list(csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t"))
    assert len(rows) == 244
    number = partial(int, base=16)
    for gpu, *names in {(row["gpu"], row["a_type"], row["b_type"]) for row in rows}:
        chosen = [row for row in rows if [row["gpu"], row["a_type"], row["b_type"]] == [gpu, *names]]
        types = [{"fp8": "e4m3", "bf8": "e5m2"}.get(name, name) for name in names]
        c, d = (np.array([number(row[key]) for row in chosen], "<u4") for key in "cd")
        a, b = np.zeros((2, len(chosen), 16), "<u4")
        a += d[:, None] >> 31 << 15  # a zero with the sum's sign takes nothing from it
        for index, row in enumerate(chosen):
            for factor, key in ((a, "a"), (b, "b")):
                codes = list(map(number, row[key].split()))
                factor[index, : len(codes)] = codes
        generation = Gpu.named(gpu).generation
        np.testing.assert_array_equal(wmma_model.wmma(generation, a, b, c, types), d)
        tiles = a[:, None].repeat(16, 1), b[:, None].repeat(16, 1), np.tile(c[:, None, None], (16, 16))
        found = on_wmma(monkeypatch, form_of(generation, *types), *tiles)
        assert (found == d[:, None, None]).all()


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
