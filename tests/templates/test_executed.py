"""The benchmark's count of executed instructions."""

from collections import Counter

import pytest

from benchmarks.executed import machine_blocks, weighted
from benchmarks.layers import measure, waves_per_simd

ASSEMBLY = """k:
; %bb.0:                                ; %block0
\ts_cbranch_scc1 .LBB0_3
.LBB0_1:                                ; %block1
                                        ; =>This Inner Loop Header: Depth=1
\tv_wmma_f32 v0
\ts_cbranch_scc1 .LBB0_1
; %bb.2:                                ; %block12
\tv_mov_b32 v0, 0
\ts_branch .LBB0_4
.LBB0_3:                                ; %Flow
\ts_mov_b32 s0, 0
.LBB0_4:                                ; %block3
\ts_endpgm
"""


def test_a_block_counts_as_often_as_it_is_entered():
    mix = weighted(machine_blocks(ASSEMBLY), Counter({0: 4, 1: 30, 3: 4}))
    assert mix == {"s_cbranch_scc1": 34, "v_wmma_f32": 30, "s_mov_b32": 4, "s_endpgm": 4}


def test_waves_are_bound_by_registers_or_by_lds():
    assert [waves_per_simd(*use) for use in [(96, 0, 1), (97, 6144, 4), (24, 16384, 4)]] == [16, 12, 8]


@pytest.mark.slow
def test_the_decoder_executes_as_many_wmma_as_its_products_need():
    expansion, head, branch = 4 * 2 * 2 * 2, 2 * 6 * 2 + 2 * 4 * 6 + 4 * 2, 2 * 4 * 2  # steps of a 16x16 tile
    assert measure("dec0", "gfx1201", "template")["WMMAs"] == 2 * (expansion + 2 * head + 4 * branch)
