"""The executor against what an H100 gave, instruction by instruction."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from splicer.numerics.formats import decode, encode, ulp_distance
from splicer.run import Options
from tests.helpers import DATA
from tests.run.hardware.record import TRIALS, Record, is_inexact
from tests.run.kernels import run

HOPPER = Options(numerics="hopper")
# How far the model may lie from the hardware: in ulps, or else by no more than this amount.
LIMITS = {
    r"(sin|cos)\.": (0, 2.0**-20),
    r"lg2\.": (2, 2.0**-22),
    r"tanh.approx.f32": (0, 2.0**-16),
    r"tex.2d.v4.f32": (0, 1.01 / 32767),
    r"tex.2d.v4.f16": (1, 1.01 / 32767),
    r"(rcp|rsqrt).approx.ftz.f64": (1 << 32, 0),
    r"(ex2|div)\..*f32": (2, 0),
    r"": (1, 0),
}


@cache
def record():
    return Record(DATA / "h100" / "forms.npz")


def is_close(name, probe, results):
    ulps, amount = next(limits for pattern, limits in LIMITS.items() if re.match(pattern, name))
    kind, pair = probe.outputs[0].removesuffix("x2"), np.array([results, record().results(name)])
    if probe.outputs[0].endswith("x2"):
        pair = pair.view("<u2")
    with np.errstate(invalid="ignore"):
        return ((ulp_distance(*pair, kind) <= ulps) | (abs(np.subtract(*decode(pair, kind))) <= amount)).all()


def agrees_with_record(name, probe, results):
    return is_close(name, probe, results) if is_inexact(name) else record().agrees(name, results)


def disagreements(trials):
    wrong = []
    for trial in trials:
        for probe, (name, results) in zip(trial.probes, trial.run(HOPPER).items(), strict=True):
            if not agrees_with_record(name, probe, results):
                wrong.append(name)
    return wrong


def sample(family):
    """Compiling every form takes half a minute, so the default run takes a few from each family."""
    trials = sorted(TRIALS[family](), key=lambda trial: -len(trial.probes))[:2]
    return [replace(trial, probes=trial.probes[:: 1 + len(trial.probes) // 8]) for trial in trials]


@pytest.mark.parametrize("family", TRIALS)
def test_some_forms_agree(family):
    assert disagreements(sample(family)) == []


@pytest.mark.slow
@pytest.mark.parametrize("family", TRIALS)
def test_all_forms_agree(family):
    assert disagreements(TRIALS[family]()) == []


@pytest.mark.slow
@pytest.mark.parametrize("family", ["floats", "approximations", "conversions", "matrices"])
def test_a_host_without_optional_instructions_agrees(family, monkeypatch):
    monkeypatch.setenv("SPLICE_PORTABLE", "1")
    assert disagreements(TRIALS[family]()) == []


def test_a_wrong_rounding_is_noticed():
    (trial,) = (trial for trial in TRIALS["floats"]() if trial.probes[0].inputs == ("f32", "f32"))
    nearest, toward_zero = replace(trial, probes=(trial.probes[0], trial.probes[4])).run(HOPPER).items()
    assert record().agrees(*nearest)
    assert not record().agrees(nearest[0], toward_zero[1])


def table_of(text, **options):
    """The result of `text`, from %r0 to %r1, for each 16-bit pattern."""
    body = f"ld.global.b32 %r0, [mine]; cvt.u16.u32 %h0, %r0; {text} st.global.b32 [mine], %r1;"
    return run(body, threads=256, blocks=256, data=np.arange(65536, dtype="<u4"), **options).memory["data"].view("<u4")


@pytest.mark.parametrize("numerics", ["hopper", "amd"])
def test_fp8_conversions_equal_the_exhaustive_tables(numerics):
    tables = np.load(DATA / "h100" / "tables.npz")
    narrowed = table_of("cvt.rn.satfinite.e4m3x2.f16x2 %h1, %r0; cvt.u32.u16 %r1, %h1;", numerics=numerics)
    np.testing.assert_array_equal(narrowed, tables["f16_to_e4m3"])
    widened = table_of("cvt.rn.f16x2.e4m3x2 %r1, %h0;", numerics=numerics).view("<u2")
    np.testing.assert_array_equal(widened, tables["e4m3_to_f16"][np.arange(65536, dtype="<u2").view("u1")])


FUNCTIONS = {"ex2": np.exp2, "tanh": np.tanh, "rcp": np.reciprocal, "rsqrt": lambda x: 1 / np.sqrt(x), "lg2": np.log2}


@pytest.mark.parametrize("key", ["ex2_f16", "tanh_f16", "rcp_f32", "rsqrt_f32", "ex2_f32", "lg2_f32"])
def test_approximations_are_correctly_rounded_and_near_the_tables(key):
    name, kind = key.split("_")
    if kind == "f16":
        found = table_of(f"{name}.approx.f16 %h1, %h0; cvt.u32.u16 %r1, %h1;")
    else:
        found = table_of(f"cvt.f32.f16 %r2, %h0; {name}.approx.ftz.f32 %r1, %r2;")
    with np.errstate(all="ignore"):
        true = FUNCTIONS[name](decode(np.arange(65536), "f16"))
    np.testing.assert_array_equal(found, encode(np.where(abs(true) < 2.0**-126, np.copysign(0, true), true), kind))
    tables = np.load(DATA / "h100" / "tables.npz")
    assert key not in tables or ulp_distance(found, tables[key], kind).max() <= (2 if key == "ex2_f32" else 1)
