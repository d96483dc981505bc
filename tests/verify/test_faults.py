"""Faults planted in a right body are each caught, and named."""

import re

import pytest

from tests.verify.kernels import EXCHANGE, EXCHANGE_BODY, SCALE, SCALE_BODY, plant


@pytest.fixture
def planted(splice, tmp_path):
    def first_difference(right, wrong):
        assert right in EXCHANGE_BODY
        ran = splice("verify", plant(tmp_path, EXCHANGE, swap=EXCHANGE_BODY.replace(right, wrong)), "--json")
        assert (ran.code, ran.json["verdict"]) == (1, "different")
        return ran.json["first_difference"]

    return first_difference


def pick(difference, *keys):
    return [difference[key] for key in keys]


def test_the_right_body_is_identical(splice, tmp_path):
    ran = splice("verify", plant(tmp_path, EXCHANGE, swap=EXCHANGE_BODY), "--json")
    assert (ran.code, ran.json["verdict"], ran.json["first_difference"]) == (0, "identical", None)
    assert ran.json["compared_bytes"] == 2 * 1536 + 192 * 4
    assert ran.json["calls"] == {"swap": 6}


def test_one_lane(planted):
    found = planted("product + FLOAT(f2));", "product + FLOAT(f2)) + 3 * (THREAD == 2 * 64 + 32 + 13);")
    assert pick(found, "cut", "register", "block", "warp", "lane", "ulps", "count") == ["swap", "%f5", 2, 1, 13, 3, 1]
    assert int(found["found"], 16) == int(found["expected"], 16) + 3


def test_one_rounding(planted):
    found = planted("product + FLOAT(f2)", "__builtin_fmaf(FLOAT(f1), FLOAT(f2), FLOAT(f2))")
    assert pick(found, "kind", "register") == ["register", "%f5"]
    assert found["ulps"] >= 1
    assert found["count"] < 192


def test_a_dropped_store(planted):
    found = planted("place[1] =", "if (THREAD != 70) place[1] =")
    assert pick(found, "kind", "cut", "buffer", "offset", "found") == [
        "memory",
        "swap",
        "out",
        70 * 8 + 4,
        "0x00000000",
    ]


def test_a_missing_barrier(splice, tmp_path):
    body = EXCHANGE_BODY.replace("__builtin_amdgcn_s_barrier();", "")
    ran = splice("verify", plant(tmp_path, EXCHANGE, swap=body), "--json")
    assert ran.code == 1
    assert any("shared-race" in found["message"] and found["cut"] == "swap" for found in ran.json["differences"])


def test_a_race_fails_even_when_the_values_agree(splice, tmp_path):
    body = f"""{SCALE_BODY}
    static __attribute__((shared)) uint32_t ids[32];  // both warps use it, and the bits that are read agree
    ids[THREAD % 32] = THREAD;
    OUT(f3) ^= (ids[31 - THREAD % 32] + THREAD + 1) % 32;
    """
    ran = splice("verify", plant(tmp_path, SCALE, scale=body), "--json")
    assert [found["kind"] for found in ran.json["differences"]] == ["warning"]
    assert "shared-race" in ran.json["first_difference"]["message"]


def test_a_store_out_of_bounds(planted):
    found = planted("place[1] =", "place[1 + (THREAD == 191)] =")
    assert pick(found, "kind", "cut", "block", "warp", "lane") == ["fault", "swap", 2, 1, 31]
    assert "out-of-bounds" in found["message"]


def test_an_undefined_lane_fails_although_it_reads_as_zero(splice, tmp_path):
    body = (
        SCALE_BODY
        + "OUT(f3) |= __builtin_amdgcn_mov_dpp(IN(f1) & IN(f2) & 0x7fffffff ? 0 : IN(f1), 0x111, 15, 15, false);"
    )
    ran = splice("verify", plant(tmp_path, SCALE, scale=body), "--json")
    assert [found["kind"] for found in ran.json["differences"]] == ["warning"]
    assert "unset-stored" in ran.json["first_difference"]["message"]


def test_the_cut_that_went_wrong_first_is_named(splice, tmp_path):
    """The loop's cut is wrong in its third pass, which spoils the first and only call of the cut after it."""
    code = """
    mov.u32 %r5, 0;
    LOOP:
    // <step
    add.rn.f32 %f1, %f1, %f2;
    add.u32 %r5, %r5, 1;
    // step>
    setp.lt.u32 %p1, %r5, %r4;
    @%p1 bra LOOP;
    """
    step = "OUT(f1) = BITS(FLOAT(f1) + FLOAT(f2)) ^ (IN(r5) == 2) << 20; OUT(r5) = IN(r5) + 1;"
    ran = splice("verify", plant(tmp_path, code + SCALE, scale=SCALE_BODY, step=step), "--json")
    assert [pick(found, "cut", "call") for found in ran.json["differences"][:2]] == [["step", 2], ["scale", 0]]


def test_the_message_shows_the_line_the_values_and_the_ulps(splice, tmp_path):
    ran = splice("verify", plant(tmp_path, SCALE, scale=SCALE_BODY + "OUT(f3) += THREAD == 5;"))
    number = r"0x\w{8} \(-?[\d.e-]+\)"
    assert re.search(rf"%f3 = {number} instead of {number}, 1 ulp of f32 apart, in block 0, warp 0, lane 5", ran.text)
    assert "mul.rn.f32 %f3" in ran.text
    assert ran.out.splitlines()[-1].startswith("different: ")
