"""The measures behind a tolerance, on values whose answers are known."""

import math

import numpy as np
import pytest

from splicer.recipe.template import Tolerance
from splicer.verify.tolerance import measure


def distance(type_name, dtype, expected, found):
    expected, found = (np.array(side, dtype).view(np.uint8) for side in (expected, found))
    return measure("out", type_name, np.zeros_like(expected), expected, found)


def test_halves():
    found = distance("f16", "<f2", [1, 2, 4, 4], [1 + 3 * 2**-10, 2, 4, 4])
    assert (found.elements, found.differing, found.ulps) == (4, 1, 3)
    assert found.psnr == pytest.approx(20 * math.log10(4 / (3 * 2**-10 / 2)))


def test_signed_channels_are_near_across_zero():
    assert distance("snorm8", "i1", [1, 9, 9, 9], [-1, 9, 9, 9]).ulps == 2


def test_untouched_bytes_do_not_count_and_stray_ones_do():
    found = distance("e4m3", "u1", [0x38, 0x38, 0, 0, 0, 0], [0x38, 0x38, 0, 0, 0, 0x38])
    assert (found.elements, found.differing, found.ulps) == (3, 1, 0x38)


def test_a_nan_for_a_number_meets_no_bound():
    found = distance("e4m3", "u1", [0x38, 0x38], [0x38, 0x7F])
    assert not found.is_within(Tolerance(10**9, None))
    assert not found.is_within(Tolerance(None, 0))
    assert (found.to_json()["ulps"], found.to_json()["psnr"]) == (None, None)


def test_an_input_is_no_output():
    assert distance("e4m3", "u1", [0, 0], [0, 1]) is None
