"""What only machine code has: modes, calls, exports, images and products, against values worked out apart."""

from pathlib import Path

import numpy as np
import pytest

from splicer.launch import Image, Surface, Texture
from splicer.run import Fault, Options, execute, parse_code_object
from splicer.support.errors import SpliceError
from tests.run.rdna.assembly import GPUS, assemble, bits, launch_of, results, run
from tests.run.rdna.test_objects import OBJECTS

GFX12 = GPUS[1]
LANES = np.arange(32)
on_both = pytest.mark.parametrize("gpu", [pytest.param(GPUS[0], marks=pytest.mark.slow), GFX12])


def test_subnormals_follow_the_descriptor_and_then_the_instruction():
    code = "v_mul_f32 v8, 1.0, v0; s_denorm_mode 15; v_mul_f32 v9, 1.0, v0; s_denorm_mode 12; v_mul_f32 v10, 1.0, v0"
    for mode, first in ((0, 0), (3, 5)):
        outcome = run(GFX12, code, [5], directives=f".amdhsa_float_denorm_mode_32 {mode}")
        assert results(outcome)[:3, 0].tolist() == [first, 5, 0]


def test_setreg_sets_rounding_and_the_overflow_bit():
    code = """
        v_cvt_f16_f32 v8, v0; v_cvt_pk_fp8_f32 v9, v0, v1; v_add_f32 v10, 1.0, v2
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1; s_round_mode 1
        v_cvt_f16_f32 v11, v0; v_cvt_f16_f32 v12, v1; v_cvt_pk_fp8_f32 v13, v0, v1; v_add_f32 v14, 1.0, v2
    """
    outcome = run(GFX12, code, [bits(1e6), bits(-np.inf), bits(1e-20)])
    assert results(outcome)[:7, 0].tolist() == [0x7C00, 0xFF7F, bits(1), 0x7BFF, 0xFC00, 0xFF7E, bits(1) + 1]


@on_both
def test_a_dual_pair_reads_before_it_writes_and_counts_once(gpu):
    outcome = run(gpu, "v_mov_b32 v8, 1; v_mov_b32 v9, 2; v_dual_mov_b32 v8, v9 :: v_dual_mov_b32 v9, v8")
    assert results(outcome)[:2, 0].tolist() == [2, 1]
    assert outcome.cost.cycles == run(gpu, "").cost.cycles + 3


@on_both
def test_lanes_go_where_their_patterns_say(gpu):
    code = """
        v_mov_b32 v8, 99; v_mov_b32 v8, v0 row_shr:1; v_mov_b32 v9, 99; v_mov_b32 v9, v0 row_shl:2 bound_ctrl:1
        v_mov_b32 v10, v0 row_half_mirror row_mask:2 bank_mask:5; v_mov_b32 v11, v0 dpp8:[1,2,3,4,5,6,7,0]
        ds_swizzle_b32 v12, v0 offset:swizzle(SWAP,16); v_lshl_add_u32 v20, v0, 2, 4; ds_permute_b32 v13, v20, v0
        v_readlane_b32 s8, v0, 7; v_writelane_b32 v14, s8, 3; v_mov_b32 v15, v0 row_ror:3; wait lds 0
    """
    place = LANES % 16
    expected = [
        np.where(place > 0, LANES - 1, 99),
        np.where(place < 14, LANES + 2, 0),
        np.where((LANES >= 16) & (LANES & 4 == 0), LANES ^ 7, 0),
        LANES & 24 | (LANES + 1) % 8,
        LANES ^ 16,
        (LANES - 1) % 32,
        np.where(LANES == 3, 7, 0),
        LANES & 16 | (place - 3) % 16,
    ]
    assert results(run(gpu, code, [LANES])).tolist() == np.array(expected).tolist()


def symbol(name, section, kind, body):
    head = f"{section}; .p2align 2; .globl {name}; .protected {name}; .type {name},@{kind}"
    return f"{head}; {name}:; {body}; .size {name}, .-{name}\n"


def address_of(name):
    return f"s_getpc_b64 s[8:9]; s_add_u32 s8, s8, {name}@rel32@lo+4; s_addc_u32 s9, s9, {name}@rel32@hi+12"


@on_both
def test_a_call_returns(gpu):
    callee = symbol("twice", ".text", "function", "v_add_nc_u32 v8, v8, v8; s_setpc_b64 s[30:31]")
    code = f"v_mov_b32 v8, 3; {address_of('twice')}; s_swappc_b64 s[30:31], s[8:9]; s_swappc_b64 s[30:31], s[8:9]"
    assert results(run(gpu, code, rest=callee))[0, 0] == 12


def test_the_prep_kernel_runs_first_and_the_exports_shape_the_launch():
    rest = symbol("count", ".data", "object", ".long 1000")
    for name, value in (("d4r_prep_blocks", 3), ("d4r_block_z", 2), ("d4r_grid_x", 5)):
        rest += symbol(name, ".rodata", "object", f".long {value}")
    add = f"{address_of('count')}; v_mov_b32 v20, 0; v_mov_b32 v21, {{}}; global_atomic_add_u32 v20, v21, s[8:9]"
    code = parse_code_object(assemble(GFX12, add.format(1000), rest=rest, prep=add.format(1) + "; s_endpgm"), "k")
    outcome = execute(code, launch_of(), Options(blocks=[1, 4]))
    assert outcome.variables["count"].initial.view(np.uint32).tolist() == [1000]
    assert outcome.variables["count"].final.view(np.uint32).tolist() == [1000 + 3 * 128 + 2 * 64 * 1000]
    assert outcome.cost.prep_cycles == 3 * 4 * 2
    assert set(outcome.cost.runs_by_address.values()) == {2 * 2}
    assert outcome.cost.bytes_loaded == 4 * (16 + 32 * 32)


@on_both
def test_images_are_read_and_written_through_their_descriptors(gpu):
    pixels = np.arange(32, dtype=np.float32)
    images = {"picture": Image(8, 4, "r32f", pixels.tobytes(), filter="linear")}
    start = "s_load_b256 s[8:15], s[6:7], 0; s_load_b128 s[16:19], s[6:7], 48; wait scalar 0; "
    shape = "dmask:1 dim:SQ_RSRC_IMG_2D"
    inputs = [LANES % 8, LANES // 8, bits(2.0), bits(1.5), bits(-1)]

    def ran(code, handle):
        code = parse_code_object(assemble(gpu, start + code), "k")
        return execute(code, launch_of(inputs, second=handle("picture"), images=images))

    wait = "s_wait_samplecnt 0" if gpu == GFX12 else ""
    reads = f"image_load v8, [v0, v1], s[8:15] {shape}; image_sample_lz v9, [v2, v3], s[8:15], s[16:19] {shape}"
    read = results(ran(f"{reads}; wait load 0; {wait}", Texture)).view(np.float32)
    assert read[0].tolist() == pixels.tolist()
    assert read[1, 0] == 9.5
    store = f"image_store v4, [v0, v0], s[8:15] {shape}"
    pixels[::9] = -1
    assert ran(store, Surface).memory["picture"].tobytes() == pixels.tobytes()
    with pytest.raises(Fault, match="no image's descriptor"):
        ran(f"s_mov_b32 s10, 0; {store}", Surface)


def test_integer_and_sparse_products_are_those_of_their_matrices():
    random = np.random.default_rng(1)
    a = random.integers(-128, 128, (32, 8)).astype(np.int8)
    b = random.integers(0, 256, (32, 16)).astype(np.uint8)
    places = np.sort(random.permuted(np.tile(np.arange(4), (32, 4, 1)), axis=2)[..., :2]).reshape(32, 8)
    inputs = [*a.view(np.uint32).T, *b.view(np.uint32).T, (places << 2 * np.arange(8)).sum(axis=1)]
    spread = np.zeros((32, 16), int)
    np.put_along_axis(spread, np.arange(8) // 2 * 4 + places, a, axis=1)
    for code, rows, columns in (
        ("v_wmma_i32_16x16x16_iu8 v[8:15], v[0:1], v[2:3], 0 neg_lo:[1,0,0]", a, b[:, :8]),
        ("v_swmmac_i32_16x16x32_iu8 v[8:15], v[0:1], v[2:5], v6 neg_lo:[1,0,0]", spread, b),
    ):
        product = np.hstack([rows[:16], rows[16:]]).astype(int) @ np.hstack([columns[:16], columns[16:]]).T
        outcome = run(GFX12, code, inputs)
        assert results(outcome).view(np.int32).tolist() == np.hstack([product[:8], product[8:]]).tolist()
        assert outcome.cost.wmma_cycles == 8


def test_a_block_that_the_kernel_was_not_compiled_for_is_refused():
    with pytest.raises(SpliceError, match="at most 256 threads"):
        run(GFX12, "", threads=288)


def test_the_command_runs_an_object_and_gives_its_cost(splice):
    case = OBJECTS / "whole-loop"
    arguments = ("run", case / "gfx1100.hsaco", "--launch", case / "launch.toml", "-o", "out")
    assert "174 instructions, 118 cycles" in splice(*arguments).out
    ran = splice(*arguments, "--json").json
    assert (ran["target"], ran["cost"]["cycles"]) == ("gfx1100", 118)
    assert Path("out/out.bin").read_bytes() == (case / "gfx1100" / "out.bin").read_bytes()
    assert splice(*arguments, "--device", "cuda").code == splice(*arguments, "--numerics", "hopper").code == 2
    Path("cut.hsaco").write_bytes((case / "gfx1100.hsaco").read_bytes()[:1000])
    assert splice("run", "cut.hsaco", *arguments[2:], "--json").json["error"]["code"] == "bad-object"
