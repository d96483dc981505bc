"""Each check of machine code, on a right kernel and with its fault planted."""

import pytest

from splicer.run import Fault, Options, execute, parse_code_object
from splicer.support.errors import Inconclusive
from tests.run.rdna.assembly import GPUS, assemble, launch_of, run

pytestmark = pytest.mark.parametrize("gpu", [pytest.param(GPUS[0], marks=pytest.mark.slow), GPUS[1]])

TWO_LOADS = "global_load_b32 v20, v63, s[4:5]; global_load_b32 v21, v63, s[4:5] offset:4"
TWO_SCALARS = "s_load_b32 s8, s[4:5], 0; s_load_b32 s9, s[4:5], 4"
EXCHANGE = (
    "v_lshrrev_b32 v20, 4, v63; v_xor_b32 v21, 128, v20; ds_store_b32 v20, v0; {}; ds_load_b32 v8, v21; wait lds 0"
)
HALF = "s_mov_b32 exec_lo, {}; {}; s_mov_b32 exec_lo, -1"

# The kernel with a gap, what rightly fills it, what wrongly does, and the code and words of the complaint.
FAULTS = {
    "a load is read": (TWO_LOADS + "; {}; v_mov_b32 v8, v21", "wait load 0", "wait load 1", "missing-wait", "v21 is"),
    "loads are in order": (TWO_LOADS + "; {}; v_mov_b32 v8, v20", "wait load 1", "wait load 2", "missing-wait", "v20"),
    "a load is overwritten": (TWO_LOADS + "; {}; v_mov_b32 v21, 0", "wait load 0", "", "missing-wait", "v21 is"),
    "scalar loads are not in order": (
        TWO_SCALARS + "; {}; v_mov_b32 v8, s8", "wait scalar 0", "wait scalar 1", "missing-wait", "s8 is",
    ),
    "a flat load needs both counters": (
        "v_mov_b32 v20, s4; v_mov_b32 v21, s5; flat_load_b32 v8, v[20:21]; wait load 0; {}",
        "wait lds 0", "", "missing-wait", "flat_load_b32",
    ),
    "LDS has its own counter": (
        "v_lshrrev_b32 v20, 4, v63; ds_store_b32 v20, v0; ds_load_b32 v8, v20; {}",
        "wait lds 0", "wait load 0", "missing-wait", "ds_load_b32",
    ),
    "LDS across a barrier": (EXCHANGE, "wait lds 0; barrier", "barrier", "missing-wait", "ds_store_b32"),
    "past the LDS": ("v_mov_b32 v20, {}; ds_store_b32 v20, v0", "1020", "1021", "out-of-bounds", "shared memory"),
    "past the scratch": ("scratch_store_b32 off, v0, off offset:{}", "28", "32", "out-of-bounds", "local memory"),
    "past a buffer": ("global_store_b8 v63, v0, s[4:5] offset:{}", "63", "64", "out-of-bounds", "of `data`"),
    "into an instruction": (
        "s_getpc_b64 s[8:9]; s_add_u32 s8, s8, {}; s_setpc_b64 s[8:9]; v_mov_b32 v8, 1000", "8", "12", "bad-branch", "",
    ),
    "a trap": ("s_branch {}; s_trap 2", "1", "0", "trap", "s_trap"),
    "an index past the registers": ("s_mov_b32 m0, {}; v_movrels_b32 v8, v0", "63", "64", "out-of-bounds", "index 64"),
}  # fmt: skip
WARNINGS = {
    "no barrier": (EXCHANGE, "wait lds 0; barrier", "wait lds 0", "shared-race"),
    "DPP": (HALF.format("{}", "v_mov_b32 v8, v0 row_xmask:8"), "0xffff", "0xff", "inactive-lane"),
    "permlane": (HALF.format("{}", "v_permlanex16_b32 v8, v0, 0, 0"), "0x10001", "0xffff", "inactive-lane"),
    "bpermute": (HALF.format("{}", "ds_bpermute_b32 v8, v1, v0; wait lds 0"), "1", "2", "inactive-lane"),
    "an unset register": ("v_add_nc_u32 v8, v0, {}", "v1", "v40", "unset-stored"),
    "an unset half": ("v_cvt_f16_f32 v40, v0; v_and_b32 v8, {}, v40", "0xffff", "0x10000", "unset-stored"),
    "an unset condition": ("s_cmp_eq_u32 {}, 0; s_cbranch_scc1 0", "s4", "s20", "unset-branch"),
}


@pytest.mark.parametrize(("kernel", "right", "wrong", "code", "words"), FAULTS.values(), ids=FAULTS)
def test_fault(gpu, kernel, right, wrong, code, words):
    assert not run(gpu, kernel.format(right), threads=64).warnings
    with pytest.raises(Fault) as raised:
        run(gpu, kernel.format(wrong), threads=64)
    assert raised.value.diagnostic.code == code
    assert words in raised.value.diagnostic.message
    assert f"at {raised.value.address:#x} in `k`" in raised.value.diagnostic.message


@pytest.mark.parametrize(("kernel", "right", "wrong", "code"), WARNINGS.values(), ids=WARNINGS)
def test_warning(gpu, kernel, right, wrong, code):
    assert not run(gpu, kernel.format(right), [1], threads=64).warnings
    assert code in [finding.diagnostic.code for finding in run(gpu, kernel.format(wrong), [1], threads=64).warnings]


def test_a_scalar_load_races_as_any_other(gpu):
    def findings(offset):
        code = parse_code_object(assemble(gpu, f"s_load_b32 s8, s[4:5], {offset}; wait scalar 0"), "k")
        outcome = execute(code, launch_of(threads=64), Options(global_races=True))
        return {finding.diagnostic.code for finding in outcome.warnings}

    assert (findings(0), findings(32)) == (set(), {"global-race"})


def test_a_barrier_must_be_signalled_before_it_is_waited_for(gpu):
    if gpu == "gfx1100":
        assert not run(gpu, "s_barrier", threads=64).warnings  # which does both
        return
    with pytest.raises(Fault, match="has not signalled"):
        run(gpu, "s_barrier_wait -1", threads=64)


def test_a_wmma_needs_the_whole_wave(gpu):
    factor = "v[0:7]" if gpu == "gfx1100" else "v[0:3]"
    product = f"v_wmma_f32_16x16x16_f16 v[8:15], {factor}, {factor}, 0"
    assert not run(gpu, HALF.format("-1", product)).warnings
    with pytest.raises(Fault, match="only lanes 0x0003ffff"):
        run(gpu, HALF.format("0x3ffff", product))


def test_an_unknown_instruction_is_refused_by_name_and_address(gpu):
    with pytest.raises(Inconclusive, match=r"cannot run `v_cubeid_f32`, at 0x[0-9a-f]+ in `k`"):
        run(gpu, "s_endpgm; v_cubeid_f32 v8, v0, v1, v2")


def test_a_register_that_the_descriptor_does_not_give_is_refused(gpu):
    with pytest.raises(Inconclusive, match="`v64`, which the kernel's descriptor does not give"):
        run(gpu, "v_mov_b32 v64, 0")
