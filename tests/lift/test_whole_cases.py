"""Recorded kernels, cut whole: their machine code gives an H100's bytes, and they verify, or are refused by line."""

import re

import numpy as np
import pytest

from splicer.launch import read_launch
from splicer.run import Options, execute, parse_code_object
from tests.helpers import OUTSIDE, cases, needs_outside_data, read_case, write_recipe
from tests.run.test_cases import assert_as_recorded

slow = pytest.mark.slow
ASYNC_BARRIER = OUTSIDE / "cases" / "families" / "async-barrier"
FAMILIES = [*cases("families"), pytest.param(ASYNC_BARRIER, id=ASYNC_BARRIER.name, marks=needs_outside_data)]


def recipe(folder, case, cut):
    launch = case / "launch.toml"
    return write_recipe(folder, case / "kernel.ptx", cut, entry=read_launch(launch).entry, launch=launch)


def assert_identical_as_machine_code(ran):
    assert (ran.json.get("verdict"), ran.json.get("level")) == ("identical", "machine"), ran.text


@pytest.mark.parametrize("case", FAMILIES)
def test_family_runs_to_the_bytes_of_an_h100_with_no_warning(case):
    assert not assert_as_recorded(case, case / "kernel.ptx", Options(numerics="hopper", checks=True)).warnings


@slow
@pytest.mark.parametrize("target", ["gfx1201", pytest.param("gfx1100", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("case", [*cases("corners"), *FAMILIES])
def test_case_is_lifted_whole_or_refused_by_line(splice, tmp_path, case, target):
    path = recipe(tmp_path, case, "whole = true")
    if read_case(case).get("may_refuse") and (checked := splice("check", path)).code:
        assert "kernel.ptx:" in checked.text
        assert "whole = true" not in checked.text
        return
    assert_identical_as_machine_code(splice("verify", path, "--target", target, "--json", "-o", "built"))
    if target == "gfx1201":
        (code,) = (tmp_path / "built").glob("*.hsaco")
        outcome = execute(parse_code_object(code.read_bytes(), code.name), read_launch(case / "launch.toml"), Options())
        for expected in (case / "expected").iterdir():
            np.testing.assert_array_equal(outcome.memory[expected.stem], np.fromfile(expected, np.uint8))


@slow
@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
@pytest.mark.parametrize("case", [case for case in FAMILIES if "barrier" in case.id])
def test_a_cut_between_the_barriers_verifies(splice, tmp_path, case, target):
    lines = (case / "kernel.ptx").read_text().splitlines()
    numbers = [number for number, line in enumerate(lines, 1) if re.search(r"ld\.shared|mma\.sync", line)]
    path = recipe(tmp_path, case, f"lines = [{numbers[0]}, {numbers[-1]}]")
    assert_identical_as_machine_code(splice("verify", path, "--target", target, "--json"))
