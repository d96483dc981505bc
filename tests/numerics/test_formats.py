import numpy as np
import pytest

from splicer.numerics.formats import FORMATS, decode, encode, is_nan, ulp_distance
from tests.helpers import DATA


@pytest.mark.parametrize("name", ["e4m3", "e5m2", "f16", "bf16"])
def test_every_code_survives_a_round_trip_and_ties_go_to_even(name):
    form = FORMATS[name]
    codes = np.arange(1 << form.bits)
    np.testing.assert_array_equal(encode(decode(codes, name), name), np.where(is_nan(codes, name), form.nan, codes))
    lower = codes[: form.largest]
    np.testing.assert_array_equal(encode((decode(lower, name) + decode(lower + 1, name)) / 2, name), lower + lower % 2)


def test_e4m3_equals_an_h100():
    tables = np.load(DATA / "h100" / "tables.npz")
    np.testing.assert_array_equal(encode(decode(np.arange(65536), "f16"), "e4m3"), tables["f16_to_e4m3"])
    np.testing.assert_array_equal(encode(decode(np.arange(256), "e4m3"), "f16"), tables["e4m3_to_f16"])


def test_overflow_saturates_only_when_asked():
    assert (encode(65520, "f16"), encode(65520, "f16", saturate=True)) == (0x7C00, 0x7BFF)


def test_ulp_distance_crosses_zero_and_keeps_nan_apart():
    first, second = [0x0000, 0x0001, 0x3C00, 0x7FFF, 0x7FFF], [0x8000, 0x8002, 0x3BFF, 0xFE00, 0x7C00]
    assert ulp_distance(first, second, "f16").tolist() == [0, 3, 1, 0, np.inf]
