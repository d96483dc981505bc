"""The verdict on machine code: what runs, what it costs, and faults that the bitcode does not show."""

import hashlib
import json
import re

import pytest

from splicer.api import build as build_api
from splicer.link import bodies
from tests.helpers import HEADER, write_recipe
from tests.verify.kernels import SCALE, SCALE_BODY, plant

LAUNCH = """entry = "k"
grid = [2, 1, 1]
block = [32, 1, 1]
buffers.in = { size = 2048, fill = [FILL] }
buffers.out.size = 1024
params = [{ 0.buffer = "in" }, { 0.buffer = "out" }]
"""
START = """.visible .entry k(.param .u64 in, .param .u64 out) .maxntid 32 {
    .reg .pred %p; .reg .b32 %r<12>; .reg .f32 %f<8>; .reg .b64 %rd<4>;
    ld.param.u64 %rd0, [in]; ld.param.u64 %rd1, [out];
    mov.u32 %r0, %tid.x;
    mad.wide.u32 %rd2, %r0, 64, %rd0; mad.wide.u32 %rd3, %r0, 32, %rd1;
"""
# The code generator folds the subtraction into the product as a negation, which gives -0 for +0.
ZERO_MINUS = """    ld.global.v2.f32 {%f0, %f1}, [%rd2];
    sub.rn.f32 %f2, 0f00000000, %f0;
    mul.rn.f32 %f3, %f2, %f1;
    st.global.f32 [%rd3], %f3;
"""
ZERO_MINUS_LINES = "lines = [10, 11]"
# One tile's words are stored by the lanes of its first five rows. Sunk into that branch, the WMMA lacks lanes.
SUNK = """    ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd2]; ld.global.v4.u32 {%r5, %r6, %r7, %r8}, [%rd2+16];
    mov.u32 %r11, 0;
    mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16 {%r9, %r10}, {%r1, %r2, %r3, %r4}, {%r5, %r6}, {%r11, %r11};
    setp.lt.u32 %p, %r0, 20;
    @%p st.global.v2.u32 [%rd3], {%r9, %r10};
    mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16 {%r9, %r10}, {%r1, %r2, %r3, %r4}, {%r7, %r8}, {%r11, %r11};
    @%p st.global.v2.u32 [%rd3+8], {%r9, %r10};
"""
SUNK_BODY = """#include <splice/all.h>
extern "C" __attribute__((device)) void body(const uint32_t *in, uint32_t *) {
    using namespace splice;
    using L = RenamedLanes;
    u64 from = load<CONSTANT, u64>(join(in[0], in[1]), 0), to = load<CONSTANT, u64>(join(in[2], in[3]), 0);
    u32 lane = L::id();
    auto operand = [&](int a, int b) {
        u64 own = from + 64 * lane;
        auto [x, y] = to_tile<L>(load<GLOBAL, u32>(own, 4 * a), load<GLOBAL, u32>(own, 4 * b));
        return fp8_operand<e4m3, f16>(x, y);
    };
    auto [d0, d1, d2, d3] = tile_k32<4>(operand(0, 1), operand(2, 3), operand(4, 6), operand(5, 7), {0u, 0u, 0u, 0u});
    if (lane < 20) {
        u64 at = to + 32 * (lane & ~1u) + 4 * (lane & 1);
        store<GLOBAL, u32>(at, 0, d0), store<GLOBAL, u32>(at, 32, d1);
        store<GLOBAL, u32>(at, 8, d2), store<GLOBAL, u32>(at, 40, d3);
    }
}
"""
# Each warp reads the other's word, which is overwritten after the barrier, and uses it only in a later block.
PAST_A_BARRIER = """    .shared .align 4 .b32 words[64];
    mov.u32 %r1, words; mad.lo.u32 %r2, %r0, 4, %r1; xor.b32 %r3, %r0, 32; mad.lo.u32 %r3, %r3, 4, %r1;
    mad.wide.u32 %rd2, %r0, 4, %rd0; mad.wide.u32 %rd3, %r0, 4, %rd1;
    ld.global.u32 %r4, [%rd2];
    st.shared.u32 [%r2], %r4;
    bar.sync 0;
    ld.shared.u32 %r5, [%r3];
    bar.sync 0;
    mov.u32 %r6, %nctaid.x; setp.eq.u32 %p, %r6, 2;
    @%p st.global.u32 [%rd3], %r5;
    st.shared.u32 [%r2], %r0;
    bar.sync 0;
    ld.shared.u32 %r5, [%r3];
    st.global.u32 [%rd3+256], %r5;
"""
IN_BOTH_ARMS = (
    "    setp.lt.u32 %p, %r0, 16; @%p bra LOW; shfl.sync.bfly.b32 %r1, %r0, 16, 31, -1; bra BOTH;"
    " LOW: shfl.sync.bfly.b32 %r1, %r0, 16, 31, -1; BOTH: st.global.u32 [%rd3+4], %r1;\n"
)
WITH_ZEROS = '{ type = "f32", value = 1.5 }, { type = "f32", value = 0.0, count = 1 }'


def recipe(folder, code, cut, fill=WITH_ZEROS, *, launch=True):
    (folder / "launch.toml").write_text(LAUNCH.replace("FILL", fill))
    return write_recipe(folder, f"{HEADER}{START}{code}    ret;\n}}\n", cut, launch="launch.toml" if launch else None)


@pytest.fixture
def unpinned(monkeypatch):
    """Leaves out what keeps the code generator from its known faults, under cache keys of its own."""

    def drop_pins():
        key = bodies.step_key
        monkeypatch.setattr(bodies, "with_pins", lambda ir, gpu: ir)
        monkeypatch.setattr(bodies, "step_key", lambda *parts: key("no pins", *parts))
        monkeypatch.setattr("splicer.api.jobs._is_cacheable", lambda job: False)

    return drop_pins


def test_the_code_object_that_ships_is_run_and_hashed(splice, tmp_path):
    path = recipe(tmp_path, ZERO_MINUS, "whole = true\nbody = 'auto'")
    verdict = splice("verify", path, "-o", "built", "--json").json
    assert (verdict["verdict"], verdict["level"]) == ("identical", "machine")
    assert verdict["files"]["k.hsaco"] == hashlib.sha256((tmp_path / "built/k.hsaco").read_bytes()).hexdigest()
    assert not any("lifter" in text for text in verdict["assumptions"])
    # Two waves each run every instruction once.
    counted = json.loads((tmp_path / "built/report.json").read_text())["cuts"][0]["instructions"]
    cost = verdict["cost"]
    assert (cost["instructions"], cost["wmma_cycles"], cost["prep_cycles"]) == (2 * counted, 0, 0)
    assert f"{cost['cycles']} cycles" in splice("verify", path).out
    table = splice("verify", path, "--target", "gfx1201", "--target", "gfx1200").out
    assert "machine" in table


def test_a_partial_cut_says_that_our_lifter_stood_in(splice, tmp_path):
    verdict = splice("verify", plant(tmp_path, SCALE, scale=SCALE_BODY), "--json").json
    assert (verdict["verdict"], verdict["level"]) == ("identical", "machine")
    assert any("our own lifter" in text for text in verdict["comparisons"])
    assert set(verdict["files"]) == {"spliced.ptx", "extra.bc"}


@pytest.mark.parametrize(
    ("cut", "launch", "kind"),
    [("whole = true", True, "memory"), (ZERO_MINUS_LINES, True, "memory"), (ZERO_MINUS_LINES, False, "register")],
)
def test_a_lost_sign_of_zero_is_blamed_on_the_code_generator(splice, tmp_path, unpinned, cut, launch, kind):
    path = recipe(tmp_path, ZERO_MINUS, f"{cut}\nbody = 'auto'", launch=launch)
    right = splice("verify", path, "--json").json
    assert (right["verdict"], right["level"]) == ("identical", "machine")
    unpinned()
    ran = splice("verify", path, "--json")
    first = ran.json["first_difference"]
    assert (ran.code, first["level"], first["kind"]) == (1, "machine", kind)
    assert "the code generator" in first["message"]
    assert int(first["expected"], 16) ^ int(first["found"], 16) == 1 << 31


def test_a_wmma_that_sinks_into_a_branch_is_found(splice, tmp_path, unpinned):
    (tmp_path / "body.hip").write_text(SUNK_BODY)
    path = recipe(tmp_path, SUNK, "whole = true\nsource = 'body.hip'", '{ type = "e4m3", std = 1.0, seed = 1 }')
    right = splice("verify", path, "--target", "gfx1100", "--json").json
    assert (right["verdict"], right["cost"]["wmma_cycles"]) == ("identical", 2 * 2 * 32)
    unpinned()
    verdict = splice("verify", path, "--target", "gfx1100", "--json").json
    assert (verdict["verdict"], verdict["first_difference"]["level"]) == ("different", "machine")


def test_a_load_that_sinks_past_a_barrier_is_found(splice, tmp_path, unpinned):
    path = recipe(tmp_path, PAST_A_BARRIER, "whole = true", '{ type = "u32", seed = 1 }')
    for file in ("launch.toml", "kernel.ptx"):
        (tmp_path / file).write_text(re.sub(r"(?<=maxntid )32|(?<=\[)32(?=, 1)", "64", (tmp_path / file).read_text()))
    assert splice("verify", path, "--json").json["verdict"] == "identical"
    unpinned()
    verdict = splice("verify", path, "--json").json
    assert (verdict["verdict"], verdict["first_difference"]["level"]) == ("different", "machine")


def test_a_missing_wait_is_different_although_the_bytes_agree(splice, tmp_path, monkeypatch):
    wait_for_loads, no_operation = bytes.fromhex("0000c0bf"), bytes.fromhex("000080bf")
    finish = build_api.finish
    monkeypatch.setattr("splicer.api.jobs._is_cacheable", lambda job: False)

    def without_waits(*arguments):
        final = finish(*arguments)
        return type(final)(final.code_object.replace(wait_for_loads, no_operation))

    monkeypatch.setattr(build_api, "finish", without_waits)
    verdict = splice("verify", recipe(tmp_path, ZERO_MINUS, "whole = true\nbody = 'auto'"), "--json").json
    assert (verdict["verdict"], verdict["first_difference"]["level"]) == ("different", "machine")
    assert "wait" in verdict["first_difference"]["message"]


def test_a_wrong_body_is_not_blamed_on_the_code_generator(splice, tmp_path):
    verdict = splice("verify", plant(tmp_path, SCALE, scale="OUT(f3) = IN(f1);"), "--json").json
    assert verdict["level"] == "machine"
    assert {difference["level"] for difference in verdict["differences"]} == {"bitcode"}


@pytest.mark.parametrize(
    ("more", "line", "reason"),
    [
        (IN_BOTH_ARMS, "shfl.sync", "our lifter refuses line"),
        ("    .shared .b8 big[70000]; st.shared.u32 [big], %r0;\n", "big[70000]", "an AMD workgroup has 65,536"),
    ],
)
def test_without_machine_code_the_verdict_says_why(splice, tmp_path, more, line, reason):
    path = recipe(tmp_path, ZERO_MINUS + more, f"{ZERO_MINUS_LINES}\nbody = 'auto'")
    verdict = splice("verify", path, "-o", "built", "--json").json
    assert (verdict["verdict"], verdict["level"], verdict["cost"]) == ("identical", "bitcode", None)
    (warning,) = (warning for warning in verdict["warnings"] if warning["code"] == "bitcode-only")
    assert reason in warning["message"]
    named = tmp_path / ("built/spliced.ptx" if warning["file"] == "spliced.ptx" else "kernel.ptx")
    assert line in named.read_text().splitlines()[warning["line"] - 1]


def test_a_variable_is_found_under_the_name_that_machine_code_gives_it(splice, tmp_path):
    code = ZERO_MINUS + "    st.global.u32 [seen$0], 5;\n"
    path = recipe(tmp_path, code, f"{ZERO_MINUS_LINES}\nbody = 'auto'")
    kernel = tmp_path / "kernel.ptx"
    kernel.write_text(kernel.read_text().replace(".visible", ".global .u32 seen$0; .visible"))
    verdict = splice("verify", path, "--json").json
    assert (verdict["verdict"], verdict["level"], verdict["memory_bytes"]) == ("identical", "machine", 2048 + 1024 + 4)


def test_the_load_that_starts_a_compare_and_swap_loop_is_no_race(splice, tmp_path):
    code = "// <most\nred.global.max.s32 [%rd2], %r3;\n// most>"
    verdict = splice("verify", plant(tmp_path, code, most="auto"), "--json").json
    assert (verdict["verdict"], verdict["level"]) == ("identical", "machine")
