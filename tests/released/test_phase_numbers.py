"""The released commit saw no `wmma`. Where a kernel has both kinds, its phase numbers and counts still hold."""

import pytest

from splicer.ptx.syntax import count_mma
from tests.helpers import DATA, write_recipe

MIXED = DATA / "mixed" / "kernel.ptx"
# What commit 08122da gives for this kernel.
RELEASED_LINES = {1: [21, 22], 2: [25, 25], 3: [27, 27]}
RELEASED_COUNTS = "[expect]\nphases = 3\nmma = 4\n"
WMMA_LINES = {4: [20, 20], 5: [23, 24], 6: [28, 28]}


def checked_cut(splice, tmp_path, phases, more=""):
    ran = splice("check", write_recipe(tmp_path, MIXED, f"phases = {phases}\nbody = 'ptx'", more=more), "--json")
    assert ran.code == 0, ran.text
    return ran.json["cuts"][0]


def test_phases_of_wmma_are_numbered_last(splice):
    (entry,) = splice("phases", MIXED, "--json").json["entries"]
    assert [(phase["index"], phase["lines"]) for phase in entry["phases"]] == [*(RELEASED_LINES | WMMA_LINES).items()]
    assert entry["mma"] == count_mma(MIXED.read_text()) == 8
    chain = entry["phases"][4]
    assert (chain["m"], chain["n"], chain["k"]) == (16, 16, 32)
    (origin,) = chain["operands"]["a"]
    assert (origin["kind"], origin["parameter"], origin["bytes"]) == ("load", 0, [64, 64 + 15 * 64 + 32])


@pytest.mark.parametrize(("first", "last"), [(1, 1), (2, 2), (3, 3), (1, 2), (2, 3), (1, 3)])
def test_a_stored_recipe_names_the_same_lines(splice, tmp_path, first, last):
    cut = checked_cut(splice, tmp_path, [first, last], RELEASED_COUNTS)
    assert (cut["lines"], cut["phases"]) == ([RELEASED_LINES[first][0], RELEASED_LINES[last][1]], [first, last])


def test_all_phases_are_those_of_mma(splice):
    (cut,) = splice("new", MIXED, "--phases", "all", "--body", "ptx", "-o", "new.toml", "--json").json["cuts"]
    assert (cut["lines"], cut["phases"]) == ([21, 27], [1, 3])


def test_phases_of_wmma_can_be_cut_and_counted(splice, tmp_path):
    assert checked_cut(splice, tmp_path, [5, 5])["lines"] == WMMA_LINES[5]
    assert checked_cut(splice, tmp_path, [1, 6], "[expect]\nphases = 6\nmma = 8\n")["lines"] == [20, 28]
    ran = splice("check", write_recipe(tmp_path, MIXED, "whole = true\nbody = 'ptx'", more="[expect]\nmma = 5\n"))
    assert ran.code and "expects 5 mma" in ran.text


@pytest.mark.parametrize("phases", [[1, 3], [5, 5]])
def test_phases_are_carried_to_another_build(splice, tmp_path, phases):
    (tmp_path / "moved.ptx").write_text(MIXED.read_text().replace("\n{\n", "\n{\n\n\n"))
    before = checked_cut(splice, tmp_path, phases, RELEASED_COUNTS)
    ran = splice("rebase", "recipe.toml", "moved.ptx", "-o", "moved.toml")
    assert ran.code == 0, ran.text
    (after,) = splice("check", "moved.toml", "--json").json["cuts"]
    assert (after["phases"], after["lines"]) == (phases, [line + 2 for line in before["lines"]])
