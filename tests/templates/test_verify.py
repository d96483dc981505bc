"""The templates against the sample layers, through `splice verify`."""

import re
import shutil

import numpy as np
import pytest

from extracted.samples.regenerate import compile_sample
from tests.helpers import SAMPLES, TARGETS, assemble
from tests.templates.support import planted, template_recipe, write_launch

pytestmark = pytest.mark.slow

# Whole windows, the smallest image, odd sides with the largest even shift, and odd shifts.
SHAPES = [(16, 16, (0, 0)), (9, 9, (4, 4)), (21, 13, (6, 2)), (10, 17, (3, 7))]
BUILDS = [(layer, *target) for layer in ("dec0", "enc1") for target in TARGETS]


@pytest.mark.parametrize(("layer", "target", "fp8"), BUILDS)
def test_identical_at_any_size_and_shift(splice, tmp_path, layer, target, fp8):
    for shape in SHAPES if (layer, target, fp8) != BUILDS[0] else SHAPES[2:]:
        launch = write_launch(tmp_path, layer, *shape)
        ran = splice("verify", f"{layer}-native", "--target", target, "--fp8", fp8, "--launch", launch, "--json")
        assert (ran.code, ran.json["verdict"]) == (0, "identical"), (shape, ran.text)
        assert ran.json["written_bytes"] > 15 * shape[0] * shape[1]
        assert ran.json["register_bytes"] == 0
    (cost,) = splice("build", f"{layer}-native", "--target", target, "--fp8", fp8, "--json").json["cuts"]
    assert cost["scratch_bytes"] == 0
    assert cost["lds_permutes"] == 0 or target == "gfx1100"  # whose half-waves exchange by ds_swizzle
    assert 0 < cost["lds_bytes"] / cost["waves"] <= 4.5 * 1024


@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
@pytest.mark.parametrize("layer", ["enc1", "dec0"])
def test_identical_on_extreme_values(splice, tmp_path, layer, target):
    """Large weights saturate the codes; a NaN token spoils the windows that see it."""
    launch = write_launch(tmp_path, layer, 24, 17, (2, 2))
    text = re.sub(r"std = [\d.]+(?=.*# (?:Wo|W2_0|Wm|Wv1))", "std = 60.0", launch.read_text())
    nan = '    { type = "e4m3", offset = 300, count = 1, value = nan },\n]\n\n[buffers.weights]'
    launch.write_text(text.replace("]\n\n[buffers.weights]", nan))
    splice("run", SAMPLES / f"{layer}.ptx", "--launch", launch, "-o", "ran")
    codes = np.fromfile(tmp_path / "ran" / "arena.bin", np.uint8)
    assert {0x7E, 0x7F, 0xFE} <= set(codes.tolist())
    ran = splice("verify", f"{layer}-native", "--target", target, "--launch", launch, "--json")
    assert ran.json["verdict"] == "identical", ran.text


def test_the_build_holds_the_kernels_and_exports(splice, tmp_path):
    report = splice("build", "dec0-native", "-o", "out", "--json").json
    assembly, entry = (tmp_path / "out" / "layer.s").read_text(), report["kernel"]["entry"]
    assert all(f"\n{symbol}:" in assembly for symbol in (entry, f"{entry}_prep", "d4r_prep_blocks"))
    assert "d4r_block_z:\n\t.long\t4\n" in assembly
    assert "d4r_prep_key_offset" not in assembly
    assert assembly.count(".amdhsa_kernarg_size 152\n") == 2
    assert assembly.count(".amdhsa_float_denorm_mode_16_64 3\n") == 2
    assemble(tmp_path / "out" / "spliced.ptx")
    assert (tmp_path / "out" / report["hsaco"]).read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("header", "right", "wrong", "kind"),
    [
        ("tiles.h", "parity[0] + parity[1];", "parity[0] + parity[1].yxzw;", "memory"),  # only the order of a sum
        ("window.h", "2 * n - 2 -", "2 * n - 3 -", "memory"),
        ("block.h", "if (ReadsLds) block_barrier();", "", "warning"),
    ],
)
def test_a_planted_fault_is_found(splice, tmp_path, header, right, wrong, kind):
    ran = splice("verify", template_recipe(tmp_path, cut=planted(tmp_path, header, right, wrong)), "--json")
    assert (ran.code, ran.json["verdict"]) == (1, "different")
    assert kind in {difference["kind"] for difference in ran.json["differences"]}


def test_preset_d_matches_only_its_own_layer(splice, tmp_path):
    cut = "defines = { PRESET = 'D', PACK_ONCE = true }"
    ran = splice("verify", template_recipe(tmp_path, cut=cut), "--json")
    assert [difference["buffer"] for difference in ran.json["differences"]] == ["arena"]
    splice("build", tmp_path / "recipe.toml", "-o", "out")
    assert "d4r_prep_key_offset:\n\t.long\t40\n" in (tmp_path / "out" / "body.s").read_text()
    ptx = compile_sample("dec0", shutil.which("nvcc") or pytest.skip("needs nvcc"), ["-DPRESET_D"])
    assert splice("verify", template_recipe(tmp_path, cut=cut, ptx=ptx), "--json").json["verdict"] == "identical"


def test_a_template_needs_a_launch(splice, tmp_path):
    recipe = template_recipe(tmp_path)
    recipe.write_text(
        "".join(line for line in recipe.read_text().splitlines(keepends=True) if not line.startswith("launch"))
    )
    ran = splice("verify", recipe, "--json")
    assert (ran.code, ran.json["problems"][0]["code"]) == (3, "needs-launch")


def test_equal_bytes_under_a_tolerance_are_not_called_identical(splice, tmp_path):
    ran = splice("verify", template_recipe(tmp_path, more="[tolerance]\nulps = 0"))
    assert ran.code == 0
    assert "within-tolerance:" in ran.out
    assert "in `colour`, 0 of 396 values differ" in ran.out
    assert "identical" not in ran.out


def test_mix_is_never_identical(splice, tmp_path):
    cut = "defines = { ARITHMETIC = 'mix' }"
    unstated = splice("verify", template_recipe(tmp_path, cut=cut), "--json")
    assert unstated.code in (1, 3)
    assert unstated.json["problems"][0]["code"] == "needs-tolerance"
    stated = splice("verify", template_recipe(tmp_path, cut=cut, more="[tolerance]\npsnr = 40"), "--json")
    assert (stated.code, stated.json["verdict"]) == (0, "within-tolerance")
    assert stated.json["level"] == "machine"
    assert stated.json["cost"]["prep_cycles"] > 0


def test_each_bound_of_a_tolerance_is_held(splice, tmp_path):
    cut = planted(tmp_path, "tiles.h", "parity[0] + parity[1];", "parity[0] + parity[1].yxzw;")

    def verified(bounds):
        return splice("verify", template_recipe(tmp_path, cut=cut, more=f"[tolerance]\n{bounds}"), "--json").json

    loose = verified("psnr = 10")
    assert loose["verdict"] == "within-tolerance"
    ulps = int(max(distance["ulps"] for distance in loose["distances"]))
    psnr = min(distance["psnr"] or 1000 for distance in loose["distances"])
    assert verified(f"ulps = {ulps - 1}\npsnr = 10")["verdict"] == "different"
    tight = verified(f"ulps = {ulps}\npsnr = {psnr + 0.01}")
    assert "where the tolerance is at most" in tight["first_difference"]["message"]
