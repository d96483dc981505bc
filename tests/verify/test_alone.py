"""Verifying a cut with no launch file."""

import numpy as np
import pytest

from splicer.numerics.formats import decode
from splicer.verify.bit_patterns import elements
from splicer.verify.seeded_values import REGIMES, made_up
from tests.verify.kernels import EXCHANGE, SCALE, SCALE_BODY, plant

pytestmark = pytest.mark.slow


def alone(splice, folder, code, **bodies):
    return splice("verify", plant(folder, code, launch=False, **bodies), "--json").json


def test_a_right_body_is_identical(splice, tmp_path):
    verdict = alone(splice, tmp_path, SCALE, scale=SCALE_BODY)
    assert (verdict["verdict"], verdict["memory_bytes"]) == ("identical", 0)
    assert verdict["compared_bytes"] > 10_000
    assert any("no launch" in assumption for assumption in verdict["assumptions"])


@pytest.mark.parametrize(
    "wrong",
    [
        "OUT(f3) = BITS(FLOAT(f1) * FLOAT(f2) + 0.0f);",  # loses -0
        "OUT(f3) = IN(f1) == 0x7f800000 ? 0 : BITS(FLOAT(f1) * FLOAT(f2));",
        "OUT(f3) = BITS((IN(f1) & 0x7f800000 ? FLOAT(f1) : FLOAT(f1) * 0) * FLOAT(f2));",  # flushes a subnormal
    ],
)
def test_extreme_values_are_tried_with_a_launch_and_without(splice, tmp_path, wrong):
    assert splice("verify", plant(tmp_path, SCALE, scale=wrong)).code == 1
    verdict = alone(splice, tmp_path, SCALE, scale=wrong)
    assert (verdict["verdict"], verdict["first_difference"]["register"]) == ("different", "%f3")


def test_a_body_may_count_on_ids_and_on_uniform_words(splice, tmp_path):
    code = """
    ld.global.u32 %r5, [%rd1];
    // <mix
    mad.lo.u32 %r6, %r5, %r4, %r3;
    // mix>
    st.global.u32 [%rd4], %r6;
    """
    body = "OUT(r6) = __builtin_amdgcn_readfirstlane(IN(r5)) * IN(r4) + THREAD;"
    assert alone(splice, tmp_path, code, mix=body)["verdict"] == "identical"
    assert alone(splice, tmp_path, code.replace("[%rd1]", "[%rd3]"), mix=body)["verdict"] == "different"


def test_a_call_under_divergence_is_tried_with_lanes_missing(splice, tmp_path):
    body = "OUT(f3) = __builtin_amdgcn_ballot_w32(true) == ~0u ? BITS(FLOAT(f1) * FLOAT(f2)) : 0;"
    diverged = f"setp.lt.f32 %p1, %f1, %f2;\n@%p1 bra SKIP;\n{SCALE}SKIP:"
    assert alone(splice, tmp_path, SCALE, scale=body)["verdict"] == "identical"
    assert alone(splice, tmp_path, diverged, scale=body)["verdict"] == "different"


def test_a_cut_that_touches_memory_needs_a_launch(splice, tmp_path):
    verdict = alone(splice, tmp_path, EXCHANGE, swap="ptx")
    assert (verdict["verdict"], verdict["problems"][0]["code"]) == ("inconclusive", "needs-launch")
    assert "st.shared" in (tmp_path / "kernel.ptx").read_text().splitlines()[verdict["problems"][0]["line"] - 1]


@pytest.mark.parametrize("name", ["e4m3", "e5m2", "f16", "bf16", "f32"])
def test_only_the_extreme_regimes_hold_nan(name):
    for regime in REGIMES:
        numbers = decode(elements(made_up(name, 32, regime, 8192, seed=3), 32, name), name)
        assert np.isnan(numbers).any() == (regime in ("few extremes", "extremes", "any"))
        assert len(np.unique(numbers)) > 8


def test_an_address_that_is_off_in_every_lane_is_a_difference(splice, tmp_path):
    code = """
    // <place
    mov.u32 %r5, TILE;
    mad.lo.u32 %r6, %r1, 4, %r5;
    // place>
    st.shared.u32 [%r6], %r1;
    """
    assert alone(splice, tmp_path, code, place="OUT(r6) = IN(TILE) + 4 * IN(r1);")["verdict"] == "identical"
    assert alone(splice, tmp_path, code, place="OUT(r6) = IN(TILE) + 4 * IN(r1) + 4;")["verdict"] == "different"


def test_live_outs_that_stay_unset_prove_nothing(splice, tmp_path):
    verdict = alone(splice, tmp_path, SCALE.replace("%f1, %f2", "%f1, %f7"), scale="ptx")
    assert (verdict["verdict"], verdict["problems"][0]["code"]) == ("inconclusive", "all-unset")


def test_what_only_memory_would_show_is_inconclusive(splice, tmp_path):
    code = SCALE.replace("// scale>", "bar.sync 0;\n// scale>")
    verdict = alone(splice, tmp_path, code, scale=SCALE_BODY)
    assert (verdict["verdict"], verdict["problems"][0]["code"]) == ("inconclusive", "needs-launch")
    assert alone(splice, tmp_path, code, scale="OUT(f3) = 0;")["verdict"] == "different"
