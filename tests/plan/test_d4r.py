"""Bodies in d4r's convention: scalar arguments, and results through a shared array."""

import pytest

from tests.helpers import CASES, HEADER, assemble, case_recipe, write_recipe

# Two warps. The cut adds a weight, which the prologue has loaded, and defines an address that the epilogue needs.
KERNEL = (
    HEADER
    + """
.visible .entry k(.param .align 8 .b8 k_param[24])
{
.reg .pred %p<2>; .reg .b32 %r<20>; .reg .b64 %rd<8>;
.shared .align 16 .b8 SM[1024];
.shared .align 16 .b8 OTHER[1024];
ld.param.u64 %rd1, [k_param+8];
mov.u32 %r1, %tid.x; mov.u32 %r2, %tid.z; mad.lo.u32 %r1, %r2, 32, %r1;
mul.wide.u32 %rd2, %r1, 4; add.s64 %rd3, %rd1, %rd2;
ld.global.u32 %r3, [%rd3]; ld.global.u32 %r4, [%rd3+256];
mov.u32 %r10, SM; mad.lo.u32 %r11, %r1, 4, %r10;
st.shared.u32 [%r11], %r4; bar.sync 0; BEFORE
add.u32 %r5, %r3, %r4; xor.b32 %r6, %r3, %r1; ld.param.u64 %rd4, [k_param+16];
ld.shared.u32 %r7, [%r11]; AFTER
add.u32 %r6, %r6, %r7; mad.wide.u32 %rd5, %r1, 8, %rd4;
st.global.v2.u32 [%rd5], {%r5, %r6};
ret;
}
"""
)
LINE = KERNEL[: KERNEL.index("add.u32 %r5")].count("\n") + 1
LAUNCH = """entry = "k"
grid = [1, 1, 1]
block = [32, 1, 2]
buffers.weights.file = "weights.bin"
buffers.out.size = 512
[[params]]
8 = { buffer = "weights" }
16 = { buffer = "out" }
"""
BODY = """typedef unsigned uint32_t;
typedef unsigned long long uint64_t;  // not as <stdint.h> has it
extern "C" __attribute__((device)) void body(uint32_t a, const uint32_t *weights, const char *params, uint32_t scratch)
{
    uint32_t thread = __builtin_amdgcn_mbcnt_lo(~0u, 0) + 32 * __builtin_amdgcn_workitem_id_z();
    auto out = (__attribute__((address_space(3))) uint32_t *)(uint64_t)(scratch + 512) + 2 * thread;
    out[0] = a + weights[thread + 64];
    out[1] = weights == *(const uint32_t **)(params + 8) ? a ^ thread : 0;
}
"""
LISTS = "live_in = ['%r3']\nnot_passed = ['%r4']\nlive_out = ['%r5', '%r6']\nenvironment = ['[params+8]', 'params']"
SCRATCH = "array = 'SM', offset = 512, warp_stride = 256"


@pytest.fixture
def recipe(tmp_path):
    def write(scratch=SCRATCH, *, lists=LISTS, body=BODY, before="", after=""):
        (tmp_path / "body.hip").write_text(body)
        (tmp_path / "weights.bin").write_bytes(bytes(index * 37 % 251 for index in range(512)))
        (tmp_path / "launch.toml").write_text(LAUNCH)
        cut = f"lines = [{LINE}, {LINE}]\nsource = 'body.hip'\nconvention = 'd4r'\n{lists}\n"
        cut += f"scratch = {{ {scratch} }}" if scratch else ""
        ptx = KERNEL.replace("BEFORE", before).replace("AFTER", after)
        return write_recipe(tmp_path, ptx, cut, launch="launch.toml")

    return write


@pytest.mark.parametrize("scratch", [SCRATCH, "array = 'fresh', size = 1024, offset = 512, warp_stride = 256"])
def test_a_body_builds_and_verifies_unchanged(splice, recipe, tmp_path, scratch):
    built = splice("build", recipe(scratch), "-o", "out", "--json")
    (cut,) = built.json["cuts"]
    assert (cut["words_in"], cut["words_out"], cut["scratch_bytes"], cut["calls"]) == (6, 2, 0, 0)
    assert cut["lds_bytes"] == 1024
    assemble(tmp_path / "out" / "spliced.ptx")
    verified = splice("verify", recipe(scratch), "--json")
    assert verified.json["verdict"] == "identical", verified.text


def test_a_body_that_returns_in_another_order_is_different(splice, recipe):
    swapped = recipe(lists=LISTS.replace("'%r5', '%r6'", "'%r6', '%r5'"))
    assert splice("verify", swapped, "--json").json["verdict"] == "different"


def test_the_oracle_compares_a_stage_after_such_a_body(splice, recipe):
    path = recipe()
    path.write_text(path.read_text() + f"\n[[stage]]\nname = 'sums'\nline = {LINE + 1}\nregisters = ['%r5', '%r6']")
    ran = splice("oracle", path, "--json")
    assert [(stage["name"], stage["status"]) for stage in ran.json["stages"]] == [("sums", "identical")], ran.text


def test_every_width_crosses(splice, tmp_path):
    (tmp_path / "body.hip").write_text("""#include "body.h"
        extern "C" __attribute__((device)) void body(bool p, short s, long d, float f, double g,
                                                     __attribute__((address_space(3))) unsigned *out) {
            out += SPLICE_RESULTS_STRIDE / 4 * __builtin_amdgcn_workitem_id_x();
            short s2 = s * 257 + 3;
            unsigned long wide = d * 0x100000003ul + 1, g2 = __builtin_bit_cast(unsigned long, g * 0.1);
            out[SPLICE_OUT_p3] = p != (s2 < 0), out[SPLICE_OUT_rs2] = s2;
            out[SPLICE_OUT_rd7] = wide, out[SPLICE_OUT_rd7 + 1] = wide >> 32;
            out[SPLICE_OUT_f2] = __builtin_bit_cast(unsigned, f * 0.1f);
            out[SPLICE_OUT_fd2] = g2, out[SPLICE_OUT_fd2 + 1] = g2 >> 32;
        }""")
    cut = "source = 'body.hip'\nconvention = 'd4r'\nscratch = { array = 'results', size = 896 }"
    ran = splice("verify", case_recipe(tmp_path, CASES / "cuts" / "mixed-widths", cut), "--json")
    assert ran.json["verdict"] == "identical", ran.text


def test_the_body_sees_the_defines_of_d4rs_build(splice, recipe):
    wanted = "#if !defined(D4R_KERNEL_NAME) || !D4R_TEX_FP8 || !D4R_ACCURACY\n#error undefined\n#endif\n"
    assert splice("build", recipe(body=wanted + BODY), "--accuracy").code == 0
    assert "error: undefined" in splice("build", recipe(body=wanted + BODY)).err


LOOP = "mov.u32 %r12, %r10; L: ld.shared.u32 %r7, [%r12]; add.u32 %r12, %r12, 4; setp.ne.u32 %p1, %r7, 0; @%p1 bra L;"


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        ({}, []),
        ({"scratch": SCRATCH.replace("512", "516")}, ["region-outside"]),
        ({"scratch": "array = 'fresh', size = 508, warp_stride = 256"}, ["region-outside"]),
        ({"scratch": "array = 'SM', offset = 512"}, ["shared-slots"]),
        ({"scratch": SCRATCH.replace("256", "252")}, ["shared-slots"]),
        ({"scratch": SCRATCH + ", stride = 4"}, ["shared-slots"]),
        ({"scratch": "array = 'SM', offset = 512, stride = 16, warp_stride = 8"}, []),
        ({"scratch": SCRATCH.replace("512", "256")}, []),
        ({"scratch": SCRATCH.replace("512", "252")}, ["region-in-use"]),  # only the last lane of the second warp
        ({"scratch": SCRATCH.replace("512", "252") + ", assume_free = true"}, []),
        ({"after": "and.b32 %r12, %r3, 508; add.u32 %r12, %r12, %r10; ld.shared.u32 %r7, [%r12];"}, []),
        ({"after": "and.b32 %r12, %r3, 512; add.u32 %r12, %r12, %r10; ld.shared.u32 %r7, [%r12];"}, ["region-in-use"]),
        ({"after": "add.u32 %r12, %r3, %r10; ld.shared.u32 %r7, [%r12];"}, ["region-unproven"]),
        ({"after": "ld.shared.u32 %r7, [%r3];"}, ["region-unproven"]),
        ({"after": LOOP}, ["region-unproven"]),
        ({"after": "mov.u64 %rd6, SM; cvta.shared.u64 %rd6, %rd6; ld.u32 %r7, [%rd6+600];"}, ["region-in-use"]),
        ({"after": "ld.shared.u32 %r7, [OTHER+600];"}, []),
        ({"after": "st.shared.u32 [SM+600], %r7;"}, ["region-in-use"]),
        ({"after": "bar.sync 0; st.shared.u32 [SM+600], %r7;"}, []),
        ({"after": "bar.sync 0; ld.shared.u32 %r7, [SM+600];"}, ["region-in-use"]),
        ({"before": "ld.shared.u32 %r3, [SM+600];"}, ["region-in-use"]),
        ({"before": "ld.shared.u32 %r3, [SM+600]; bar.sync 0;"}, []),
        ({"lists": LISTS.replace("not_passed = ['%r4']", "")}, ["missing-live-in"]),
        ({"lists": LISTS.replace("'%r5', ", "")}, ["missing-live-out"]),
    ],
)
def test_the_region_is_checked(splice, recipe, change, codes):
    ran = splice("check", recipe(**change), "--json")
    assert ([problem["code"] for problem in ran.json["problems"]], ran.code) == (codes, int(bool(codes))), ran.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"body": BODY.replace("uint32_t a, ", "uint32_t a, int extra, ")}, "takes 5 arguments, but the call passes 4"),
        ({"body": BODY.replace("uint32_t scratch", "uint64_t scratch")}, "takes `i64` as argument 4"),
        ({"body": BODY.replace("uint32_t a", "short a")}, "takes `i16` as argument 1"),
        ({"body": BODY.replace("void body", "int body").replace(": 0;", ": 0; return 1;")}, "returns a value"),
        ({"body": BODY.replace('extern "C" ', "")}, "is not defined"),
        ({"scratch": ""}, "no array to return them through"),
        ({"scratch": "array = 'SN'"}, "no shared array `SN`"),
        ({"scratch": "array = 'SM', size = 64"}, "already has `SM`"),
        ({"scratch": "array = 'a;b', size = 64"}, "cannot be a new array's name"),
        ({"scratch": "array = 'SM', offset = 2"}, "whole words"),
        ({"lists": LISTS.replace("params+8", "params+20")}, "no pointer at `[params+20]`"),
    ],
)
def test_a_mismatch_is_an_error(splice, recipe, change, message):
    ran = splice("build", recipe(**change))
    assert (ran.code, message in ran.err) == (2, True), ran.text
