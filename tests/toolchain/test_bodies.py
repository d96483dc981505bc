"""Hand-written bodies: what is wrong with one is an error message, and what is right loads in every LLVM."""

import os
import subprocess
import sys

import pytest

from splicer.toolchain.process import ToolError, isolated
from splicer.toolchain.zig import run_zig
from tests.helpers import HEADER, write_recipe

KERNEL = (
    HEADER
    + """.visible .entry k(.param .u64 p) .maxntid 64
{
.reg .b32 %r<4>; .reg .b64 %rd;
ld.param.u64 %rd, [p]; ld.global.v2.u32 {%r0, %r1}, [%rd];
add.u32 %r2, %r0, %r1;
st.global.u32 [%rd], %r2;
ret;
}
"""
)
START = 'extern "C" __attribute__((device)) '
FORM = START + "void body(const uint32_t *in, uint32_t *out)"
GFX11_WMMA = """{
    typedef _Float16 Operand __attribute__((ext_vector_type(16)));
    typedef float Sums __attribute__((ext_vector_type(8)));
    Operand a = (_Float16)in[0], b = (_Float16)in[1];
    out[0] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, Sums{})[0];
}"""
GFX12_WMMA = GFX11_WMMA.replace("(16)", "(8)").replace("_w32", "_w32_gfx12")


@pytest.fixture
def build(splice, tmp_path):
    def run(source, *options):
        (tmp_path / "body.hip").write_text(source)
        recipe = write_recipe(tmp_path, KERNEL, "lines = [8, 8]\nsource = 'body.hip'")
        return splice("build", recipe, "-o", "out", "--json", *options)

    return run


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (START + "uint32_t body(const uint32_t *in) { return in[0]; }", "does not define `body`"),
        (START + "void body(const float *in, float *out) { out[0] = in[0]; }", "does not define `body`"),
        ("__device__ void body(uint32_t *in, uint32_t *out) { out[0] = in[0]; }", "does not define `body`"),
        (START + "void body(uint32_t *out, const uint32_t *in) { out[0] = in[0]; }", "does not define `body`"),
        (START + "__attribute__((always_inline)) void body(uint32_t *out) { *out = 1; }", "does not define `body`"),
        (FORM.replace("body", "other") + "{}", "does not define `body`"),
        (START + "int helper(int);" + FORM + "{ out[0] = helper(in[0]); }", "`helper`, which nothing defines"),
        ("extern __device__ int table[];" + FORM + "{ out[0] = table[in[0]]; }", "`table`, which nothing defines"),
        (FORM + "{ out[0] = in[2]; }", "uses in[2], but `body` has 2 words in"),
        (FORM + "{ out[0] = in[-1]; }", "uses in[-1]"),
        (FORM + "{ out[0] = 1; out[1] = in[0]; }", "uses out[1], but `body` has 1 words out"),
        (FORM + "{ for (int i = 0; i < 4; ++i) out[i] = 0; }", "uses out["),
        (FORM + "{ *(uint64_t *)out = in[0]; }", "uses out[1]"),
        (FORM + "{ out[0] = in[0] }", "expected ';'"),
        (FORM + "{ __builtin_unreachable(); }", "never returns"),
    ],
)
def test_a_wrong_body_is_an_error_and_writes_nothing(build, tmp_path, source, message):
    ran = build(source)
    assert ran.code == 2, ran.text
    assert message in ran.json["error"]["message"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("body", "right", "wrong"), [(GFX11_WMMA, "gfx1100", "gfx1201"), (GFX12_WMMA, "gfx1201", "gfx1100")]
)
def test_wmma_must_be_of_the_targets_generation(build, body, right, wrong):
    assert build(FORM + body, "--target", right).json["cuts"][0]["wmma"] == 1
    ran = build(FORM + body, "--target", wrong)
    assert ran.code == 2
    assert "wmma" in ran.json["error"]["message"]


def test_a_crash_in_llvms_process_is_an_error():
    with pytest.raises(ToolError, match=r"LLVM (crashed|failed)"):
        isolated(os.abort)


def test_a_crash_in_clang_is_an_error(build):
    ran = build("#pragma clang __debug crash\n" + FORM + "{}")
    assert (ran.code, ran.json["error"]["code"]) == (2, "tool-failed")


def test_a_change_in_an_included_header_is_seen(build, tmp_path):
    counts = []
    for sum_ in ("in[0] + in[1]", "in[0] / in[1]"):
        (tmp_path / "sum.h").write_text(f"#define SUM {sum_}\n")
        counts.append(build('#include "sum.h"\n' + FORM + "{ out[0] = SUM; }").json["cuts"][0]["instructions"])
    assert counts[0] < counts[1]


def test_the_bitcode_loads_in_llvm_19_and_22_and_pins_nothing(build, tmp_path):
    assert build(FORM + GFX12_WMMA).code == 0
    bitcode = tmp_path / "out" / "extra.bc"
    arguments = ["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-S", "-emit-llvm", "extra.bc", "-o", "extra.ll"]
    assert b"@splice_body([2 x i32]" in run_zig("clang", arguments, {"extra.bc": bitcode.read_bytes()}, ["extra.ll"])[0]
    script = "import sys, llvmlite.binding as b; m = b.parse_bitcode(sys.stdin.buffer.read()); m.verify(); print(m)"
    ir = subprocess.check_output([sys.executable, "-c", script], input=bitcode.read_bytes()).decode()
    assert ir.count("define ") == 1
    assert "define hidden [1 x i32] @splice_body([2 x i32]" in ir
    assert not [word for word in ("target-cpu", "target-features", "llvm.used", "cuid", "module.flags") if word in ir]
