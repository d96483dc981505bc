"""The CPU executor under `hopper` numerics against an H100's recorded outputs."""

import pytest

from extracted.samples import launches
from splicer.run import execute
from splicer.run.interface import Options
from tests.samples.record import RECORD, read, variant_of
from tests.samples.support import NAMES, bundled_launch, differing_bytes, launch_from, written


def both_sides(name, variant, numerics="hopper"):
    launch = bundled_launch(name)
    gpu = read(RECORD, name, variant, launch)
    assert written(launch, gpu)
    return execute(variant_of(name, variant), launch, Options(numerics=numerics)).memory, gpu


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[1:])
def test_without_approximations_every_byte_is_the_h100s(name):
    assert differing_bytes(*both_sides(name, "exact")) == {}


@pytest.mark.parametrize("name", NAMES)
def test_as_shipped_the_bundled_launches_also_give_the_h100s_bytes(name):
    """Not true of every launch: `.approx` tips up to one colour value in 2,000, though none of these."""
    assert differing_bytes(*both_sides(name, "shipped")) == {}


def test_the_record_tells_the_numerics_apart():
    assert "arena" in differing_bytes(*both_sides("mlp", "exact", numerics="amd"))


def test_a_stale_record_is_refused():
    with pytest.raises(AssertionError, match="has changed"):
        read(RECORD, "mlp", "shipped", launch_from(launches.mlp(100, seed=7)))
