"""`splice build` and `splice pack` of a shader."""

import re
from importlib.metadata import PackageNotFoundError

import pytest

from splicer.vulkan import glslang
from splicer.vulkan.rounding import loose_roundings
from splicer.vulkan.spirv import Decoration, SpirvModule
from tests.vulkan.support import needs_glslang, planted, shader_recipe

pytestmark = needs_glslang

LINES = {
    "enc1": "stage enc1 enc1.spv 32 enc1.bin 88 112:rgba16f,120:rgba16f,128:rgba16f",
    "dec0": "stage dec0 dec0.spv 32 dec0.bin 88,96,104 112:rgba16f,144:rgba8_snorm",
}


@pytest.mark.parametrize("layer", ["dec0", pytest.param("enc1", marks=pytest.mark.slow)])
def test_a_build_is_valid_and_has_the_bindings_of_its_line(splice, tmp_path, layer):
    ran = splice("build", f"{layer}-vulkan", "-o", "out")
    assert ran.code == 0, ran.text
    out = tmp_path / "out"
    assert (out / "stage.txt").read_text() == LINES[layer] + "\n"
    assert "#include" not in (out / f"{layer}.comp").read_text()
    spirv = (out / f"{layer}.spv").read_bytes()
    assert glslang.is_valid(spirv)
    assert loose_roundings(spirv) == []
    images = len(re.split("[ ,]", LINES[layer].split(maxsplit=5)[5]))
    bindings = SpirvModule.parse(spirv).decorated(Decoration.BINDING).values()
    assert sorted(number for (number,) in bindings) == list(range(3 + images))


def test_the_validator_can_fail():
    assert not glslang.is_valid(SpirvModule([0x07230203, 0x10600, 0, 1, 0], []).to_bytes())


def test_an_error_points_at_its_line_in_the_users_part(splice, tmp_path):
    cut = planted(tmp_path, "pixels.glsl", "float16_t largest = logits[0];", "float16_t largest = logit[0];")
    ran = splice("build", shader_recipe(tmp_path, cut=cut), "-o", "out", "--json")
    error = ran.json["error"]
    assert (ran.code, error["code"]) == (2, "shader-error")
    assert error["file"].endswith("pixels.glsl")
    assert "logit[0]" in (tmp_path / "own/swin/pixels.glsl").read_text().splitlines()[error["line"] - 1]
    assert not (tmp_path / "out").exists()


def test_without_the_extra_the_error_says_what_to_install(splice, tmp_path, monkeypatch):
    def absent(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(glslang, "distribution", absent)
    ran = splice("build", shader_recipe(tmp_path), "--json")
    assert (ran.code, ran.json["error"]["code"]) == (2, "no-glslang")
    assert "[vulkan]" in ran.json["error"]["hint"]


@pytest.mark.parametrize(("products", "fp8"), [("elements", "native"), ("shared", "widened")])
def test_weights_are_packed_as_for_hip(splice, tmp_path, products, fp8):
    (tmp_path / "weights.bin").write_bytes(bytes(range(256)) * 187)
    recipe = shader_recipe(tmp_path, cut=f"defines = {{ PRODUCTS = '{products}' }}")
    assert splice("pack", recipe, "weights.bin", "-o", "glsl.bin").code == 0
    assert splice("pack", "dec0-native", "weights.bin", "--fp8", fp8, "-o", "hip.bin").code == 0
    assert (tmp_path / "glsl.bin").read_bytes() == (tmp_path / "hip.bin").read_bytes()


@pytest.mark.parametrize(
    ("cut", "flags", "message"),
    [
        ("defines = { PACK_ONCE = true }", (), "unknown key `PACK_ONCE`"),
        ("defines = { PRODUCTS = 'share' }", (), "did you mean `shared`?"),
        ("defines = { PRODUCTS = 'shared' }", ("--fp8", "native"), "no native FP8"),
        ("", ("--device", "cuda"), "`--device vulkan`"),
    ],
)
def test_bad_input_says_what_is_wrong(splice, tmp_path, cut, flags, message):
    ran = splice("verify", shader_recipe(tmp_path, cut=cut), *flags)
    assert ran.code == 2
    assert message in ran.text


@pytest.mark.slow
def test_what_is_lifted_from_a_shaders_recipe_is_a_hip_recipe(splice):
    assert splice("lift", "dec0-vulkan", "-o", "own").code == 0
    assert splice("check", "own/dec0-vulkan.toml").code == 0


def test_only_a_shader_runs_under_vulkan(splice):
    ran = splice("verify", "mlp", "--device", "vulkan")
    assert ran.code == 2
    assert "cannot run this kind of code" in ran.text
