"""Memory, kernels, merging, and what retargeting refuses."""

import numpy as np
import pytest

from splicer.launch import Buffer, Launch, Pointer, Scalar
from splicer.ptx import parse_module
from splicer.retarget import Flavor, merge, retarget
from splicer.run import execute
from splicer.run.interface import Options
from splicer.support.errors import Inconclusive, Refused
from tests.helpers import assemble
from tests.retarget import probes

DEVICE = 'extern "C" __attribute__((device))'
CALLER = """.version 7.0
.target sm_75
.address_size 64
.shared .align 4 .b8 TILE[128];
.extern .func (.param .b32 r) f(
    .param .b32 a
);
.entry k(.param .u64 out) {
    .reg .b32 %r<3>;
    .reg .b64 %rd<3>;
    ld.param.u64 %rd1, [out];
    st.shared.u32 [TILE+8], 40;
    { .param .b32 a; .param .b32 r; st.param.b32 [a], 2; call (r), f, (a); ld.param.b32 %r1, [r]; }
    st.global.u32 [%rd1], %r1;
    ret;
}
"""


def test_lds_stack_tables_barriers_and_atomics():
    x = probes.words()
    outcome = execute(probes.module(), probes.launch("memory", x), Options(checks=True))
    y = outcome.memory["out"].view("<u4").reshape(-1, 8)
    mirrored = x[:, 0].reshape(-1, 64)[:, ::-1].ravel()
    assert np.array_equal(y[:, 0], mirrored + x[:, 1])
    assert np.array_equal(y[:, 1], mirrored ^ x[np.arange(len(x)), x[:, 2] % 8])
    assert np.array_equal(y[:, 2], np.array([2, 3, 5, 7, 11, 13, 17, 19])[x[:, 3] % 8])
    assert np.array_equal(y[:, 3], x[:, 1].reshape(-1, 64).sum(1, dtype="<u4").repeat(64))
    assert np.array_equal(y[:, 4], x[:, 4])
    assert not outcome.warnings


def test_kernels_share_a_global_and_know_their_launch():
    table = [10, 200, 3000, 40000]
    fields = {0: Scalar("u32", 7), **{4 + 4 * i: Scalar("u32", v) for i, v in enumerate(table)}, 24: Pointer("out")}
    shared = {"buffers": {"out": Buffer(4 * 12 * 80)}, "params": (fields,)}
    prep, main = Launch("whole_prep", block=(4, 1, 1), **shared), Launch("whole", (2, 3, 2), (8, 5, 2), **shared)
    found = execute(probes.module(), main, before=[prep]).memory["out"].view("<u4")
    assert found.tolist() == [t + 7 * table[t % 4] + table[t // 8 % 5 % 4] for t in range(12 * 80)]


@pytest.mark.parametrize("flavor", Flavor)
def test_ptxas_accepts_it(flavor, tmp_path):
    (tmp_path / "probes.ptx").write_text(probes.module("gfx1201", flavor).source.text)
    assemble(tmp_path / "probes.ptx")


def test_merging_keeps_lines_and_shares_the_modules_variables(tmp_path):
    body = f"extern __attribute__((shared)) int TILE[]; {DEVICE} int f(int i) {{ return TILE[i] + i; }}"
    caller = parse_module(CALLER)
    merged = merge(caller, retarget(probes.compile_hip(body)))
    assert merged.entry("k").span.line == caller.entry("k").span.line
    launch = Launch("k", buffers={"out": Buffer(4)}, params=({0: Pointer("out")},))
    assert execute(merged, launch).memory["out"].view("<u4").tolist() == [42]
    (tmp_path / "merged.ptx").write_text(merged.source.text)
    assemble(tmp_path / "merged.ptx")


def test_a_body_of_another_type_is_refused():
    with pytest.raises(Refused, match=r"with 1 words .* takes 2"):
        merge(parse_module(CALLER), retarget(probes.compile_hip(f"{DEVICE} int f(int a, int b) {{ return a * b; }}")))


def test_a_loop_with_a_long_block_keeps_its_values():
    steps = "a = a * a + i; a ^= a >> 7;" * 100
    body = f"""{DEVICE} unsigned f(unsigned n) {{
        unsigned a = n, i = 0;
        {steps}
        for (; i < n; i++) {{ {steps} }}
        return a;
    }}"""
    merged = merge(parse_module(CALLER), retarget(probes.compile_hip(body)))
    a = 2
    for i in [0] * 200 + [1] * 100:
        a = (a * a + i) % 2**32
        a ^= a >> 7
    launch = Launch("k", buffers={"out": Buffer(4)}, params=({0: Pointer("out")},))
    assert execute(merged, launch).memory["out"].view("<u4").tolist() == [a]


def test_what_has_no_shim_is_inconclusive_by_name():
    body = f"""{DEVICE} float elsewhere(float);
    {DEVICE} float f(float x) {{
        asm volatile("v_nop");
        return __builtin_amdgcn_cubeid(x, x, x) + elsewhere(x) + __builtin_expf(x) + __builtin_fmodf(x, 3);
    }}"""
    with pytest.raises(Inconclusive) as raised:
        retarget(probes.compile_hip(body))
    for name in ("llvm.amdgcn.cubeid", "elsewhere", "llvm.exp.f32", "v_nop", "frem"):
        assert name in str(raised.value)


def test_a_known_name_with_another_type_is_inconclusive():
    name = "__zluda_ptx_impl_rcp_approx_f32"
    body = f"{DEVICE} int {name}(int); {DEVICE} int f(int x) {{ return {name}(x); }}"
    with pytest.raises(Inconclusive, match=r"rcp_approx_f32 as i32 \(i32\)"):
        retarget(probes.compile_hip(body))


def test_damaged_bitcode_is_inconclusive():
    with pytest.raises(Inconclusive, match="cannot retarget"):
        retarget(probes.compile_hip(f"{DEVICE} int f(int a) {{ return a; }}")[:200])


def test_contraction_is_reported_and_not_performed():
    body = f"{DEVICE} float f(float a, float b) {{ return a * b + a; }}"
    relaxed = retarget(probes.compile_hip(body, "gfx1201", "-ffp-contract=fast"))
    assert relaxed.fast_math
    assert "mul.rn.f32" in relaxed.ptx
    assert not retarget(probes.compile_hip(body)).fast_math
