"""What makes generated code fast gives the same bits, or says where it does not."""

import json
import re

import pytest

from tests.helpers import CASES, ROOT, SAMPLES, write_recipe
from tests.lift.kernels import STORE, TILE, mma, perceptron, recipe

pytestmark = pytest.mark.slow

BOTH = pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
CONVERT = "cvt.rn.satfinite.e4m3x2.f16x2"
QUANTISED = "".join(
    f"{{ .reg .b16 l, h; {CONVERT} l, %r{low}; {CONVERT} h, %r{low + 2}; mov.b32 %r{word}, {{l, h}}; }}\n"
    for word, low in ((1, 20), (2, 21))
)
CHAIN = TILE + mma(20, 9) + mma(22, 11)


def whole_mlp(folder, cut="", more=""):
    launch = ROOT / "recipes" / "mlp.launch.toml"
    return write_recipe(
        folder, SAMPLES / "mlp.ptx", f"whole = true\n{cut}", entry="sample_mlp", launch=launch, more=more
    )


def verified(splice, path, *options):
    ran = splice("verify", path, "-o", "out", "--json", *options)
    assert "verdict" in ran.json, ran.text
    return ran.json


def report(tmp_path):
    return json.loads((tmp_path / "out" / "report.json").read_text())["cuts"][0]


def test_prepared_weights_are_the_default_and_save_cycles(splice, tmp_path):
    prepared = verified(splice, whole_mlp(tmp_path), "--target", "gfx1100")
    assert report(tmp_path)["prepared"]
    assert b"d4r_prep_key_offset" not in (tmp_path / "out" / "sample_mlp.hsaco").read_bytes()
    plain = verified(splice, whole_mlp(tmp_path, "prepare = false"), "--target", "gfx1100")
    assert not report(tmp_path)["prepared"]
    assert prepared["verdict"] == plain["verdict"] == "identical"
    assert prepared["cost"]["prep_cycles"] > plain["cost"]["prep_cycles"] == 0
    assert prepared["cost"]["cycles"] + prepared["cost"]["prep_cycles"] < plain["cost"]["cycles"]


def test_each_warp_gets_its_own_weights_and_only_under_its_guard(splice, tmp_path):
    """The third warp's address lies far outside the buffer."""
    inside = f"""shr.u32 %r30, %r0, 5; setp.ge.u32 %p1, %r30, 2; @%p1 bra SKIP;
        shr.u32 %r31, %r30, 1; mad.wide.u32 %rd6, %r31, 1000000, %rd4;
        ld.global.v4.u32 {{%r5, %r6, %r7, %r8}}, [%rd6+48];
        {TILE}SKIP:"""
    verdict = verified(splice, recipe(tmp_path, inside, threads=96, whole=True), "--target", "gfx1100")
    assert (verdict["verdict"], report(tmp_path)["prepared"]) == ("identical", True)


def test_weights_that_the_kernel_writes_through_their_own_pointer_are_not_prepared(splice, tmp_path):
    inside = f"st.global.u32 [%rd4+48], %r9;\nld.global.v4.u32 {{%r5, %r6, %r7, %r8}}, [%rd4+48];\n{TILE}"
    verdict = verified(splice, recipe(tmp_path, inside, whole=True), "--target", "gfx1100")
    assert (verdict["verdict"], report(tmp_path)["prepared"]) == ("identical", False)


def test_weights_whose_pointer_goes_to_a_function_are_not_prepared(splice, tmp_path):
    poke = ".func poke(.reg .b64 place, .reg .b32 word) { st.global.u32 [place+48], word; ret; }\n"
    inside = f"call poke, (%rd4, %r9);\nld.global.v4.u32 {{%r5, %r6, %r7, %r8}}, [%rd4+48];\n{TILE}"
    verdict = verified(splice, recipe(tmp_path, inside, functions=poke, whole=True), "--target", "gfx1100")
    assert (verdict["verdict"], report(tmp_path)["prepared"]) == ("identical", False)


def test_a_stride_of_64_bits_that_the_output_shares_is_no_written_pointer(splice, tmp_path):
    inside = f"""ld.param.u64 %rd6, [stride]; shl.b64 %rd7, %rd6, 4; add.s64 %rd8, %rd4, %rd7; add.s64 %rd5, %rd5, %rd7;
        ld.global.v4.u32 {{%r5, %r6, %r7, %r8}}, [%rd8]; ld.global.v4.u32 {{%r1, %r2, %r3, %r4}}, [%rd8+16];
        {TILE}"""
    path = recipe(tmp_path, inside, whole=True)
    (module,) = tmp_path.glob("*.ptx")
    module.write_text(module.read_text().replace(".param .u64 out", ".param .u64 out, .param .u64 stride"))
    launch = tmp_path / "k.launch.toml"
    launch.write_text(launch.read_text() + "[[params]]\n0 = {u64 = 2}\n")
    verdict = verified(splice, path, "--target", "gfx1100")
    assert (verdict["verdict"], report(tmp_path)["prepared"]) == ("identical", True)


def test_the_oracle_prepares_the_weights_of_its_run_without_probes(splice, tmp_path):
    ran = splice("oracle", recipe(tmp_path, TILE, whole=True), "--target", "gfx1100", "--json")
    assert any("prepared" in text for text in ran.json["assumptions"])
    assert (ran.code, ran.json["verdict"]) == (0, "identical")


def test_a_kernel_that_writes_its_prepared_weights_through_another_pointer_is_caught(splice, tmp_path):
    path = recipe(tmp_path, TILE, whole=True)
    launch = tmp_path / "k.launch.toml"
    launch.write_text(launch.read_text().replace("{buffer = 'out'}", "{buffer = 'in'}"))
    verdict = verified(splice, path, "--target", "gfx1100")
    assert verdict["verdict"] == "different"
    assert "prepare = false" in verdict["differences"][0]["message"]
    assert "error[different-weights]" in splice("verify", path, "--target", "gfx1100").err


@BOTH
def test_finite_arithmetic_is_identical_where_nothing_overflows(splice, tmp_path, target):
    path = recipe(tmp_path, CHAIN + QUANTISED + CHAIN)
    exact = verified(splice, path, "--target", target)
    finite = verified(splice, path, "--target", target, "--arithmetic", "finite")
    assert exact["verdict"] == finite["verdict"] == "identical"
    assert any("no f16 may be infinite" in text for text in finite["assumptions"])
    assert finite["cost"]["cycles"] < exact["cost"]["cycles"]


def test_finite_arithmetic_differs_where_a_sum_overflows(splice, tmp_path):
    path = recipe(tmp_path, CHAIN + mma(20, 5) + mma(22, 7), body="arithmetic = 'finite'")
    launch = tmp_path / "k.launch.toml"
    launch.write_text(launch.read_text().replace("std = 1", "std = 100"))
    assert verified(splice, path)["verdict"] == "different"
    assert verified(splice, path, "--arithmetic", "exact")["verdict"] == "identical"


@pytest.mark.slow
@BOTH
def test_weights_that_are_loaded_again_give_the_same_bytes(splice, tmp_path, target):
    def judged(held):
        path = recipe(tmp_path, perceptron(rows=4, layers=6, held=held), after="", whole=True)
        verdict = verified(splice, path, "--target", target)
        assert (verdict["verdict"], verdict["level"]) == ("identical", "machine")
        return verdict["cost"]["bytes_loaded"]

    assert judged(held=150) > 2 * judged(held=0)  # so LLVM has not merged the loads


@pytest.mark.slow
@BOTH
def test_relaxed_products_stay_close(splice, tmp_path, target):
    work = "mul.rn.f16x2 %r30, %r20, %r21; sub.rn.f16x2 %r30, %r22, %r30;\n"
    work += "mul.rn.f16x2 %r31, %r21, %r22; sub.rn.f16x2 %r31, %r31, %r23;\n"
    work += "".join(f"mul.rn.f16x2 %r{20 + i}, %r{30 + i % 2}, %r{32 + i};\n" for i in range(4))
    scales = "".join(f"mov.b32 %r{32 + i}, {0x20002400 + 0x01000100 * i};" for i in range(4))
    inside = f"{TILE}{work}{QUANTISED}{mma(20, 9, c='0, 0')}{mma(22, 11, c='0, 0')}"
    path = recipe(tmp_path, inside, before=scales, body="arithmetic = 'relaxed'\n[tolerance]\npsnr = 40")
    assert verified(splice, path, "--target", target)["verdict"] in ("identical", "within-tolerance")
    assert "encode_products" in (tmp_path / "out" / "body.hip").read_text() or target == "gfx1100"


def test_relaxed_arithmetic_is_judged_by_the_tolerance(splice, tmp_path):
    def judged(tolerance):
        path = recipe(tmp_path, CHAIN, body=f"arithmetic = 'relaxed'\n{tolerance}")
        return verified(splice, path)

    loose = judged("[tolerance]\npsnr = 50")
    assert loose["verdict"] == "within-tolerance"
    assert 50 < loose["distances"][0]["psnr"] < 100
    assert judged("[tolerance]\npsnr = 120")["verdict"] == "different"
    assert judged("")["verdict"] == "inconclusive"
    assert splice("build", tmp_path / "recipe.toml").code == 0


@pytest.mark.parametrize("cut", ["arithmetic = 'sloppy'", "prepare = true", "body = 'ptx'\narithmetic = 'finite'"])
def test_a_key_that_cannot_apply_is_an_error(splice, tmp_path, cut):
    ran = splice("check", recipe(tmp_path, TILE, body=cut))
    assert ran.code == 2
    assert re.search(r"arithmetic|prep", ran.err)


def test_the_hardware_flushes_for_a_whole_kernel(splice, tmp_path):
    inside = """and.b32 %r30, %r1, 0x80ffffff; and.b32 %r31, %r2, 0x80ffffff; or.b32 %r32, %r31, 0x3e000000;
        add.ftz.f32 %r20, %r30, %r31; mul.ftz.f32 %r21, %r30, %r32; fma.rn.ftz.f32 %r22, %r30, %r32, %r31;
        setp.gt.ftz.f32 %p1, %r30, 0f00000000; selp.u32 %r23, 1, 2, %p1;
        and.b32 %r33, %r3, 0x01ff01ff; add.rn.f16x2 %r33, %r33, %r33; st.global.u32 [%rd5+16], %r33;"""
    assert verified(splice, recipe(tmp_path, inside, whole=True))["verdict"] == "identical"
    assert "flushed<" not in (tmp_path / "out" / "body.hip").read_text()


@pytest.mark.parametrize("one", ["mov.b32 %r20, 0f3F800000;", "mov.u32 %r32, 1; cvt.rn.f32.s32 %r20, %r32;"])
def test_a_product_with_what_proves_to_be_one_is_still_flushed(splice, tmp_path, one):
    inside = f"""and.b32 %r30, %r1, 0x807fffff; mov.u32 %r31, 0; {one}
        AGAIN: mul.ftz.f32 %r20, %r20, %r30; st.global.u32 [%rd5+16], %r20; xor.b32 %r21, %r21, %r20;
        add.u32 %r31, %r31, 1; setp.lt.u32 %p1, %r31, 4; @%p1 bra AGAIN;"""
    path = recipe(tmp_path, "mov.u32 %r22, 1;" + inside, whole=True)
    assert verified(splice, path)["verdict"] == "identical"


@pytest.mark.parametrize("size", ["0", "5", "16", "%r30"])
def test_a_delayed_copy_fills_up_with_zeros(splice, tmp_path, size):
    inside = f"""mov.u32 %r60, tile; mad.lo.u32 %r60, %r0, 16, %r60; min.u32 %r30, %r0, 16;
        cp.async.cg.shared.global [%r60], [%rd4+48], 16, {size};
        cp.async.wait_all;
        ld.shared.v4.u32 {{%r20, %r21, %r22, %r23}}, [%r60];"""
    assert (
        verified(splice, recipe(tmp_path, inside, after=STORE + "st.global.u32 [%rd5+16], 1;"))["verdict"]
        == "identical"
    )


@BOTH
def test_a_pipelined_gemm_keeps_exchanges_and_permutes_out_of_its_loop(splice, tmp_path, target):
    case = CASES / "families" / "triton-f16"
    path = write_recipe(tmp_path, case / "kernel.ptx", "whole = true", entry="f16_gemm", launch=case / "launch.toml")
    assert verified(splice, path, "--target", target)["verdict"] == "identical"
    blocks = re.split(r"^(?:block\d+:\n)?    \{$", (tmp_path / "out" / "body.hip").read_text(), flags=re.MULTILINE)
    (loop,) = (block for block in blocks if "tile_k16" in block)
    assert not re.search(r"from_tile|L::read", loop)
