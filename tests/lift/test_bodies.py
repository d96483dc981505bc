"""Generated bodies give the original's bytes."""

import pytest

from tests.helpers import CASES, TARGETS, case_recipe, cases, read_case, write_recipe

pytestmark = pytest.mark.slow

SAFE_CUTS = [case for case in cases("cuts") if "refuse" not in read_case(case.values[0])]


def assert_identical(ran):
    assert (ran.code, ran.json.get("verdict")) == (0, "identical"), ran.text


@pytest.mark.parametrize(("target", "fp8"), TARGETS)
@pytest.mark.parametrize("case", cases("networks"))
def test_network(splice, tmp_path, case, target, fp8):
    assert_identical(splice("verify", case_recipe(tmp_path, case), "--target", target, "--fp8", fp8, "--json"))


@pytest.mark.parametrize(("target", "fp8"), TARGETS)
@pytest.mark.parametrize("case", SAFE_CUTS)
def test_safe_cut(splice, tmp_path, case, target, fp8):
    assert_identical(splice("verify", case_recipe(tmp_path, case), "--target", target, "--fp8", fp8, "--json"))


@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
def test_gathering_baseline(splice, tmp_path, target):
    recipe = case_recipe(tmp_path, CASES / "networks" / "image-f16", "body = 'gather'")
    assert_identical(splice("verify", recipe, "--target", target, "--json"))


@pytest.mark.parametrize("case", cases("syntax"))
def test_whole_entry_with_odd_syntax(splice, tmp_path, case):
    recipe = write_recipe(tmp_path, case / "kernel.ptx", "whole = true", launch=case / "launch.toml")
    assert_identical(splice("verify", recipe, "--json"))
