"""Recipes and kernels that a template cannot take. Nothing here compiles."""

import pytest

from splicer.plan.swin.matching import PARAMETERS
from tests.helpers import HEADER, SAMPLES, write_recipe
from tests.templates.support import template_recipe


def reading_kernel(offsets=(), *, without=(), size=144, bounds=""):
    """An entry that only reads the encoder's fields."""
    fields = [(f.type, f.offset) for f in PARAMETERS["swin_encoder"].fields if f.name not in without]
    loads = "".join(f"ld.param.{type} %{type}, [p+{at}];\n" for type, at in [*fields, *(("u64", at) for at in offsets)])
    registers = "".join(f".reg .{type} %{type};\n" for type in ("u16", "u32", "u64"))
    return f"{HEADER}.entry k(.param .align 8 .b8 p[{size}])\n{bounds}\n{{\n{registers}{loads}ret;\n}}\n"


def check(splice, folder, ptx):
    ran = splice("check", write_recipe(folder, ptx, "whole = true\ntemplate = 'swin_encoder'"), "--json")
    return ran.code, {item["code"]: item["message"] for item in ran.json["problems"] + ran.json["warnings"]}


def test_another_size_of_parameter_block_is_refused(splice, tmp_path):
    code, found = check(splice, tmp_path, reading_kernel(size=152))
    assert code == 1
    assert found["wrong-parameters"] == "`swin_encoder` takes one struct of 144 bytes; the entry takes 152 bytes"


def test_a_field_that_the_entry_never_reads_is_named(splice, tmp_path):
    code, found = check(splice, tmp_path, reading_kernel(without=["merged"]))
    assert code == 1
    assert found["wrong-parameters"].endswith("for `merged` at byte 56")


def test_a_block_that_the_runtime_cannot_reshape_is_refused(splice, tmp_path):
    code, found = check(splice, tmp_path, reading_kernel(bounds=".reqntid 64"))
    assert code == 1
    assert "64 x 1 x 1" in found["wrong-block"]


def test_other_parameters_and_another_count_of_mma_are_warnings(splice, tmp_path):
    code, found = check(splice, tmp_path, reading_kernel([16]))
    assert (code, set(found)) == (0, {"ignored-parameter", "other-shape"})
    assert found["other-shape"].endswith("would have 1,072")


@pytest.mark.parametrize("recipe", ["enc1-native", "dec0-native"])
def test_the_samples_have_what_their_templates_expect(splice, recipe):
    ran = splice("check", recipe, "--json")
    assert (ran.code, ran.json["warnings"]) == (0, [])


def test_a_layer_of_the_right_size_but_the_wrong_kind_builds_nothing(splice, tmp_path):
    ran = splice("build", template_recipe(tmp_path, "dec4", template="swin_encoder"), "-o", "out")
    assert ran.code == 1
    assert "`merged` at byte 56" in ran.text
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("cut", "more", "message"),
    [
        ("whole = true\ntemplate = 'swin_decodr'", "", "did you mean `swin_decoder`?"),
        ("phases = [1, 2]\ntemplate = 'swin_decoder'", "", "replaces the whole kernel"),
        ("live_in = []", "", "makes no call"),
        ("defines = { WIDHT = 32 }", "", "did you mean `WIDTH`?"),
        ("defines = { MERGED_WIDTH = 96 }", "", "unknown key `MERGED_WIDTH`"),
        ("defines = { WIDTH = 48 }", "", "multiple of 32"),
        ("defines = { WIDTH = '32' }", "", "must be a whole number"),
        ("defines = { BRANCHES = 0 }", "", "from 1 to 32"),
        ("defines = { PRESET = 'F' }", "", "unknown PRESET"),
        ("defines = { ARITHMETIC = 'fast' }", "", "unknown ARITHMETIC"),
        ("", "[[rewrite]]\nuse = 'e4m3'", "no PTX to rewrite"),
        ("", "[tolerance]", "states no bound"),
        ("", "[tolerance]\nulps = -1", "cannot be negative"),
        ("", "[tolerance]\npsnr = nan", "must be finite"),
        ("whole = true\nbody = 'ptx'", "[tolerance]\nulps = 1", "is for a `template`"),
    ],
)
def test_a_bad_recipe_says_what_is_wrong(splice, tmp_path, cut, more, message):
    if not cut.startswith(("whole", "phases")):
        cut = f"whole = true\ntemplate = 'swin_decoder'\n{cut}"
    ran = splice("check", write_recipe(tmp_path, SAMPLES / "dec0.ptx", cut, entry="*dec0*", more=more))
    assert ran.code == 2
    assert message in ran.text
    assert "recipe.toml:" in ran.text
