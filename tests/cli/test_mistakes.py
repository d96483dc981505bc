"""Slips that a new user makes, each answered with its cause."""

import pytest

from tests.helpers import HEADER, write_recipe

KERNEL = HEADER + ".visible .entry k()\n{\nret;\n}\n"


@pytest.mark.parametrize("command", ["check", "build", "verify"])
def test_a_module_in_place_of_a_recipe_points_to_new(splice, tmp_path, command):
    (tmp_path / "k.ptx").write_text(KERNEL)
    ran = splice(command, "k.ptx")
    assert ran.code == 2 and "`splice new`" in ran.text


@pytest.mark.parametrize(("target", "is_other_family"), [("gfx1030", True), ("gfx942", True), ("gfx1210", False)])
def test_a_gpu_of_another_family_is_not_taken_only_for_a_typing_slip(splice, target, is_other_family):
    ran = splice("build", "mlp", "--target", target)
    assert ran.code == 2 and ("only gfx11 and gfx12" in ran.text) == is_other_family


def test_a_negative_count_is_bad_input(splice, tmp_path):
    recipe = write_recipe(tmp_path, KERNEL, "whole = true", more="[[rewrite]]\nuse = 'e4m3'\ncount = -1")
    ran = splice("check", recipe)
    assert ran.code == 2 and "`count` is negative" in ran.text
