"""The shaders' SPIR-V against the sample layers, through `splice verify`."""

import hashlib
import shutil
import subprocess

import pytest

from splicer.vulkan import rounding
from splicer.vulkan.spirv import Decoration, SpirvModule, Spv
from tests.helpers import SAMPLES, TARGETS
from tests.vulkan.support import needs_glslang, planted, shader_recipe

pytestmark = [needs_glslang, pytest.mark.slow]

SHARED = "defines = { PRODUCTS = 'shared' }"


def verify(splice, recipe, target="gfx1201", fp8=None):
    return splice("verify", recipe, "--target", target, *(("--fp8", fp8) if fp8 else ()), "-o", "out", "--json")


@pytest.mark.parametrize(("target", "fp8"), TARGETS)
@pytest.mark.parametrize("layer", ["enc1", "dec0"])
def test_a_stage_is_identical_at_an_odd_size_and_shift(splice, tmp_path, layer, target, fp8):
    ran = verify(splice, shader_recipe(tmp_path, layer), target, fp8)
    assert (ran.code, ran.json["verdict"]) == (0, "identical"), ran.text
    assert ran.json["files"] == {"body.spv": hashlib.sha256((tmp_path / "out/body.spv").read_bytes()).hexdigest()}
    assert any("NoContraction" in assumption for assumption in ran.json["assumptions"])


@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
def test_products_in_shared_memory_are_identical(splice, tmp_path, target):
    ran = verify(splice, shader_recipe(tmp_path, cut=SHARED), target)
    assert (ran.json["verdict"], ran.json["fp8"]) == ("identical", "widened"), ran.text


def test_mix_is_within_a_tolerance(splice, tmp_path):
    recipe = shader_recipe(tmp_path, cut="defines = { ARITHMETIC = 'mix' }", more="[tolerance]\npsnr = 40")
    ran = verify(splice, recipe, "gfx1100")
    assert ran.json["verdict"] == "within-tolerance", ran.text


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_preset_d(splice, tmp_path):
    command = ["nvcc", "-ptx", "-arch=sm_89", "-std=c++17", "-DPRESET_D", SAMPLES / "dec0.cu", "-o", tmp_path / "d.ptx"]
    subprocess.run(command, check=True)
    ran = verify(splice, shader_recipe(tmp_path, cut="defines = { PRESET = 'D' }", ptx=tmp_path / "d.ptx"))
    assert ran.json["verdict"] == "identical", ran.text


@pytest.mark.parametrize(
    ("part", "right", "wrong", "target", "found"),
    [
        ("block.glsl", "barrier();  // and all have been read", "", "gfx1201", "shared-race"),
        ("fp8.glsl", "lower = subgroupShuffle(q, lane_row());", "lower = q;", "gfx1100", "wmma-halves"),
    ],
)
def test_a_planted_fault_shows(splice, tmp_path, part, right, wrong, target, found):
    ran = verify(splice, shader_recipe(tmp_path, cut=planted(tmp_path, part, right, wrong)), target)
    assert (ran.code, ran.json["verdict"]) == (1, "different")
    assert any(found in difference["message"] for difference in ran.json["differences"]), ran.text


def test_an_unmarked_conversion_shows_though_the_bytes_agree(splice, tmp_path, monkeypatch):
    def pin_all_but_one(spirv, **options):
        module = SpirvModule.parse(rounding.pin_roundings(spirv, **options))
        mark = [next(module.each(Spv.FConvert))[1], Decoration.NO_CONTRACTION]
        module.instructions = [each for each in module.instructions if each.words != mark]
        return module.to_bytes()

    monkeypatch.setattr("splicer.vulkan.shader.pin_roundings", pin_all_but_one)
    ran = verify(splice, shader_recipe(tmp_path))
    (difference,) = ran.json["differences"]
    assert "1 OpFConvert without NoContraction" in difference["message"]


def test_what_cannot_be_modelled_is_named(splice, tmp_path):
    cut = planted(tmp_path, "pixels.glsl", "uint part) { return 16 *", "uint part) { return bitCount(part) *")
    ran = verify(splice, shader_recipe(tmp_path, cut=cut))
    assert (ran.code, ran.json["problems"][0]["code"]) == (3, "unknown-intrinsic")
    assert "opcode 205" in ran.json["problems"][0]["message"]
