"""Faults of LLVM's that only the machine code shows: `verify` runs the bitcode, and calls each of these identical."""

import re

import pytest

from splicer.link.bodies import link_modules
from splicer.support.gpus import Gpu
from splicer.toolchain.clang import compile_hip
from splicer.toolchain.codegen import generate
from splicer.toolchain.zig import run_zig
from tests.helpers import HEADER, write_recipe

GPUS = ["gfx1100", "gfx1201"]
SOURCE = """
#include <splice/all.h>
using namespace splice;
#define KERNEL(name) extern "C" __attribute__((global)) void name(u32 *data, u32 n)
#define LANE __builtin_amdgcn_workitem_id_x()
#define ONLY_SOME_STORE(...) { u32 x = data[LANE] * n, y = __VA_ARGS__; if (LANE < 4) data[LANE + 32] = y; }

SPLICE_FN u32 by_builtin(u32 x) {
#if SPLICE_GENERATION == 11
    auto a = SPLICE_AS(Vector<f16, 16>, Vector<u32, 8>(x));
    return SPLICE_AS(u32, f32(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, a, Sums{})[3]));
#else
    auto a = SPLICE_AS(Vector<f16, 8>, Vector<u32, 4>(x));
    return SPLICE_AS(u32, f32(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, a, Sums{})[3]));
#endif
}
KERNEL(wmma_builtin) ONLY_SOME_STORE(by_builtin(x))
KERNEL(wmma_header) ONLY_SOME_STORE(tile_k16<4>(half_operand(x, n, x, n), half_operand(n, x, x, x), {}).w1)
KERNEL(permlane) ONLY_SOME_STORE(hardware_xor<16>(x))
KERNEL(dpp) ONLY_SOME_STORE(hardware_xor<1>(x))
KERNEL(dpp8) ONLY_SOME_STORE(__builtin_amdgcn_mov_dpp8(x, 353))
KERNEL(bpermute) ONLY_SOME_STORE(permute(x, n))

KERNEL(zero_minus_f32) { data[LANE] = mul<f32>(sub<f32>(0, data[LANE]), n); }
KERNEL(zero_minus_f16) { data[LANE] = mul<f16>(sub<f16>(0, data[LANE]), n); }
KERNEL(zero_plus_negation) { data[LANE] = mul<f32>(add<f32>(neg<f32>(data[LANE]), 0), n); }
KERNEL(zero_in_fma) { data[LANE] = mul<f32>(fma<f32>(data[LANE], 0xbf800000, 0), n); }

KERNEL(median_f16) { data[LANE] = min<f16>(max<f16>(add<f16>(data[LANE], 0x3c00), 0xbc00), 0); }
KERNEL(median_f32) { data[LANE] = min<f32>(max<f32>(add<f32>(data[LANE], 0x3f800000), 0xbf800000), 0); }

KERNEL(quotient) { data[LANE] = divide<u32>(data[LANE] & 0xffffff, data[LANE + 32] & 0xffffff); }

KERNEL(uniform_half) { data[LANE] = convert<f32, f16>(n); }
KERNEL(constant_half) { data[LANE] = convert<f16, f32>(unless_nan<f32>(0x40000000, convert<f32, f16>(0x8000), n)); }
KERNEL(uniform_product) { data[LANE] = convert<f16, f32>(mul<f32>(convert<f32, f16>(n), rcp_ftz(n))); }
KERNEL(product) { data[LANE] = convert<f16, f32>(mul<f32>(convert<f32, f16>(data[LANE]), n)); }
KERNEL(bare_product) { data[LANE] = SPLICE_AS(u16, f16(SPLICE_AS(f32, data[LANE]) * SPLICE_AS(f32, n))); }

template <class T, int N> SPLICE_FN void subtract(u32 *data) {
    auto items = (volatile Vector<T, N> *)data + LANE;
    items[0] = items[1] - items[2];
}
KERNEL(any_vector) {
    subtract<f16, 1>(data), subtract<f16, 5>(data), subtract<f16, 16>(data);
    subtract<f32, 13>(data), subtract<f32, 16>(data), subtract<f64, 2>(data);
}

KERNEL(order_of_k) {
    auto words = half_operand(100, 101, 102, 103).words;
    for (int i = 0; i < 4; ++i) ((volatile u32 *)data)[i] = words[i];
}
"""
CROSS_LANE = {
    "wmma_builtin": "v_wmma", "wmma_header": "v_wmma", "permlane": "v_permlanex16",
    "dpp": "row_xmask", "dpp8": "dpp8:", "bpermute": "ds_bpermute",
}  # fmt: skip


@pytest.fixture(scope="module", params=GPUS)
def gpu(request):
    return Gpu.named(request.param)


@pytest.fixture(scope="module")
def bitcode(gpu):
    return link_modules(compile_hip("kernels.hip", {"kernels.hip": SOURCE}, gpu), [], gpu)


@pytest.fixture(scope="module", params=["llvmlite", "clang"])
def listings(request, gpu, bitcode):
    """Each kernel's code, from the newest and the oldest LLVM that ZLUDA builds on."""
    if request.param == "llvmlite":
        text = generate("", [bitcode], gpu).assembly
    else:
        arguments = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={gpu.name}", "-nogpulib", "-O3", "-S", "in.bc", "-o", "s"]
        text = run_zig("clang", arguments, {"in.bc": bitcode}, ["s"])[0].decode()
    return dict(re.findall(r"^(\w+):(.*?)^\.Lfunc_end", text, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("kernel", CROSS_LANE)
def test_an_operation_across_lanes_runs_before_the_branch_that_uses_it(listings, kernel):
    before, branch = re.split("saveexec|v_cmpx", listings[kernel], maxsplit=1)
    assert CROSS_LANE[kernel] in before
    assert CROSS_LANE[kernel] not in branch


@pytest.mark.parametrize("kernel", ["zero_minus_f32", "zero_minus_f16", "zero_plus_negation", "zero_in_fma"])
def test_a_subtraction_from_zero_is_not_a_negation(listings, kernel):
    assert re.search(r"v_(?:dual_)?(?:sub|add|fma)_f\d\d\w* .*\b0\b", listings[kernel])


@pytest.mark.parametrize("kernel", ["median_f16", "median_f32"])
def test_a_clamp_that_ends_at_zero_is_not_a_median(listings, kernel):
    assert "v_med3" not in listings[kernel]
    assert "v_min" in listings[kernel]


def test_integers_of_24_bits_are_not_divided_as_floats(listings):
    assert "v_trunc_f32" not in listings["quotient"]
    assert "v_mul_hi_u32" in listings["quotient"]


@pytest.mark.parametrize("kernel", ["uniform_half", "constant_half", "uniform_product", "product", "bare_product"])
def test_conversions_of_halves_compile_and_stay_apart(listings, kernel):
    assert "v_fma_mix" not in listings[kernel]
    assert "_store_" in listings[kernel]


def test_vectors_of_any_length_are_pinned(listings):
    assert listings["any_vector"].count("ASMSTART") == 1 + 5 + 1 + 13 + 1 + 2


def test_halves_on_gfx12_are_in_zludas_order_of_k():
    """The lower half-wave gives k = 0 1, 2 3, 8 9, 10 11, and WMMA's first step must take 0 1 8 9."""
    ir = compile_hip("kernels.hip", {"kernels.hip": SOURCE}, Gpu.named("gfx1201"))
    assert re.findall(r"store volatile i32 (\d+)", ir) == ["100", "102", "101", "103"]


TWO_WIDTHS = """
.visible .entry k(.param .u64 out, .param .u32 at)
{
.reg .b32 %r<5>;
.reg .b16 %h;
.reg .b64 %rd;
.shared .align 4 .b8 tile[128];
ld.param.u64 %rd, [out]; ld.param.u32 %r1, [at];
mov.u32 %r0, %tid.x; mov.u32 %r2, tile;
mad.lo.s32 %r2, %r0, 4, %r2; add.s32 %r3, %r2, %r1;
ld.global.u16 %h, [%rd+128];
mul.lo.u16 %h, %h, %h;
st.shared.u16 [%r3], %h;
ld.shared.u32 %r4, [%r2+4];
st.global.u32 [%rd], %r4;
ret;
}
"""


@pytest.mark.parametrize("target", GPUS)
def test_a_word_is_loaded_after_the_half_that_may_lie_in_it(splice, tmp_path, target):
    ran = splice("build", write_recipe(tmp_path, HEADER + TWO_WIDTHS, "whole = true"), "--target", target, "-o", "out")
    assert ran.code == 0, ran.text
    listing = (tmp_path / "out" / "body.s").read_text()
    assert re.findall(r"\tds_(store|load)", listing) == ["store", "load"]


def test_the_ir_promises_nothing_that_ptx_does_not():
    source = """
    #include <splice/all.h>
    extern "C" __attribute__((device)) int spin(unsigned short a, unsigned short b, unsigned at) {
        while (splice::load<splice::SHARED, unsigned>(at, -4)) {}
        return a * b;
    }
    """
    ir = compile_hip("spin.hip", {"spin.hip": source}, Gpu(), optimise=False)
    assert re.findall(r"!tbaa|mustprogress|noundef|\bnsw\b|inbounds i8", ir) == []
    assert "null_pointer_is_valid" in ir
