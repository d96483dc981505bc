"""The benchmark of what a layer executes."""

import pytest

from benchmarks.layers import measure
from splicer.support.gpus import Gpu


def test_waves_are_bound_by_registers_or_by_lds():
    assert [Gpu().waves_per_simd(*use) for use in [(96, 0, 1), (97, 6144, 4), (24, 16384, 4)]] == [16, 12, 8]
    assert Gpu.named("gfx1102").waves_per_simd(96, 0, 1) == 10


@pytest.mark.slow
def test_the_decoder_executes_as_many_wmma_as_its_products_need():
    expansion, head, branch = 4 * 2 * 2 * 2, 2 * 6 * 2 + 2 * 4 * 6 + 4 * 2, 2 * 4 * 2  # steps of a 16x16 tile
    assert measure("dec0", "gfx1201", "template")["WMMAs"] == 2 * (expansion + 2 * head + 4 * branch)
