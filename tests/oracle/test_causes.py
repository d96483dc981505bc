from dataclasses import replace

import numpy as np
import pytest

from splicer.api.oracle import OracleOptions, oracle
from splicer.oracle.causes import find_causes
from tests.oracle.kernels import sample_recipe


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """mlp's first result: four samples of 32x32 f16."""
    recipe = sample_recipe(tmp_path_factory.mktemp("mlp"), "mlp", "ptx")
    return oracle(recipe, options=OracleOptions(["p1"])).stages.stages[0]


def with_matrices(stage, change):
    matrices = change(stage.geometry.matrices(stage.expected))
    return replace(stage, found=np.ascontiguousarray(matrices[:, stage.geometry.rows, stage.geometry.columns]))


def causes(stage):
    return {cause.code: cause.message for cause in find_causes(stage)}


def at(*place):
    mask = np.zeros((4, 32, 32), np.uint16)
    mask[place] = 1
    return mask


ALL, INDEX = slice(None), np.arange(32)
MISTAKES = {
    "transposed": (lambda m: m.swapaxes(1, 2), {"transposed"}),
    "tiles transposed": (lambda m: m.reshape(4, 4, 8, 4, 8).swapaxes(2, 4).reshape(4, 32, 32), {"transposed"}),
    "rows rotated": (lambda m: np.roll(m, 1, axis=1), {"rows-permuted"}),
    "row halves swapped": (lambda m: m[:, INDEX ^ 8], {"rows-permuted", "words-permuted"}),
    "a word's halves swapped": (lambda m: m[:, :, INDEX ^ 1], {"columns-permuted"}),
    "rounded otherwise": (lambda m: m ^ (m >> 3 & 1), {"one-rounding-step"}),
    "negated row": (lambda m: m ^ at(ALL, 5) << 15, {"sign-flipped", "one-row"}),
    "dropped column": (lambda m: m * (1 - at(ALL, ALL, 7)), {"zeroed", "one-column"}),
    "one block": (lambda m: m ^ at(2) << 6, {"one-block"}),
    "noise": (lambda m: m ^ np.random.default_rng(1).integers(0, 999, m.shape, np.uint16), set()),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_given_its_causes_and_no_others(stage, name):
    change, expected = MISTAKES[name]
    assert set(causes(with_matrices(stage, change))) == expected


def test_permuted_lanes_are_described(stage):
    found = causes(replace(stage, found=np.ascontiguousarray(stage.expected[:, INDEX ^ 5])))
    assert list(found) == ["lanes-permuted"]
    assert "lane i ^ 5" in found["lanes-permuted"]


def test_map_histogram_and_first_difference(stage):
    wrong = with_matrices(stage, lambda m: m ^ at(ALL, 19, 6) ^ at(3, 2, 30) << 8)
    assert np.argwhere(wrong.mismatch_map).tolist() == [[2, 30], [19, 6]]
    assert wrong.mismatch_map[19, 6] == 4
    assert wrong.ulp_histogram == {"1": 4, "17-256": 1}
    # By the PTX ISA, row 3 of a tile is in lanes 12 to 15, and column 6 in the last of them.
    assert wrong.first[:2] == (0, 15)
