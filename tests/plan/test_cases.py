"""The recorded cases: exact live sets, refusals, and spliced PTX that ptxas accepts."""

import re

import pytest

from tests.helpers import assemble, case_recipe, cases, read_case, write_recipe


@pytest.mark.parametrize("case", cases("cuts"))
def test_check_finds_the_exact_sets_or_refuses(splice, tmp_path, case):
    expected = read_case(case)
    ran = splice("check", case_recipe(tmp_path, case), "--json")
    if "refuse" in expected:
        assert (ran.code, ran.json["ok"]) == (1, False)
        assert [problem["code"] for problem in ran.json["problems"]] == [expected["refuse"]]
    else:
        assert ran.code == 0
        assert ran.json["cuts"][0]["live_in"] == expected["live_in"]
        assert ran.json["cuts"][0]["live_out"] == expected["live_out"]


@pytest.mark.parametrize("case", [case for case in cases("cuts") if "refuse" in read_case(case.values[0])])
def test_the_nearest_safe_range_is_safe(splice, tmp_path, case):
    message = splice("check", case_recipe(tmp_path, case), "--json").json["problems"][0]["message"]
    nearest = re.search(r"lines = \[\d+, \d+\]", message)[0]
    assert splice("check", write_recipe(tmp_path, case / "kernel.ptx", nearest)).code == 0


@pytest.mark.parametrize("case", [c for c in cases("cuts", "networks") if "refuse" not in read_case(c.values[0])])
def test_ptxas_accepts_the_control_splice(splice, tmp_path, case):
    ran = splice("build", case_recipe(tmp_path, case, "body = 'ptx'"), "-o", "out")
    assert ran.code == 0, ran.text
    assemble(tmp_path / "out" / "spliced.ptx")


@pytest.mark.parametrize("case", cases("syntax"))
def test_ptxas_accepts_a_whole_entry_moved_into_a_function(splice, tmp_path, case):
    ran = splice("build", write_recipe(tmp_path, case / "kernel.ptx", "whole = true\nbody = 'ptx'"), "-o", "out")
    assert ran.code == 0, ran.text
    assemble(tmp_path / "out" / "spliced.ptx")
