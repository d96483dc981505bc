import numpy as np
import pytest

from splicer.launch import Buffer, Image, Launch, Pointer, Scalar, Texture
from splicer.plan.rewrites.logic import logic_steps
from splicer.run import execute
from tests.helpers import assemble
from tests.rewrites.support import Sides, kernel, planned, refused_forms

LOAD = "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd1]; ld.global.v4.u32 {%r5, %r6, %r7, %r8}, [%rd1+16];\n"
A, MMA = "{%r1, %r2, %r3, %r4}", "mma.sync.aligned"
IN_BITCODE = [
    f"{MMA}.m16n8k32.row.col.f16.e4m3.e4m3.f16 {{%r10, %r11}}, {A}, {{%r5, %r6}}, {{%r7, %r8}};",
    f"{MMA}.m16n8k32.row.col.f32.e4m3.e4m3.f32 {{%r12, %r13, %r14, %r15}}, {A}, {{%r5, %r5}}, {{%r7, %r8, %r1, %r1}};",
    f"{MMA}.m16n8k16.row.col.f16.f16.f16.f16 {{%r16, %r17}}, {A}, {{%r5, %r6}}, {{0, 0}};",
    f"{MMA}.m16n8k8.row.col.f16.f16.f16.f16 {{%r18, %r19}}, {{%r1, %r2}}, {{%r5}}, {{%r7, %r8}};",
    "movmatrix.sync.trans.aligned.m8n8.b16 %r20, %r1;",
    "cvt.rn.satfinite.relu.e4m3x2.f32 %h1, %r1, 0f3FA00000; cvt.u32.u16 %r21, %h1;",
    "cvt.rn.satfinite.e4m3x2.f16x2 %h1, %r2; cvt.u32.u16 %r22, %h1;",
]
ACCEPTED = """cvt.rn.f16x2.e4m3x2 %r1, %h1; add.s32 %r1, %r1, -0x10; ld.global.u32 %r1, [%rd1+-4];
    ld.global.u32 %r1, [%rd1 + 0]; mul.f32 %f1, %f1, 1.5e-3; setp.eq.and.u32 %p1, %r1, 0, !%p1;
    shfl.sync.bfly.b32 %r1|%p1, %r1, 1, 31, -1; cp.async.ca.shared.global [%r1], [%rd1], 16;"""


def stored(registers):
    return "".join(f"st.global.u32 [%rd1+{32 + 4 * index}], %r{number};\n" for index, number in enumerate(registers))


def checked_sides(folder, ptx, target="gfx1201"):
    sides = Sides(planned(folder, ptx, "upstream"), target)
    assert refused_forms(ptx)
    assert not refused_forms(sides.build.spliced.text)
    (folder / "spliced.ptx").write_text(sides.build.spliced.text)
    assemble(folder / "spliced.ptx")
    return sides


@pytest.mark.parametrize("target", ["gfx1201", pytest.param("gfx1100", marks=pytest.mark.slow)])
def test_matrix_and_conversion_forms_become_calls(tmp_path, target):
    sides = checked_sides(tmp_path, kernel(LOAD + "\n".join(IN_BITCODE) + stored(range(10, 23)), stride=96), target)
    assert len(sides.plan.helpers) == len(IN_BITCODE)
    rows = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8) & 0xBF  # finite in every type
    got = sides.run_rows(rows).view(np.uint32)
    assert (got[:, 8:21] != rows.view(np.uint32)[:, 8:21]).all()


def test_every_truth_table(tmp_path):
    text = "".join(f"lop3.b32 %r{10 + table}, %r1, %r2, %r3, {table};\n" for table in range(256))
    sides = checked_sides(tmp_path, kernel(LOAD + text + stored(range(10, 266)), stride=32 + 1024))
    rows = np.zeros((1, 264), np.uint32)
    rows[0, :3] = 0xF0F0F0F0, 0xCCCCCCCC, 0xAAAAAAAA
    assert sides.run_rows(rows)[0, 8:].tolist() == [table * 0x01010101 for table in range(256)]
    assert max(len(logic_steps(table)) for table in range(256)) <= 5


def test_lop3_with_a_predicate(tmp_path):
    text = "setp.lt.u32 %p1, %r0, 2; lop3.and.b32 %r1|%p2, %r0, 1, 0, 0xc0, %p1; selp.b32 %r2, 1, 0, %p2;"
    sides = checked_sides(tmp_path, kernel(text + "st.global.v2.u32 [%rd1], {%r1, %r2};", stride=8))
    launch = Launch("k", (1, 1, 1), (4, 1, 1), 0, {"data": Buffer(32)}, params=({0: Pointer("data")},))
    assert execute(sides.rewritten, launch).memory["data"].view(np.uint32).tolist() == [0, 0, 1, 1, 0, 0, 1, 0]


def test_functions_of_two_halves_for_every_half(tmp_path):
    text = "ld.global.u32 %r1, [%rd1]; ex2.approx.f16x2 %r2, %r1; tanh.approx.f16x2 %r1, %r1;"
    sides = checked_sides(tmp_path, kernel(text + "st.global.v2.u32 [%rd1], {%r1, %r2};", stride=8))
    rows = np.tile(np.arange(65536, dtype=np.uint16).reshape(-1, 2), 2)
    assert sides.run_rows(rows).view(np.float16)[0x3C00 // 2, 2] == 2


def test_warp_id_in_a_block_of_three_dimensions(tmp_path):
    text = (
        "mov.u32 %r1, %warpid; cvt.u64.u32 %rd2, %warpid; mad.lo.u64 %rd1, %rd2, 4, %rd1; red.global.add.u32 [%rd1], 1;"
    )
    sides = checked_sides(tmp_path, kernel(text, stride=0))
    launch = Launch("k", (1, 1, 1), (6, 5, 3), 0, {"data": Buffer(16)}, params=({0: Pointer("data")},))
    assert sides.run(launch)["data"].view(np.uint32).tolist() == [32, 32, 26, 0]


def test_textures(tmp_path):
    at = "[%rd2, {%r1, %r2}]"
    text = f"""ld.param.u64 %rd2, [image]; {LOAD}
        tld4.g.2d.v4.f32.f32 {{%r10, %r11, %r12, %r13}}, {at};
        tex.level.2d.v4.f32.f32 {{%r14, %r15, %r16, %r17}}, {at}, 0f00000000;
        tex.2d.v2.f16x2.f32 {{%r18, %r19}}, {at};
        tex.base.2d.v4.f16.s32 {{%h0, %h1, %h2, %h3}}, [%rd2, {{%r0, 1}}];
        mov.b32 %r20, {{%h0, %h3}};\n"""
    sides = checked_sides(tmp_path, kernel(text + stored(range(10, 21)), stride=80, parameters=", .param .u64 image"))
    random = np.random.default_rng(0)
    image = Image(5, 4, "rgba32f", random.uniform(1, 2, 80).astype(np.float32).tobytes(), filter="linear")
    buffers = {"data": Buffer.of(random.uniform(-1, 6, 32 * 20).astype(np.float32).tobytes())}

    def launch(handle):
        return Launch("k", (1, 1, 1), (32, 1, 1), 0, buffers, {"image": image}, ({0: Pointer("data")}, {0: handle}))

    got = sides.run(launch(Texture("image")))["data"].view(np.float32).reshape(32, 20)
    assert ((got[:, 8:16] >= 1) & (got[:, 8:16] <= 2)).all()
    through_null = execute(sides.rewritten, launch(Scalar("u64", 0))).memory["data"].view(np.uint32).reshape(32, 20)
    assert not through_null[:, 8:19].any()


def test_what_stock_zluda_takes_is_not_touched(tmp_path):
    sides = Sides(planned(tmp_path, kernel(ACCEPTED), "upstream"))
    assert not sides.plan.rewrites[0].matches and not sides.plan.rewrites[0].left


def test_what_cannot_be_replaced_is_named(tmp_path):
    ptx = kernel("sust.b.3d.b32.zero [%rd1, {%r0, %r0, %r0, %r0}], {%r0};")
    plan = planned(tmp_path, ptx)
    assert [len(rewrite.left) for rewrite in plan.rewrites] == [1, 0, 0, 0, 1]
    (warning,) = (warning for warning in plan.warnings if warning.code == "still-refused")
    assert "2D" in warning.message
    assert warning.span.text.startswith("sust.b.3d")
