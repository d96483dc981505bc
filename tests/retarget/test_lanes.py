"""Cross-lane shims against tables of source lanes, written out from AMD's ISA documents."""

import numpy as np
import pytest

from splicer.retarget import Flavor
from splicer.run import execute
from splicer.run.interface import Fault, Options
from tests.retarget import probes

ROW = list(range(16))
OUT = [None]
DPP_ROWS = [
    [3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12],  # quad_perm:[3,2,1,0]
    ROW[3:] + OUT * 3,  # row_shl:3
    OUT * 5 + ROW[:11],  # row_shr:5
    ROW[13:] + ROW[:13],  # row_ror:3
    ROW[::-1],  # row_mirror
    ROW[7::-1] + ROW[:7:-1],  # row_half_mirror
    [9] * 16,  # row_share:9
    [6, 7, 4, 5, 2, 3, 0, 1, 14, 15, 12, 13, 10, 11, 8, 9],  # row_xmask:6
]
PERMLANE_ROW = [2, 4, 0, 8, 15, 1, 11, 3, 7, 7, 6, 10, 9, 14, 12, 5]


def warps(name):
    """For each warp: inputs, outputs, and the active lanes."""
    x = probes.partly_active()
    y = probes.run(name, x)
    assert not y[x[:, 23] == 0].any()
    for inputs, outputs in zip(x.reshape(-1, 32, 24).tolist(), y.reshape(-1, 32, 8).tolist(), strict=True):
        yield inputs, outputs, [lane for lane in range(32) if inputs[lane][23]]


def tiled(group):
    return [None if source is None else start + source for start in range(0, 32, len(group)) for source in group]


@pytest.mark.parametrize(
    ("name", "written", "zero"),
    [
        ("dpp_keep", range(32), False),
        ("dpp_zero", range(32), True),
        ("dpp_masked_keep", [4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31], False),
        ("dpp_masked_zero", [16, 17, 18, 19, 24, 25, 26, 27], True),
    ],
)
def test_dpp(name, written, zero):
    for x, y, active in warps(name):
        for lane in active:
            sources = [tiled(row)[lane] for row in DPP_ROWS]
            moved = [x[source][1] if source in active else 0 if zero else x[lane][0] for source in sources]
            assert y[lane] == (moved if lane in written else [x[lane][0]] * 8)


def test_permutes():
    for x, y, active in warps("permutes"):
        value = {lane: x[lane][1] for lane in active}
        received = {x[lane][2] // 4 % 32: x[lane][1] for lane in active}
        places = [int(digit, 16) for digit in f"{x[active[0]][3]:08x}{x[active[0]][2]:08x}"[::-1]]
        for lane in active:
            assert y[lane][:7] == [
                value.get(tiled([4, 5, 6, 7, 0, 1, 2, 3])[lane], 0),
                value.get(tiled([6, 4, 2, 0, 7, 1, 3, 5])[lane], 0),
                value.get(tiled(PERMLANE_ROW)[lane], x[lane][0]),
                value.get((tiled(PERMLANE_ROW)[lane] + 16) % 32, 0),
                value.get(x[lane][2] // 4 % 32, 0),
                received.get(lane, 0),
                value.get((tiled(places)[lane] + 16) % 32, x[lane][0]),
            ]


def test_swizzles():
    tables = [
        [*range(16, 32), *ROW],
        tiled([7, 6, 5, 4, 3, 2, 1, 0]),
        tiled([3] * 8),
        tiled([1, 0, 3, 2]),
        [*range(1, 32), 0],
        tiled([7, 0, 1, 2, 3, 4, 5, 6]),
        [int(f"{lane:05b}"[::-1], 2) for lane in range(32)],
    ]
    for x, y, active in warps("swizzles"):
        for lane in active:
            assert y[lane][:7] == [x[table[lane]][1] if table[lane] in active else 0 for table in tables]


def test_scalar_reads_ballots_and_counts():
    for x, y, active in warps("scalars"):
        for lane in active:
            assert y[lane][1:7] == [
                *x[active[0]][:2],
                77 if lane == 9 else x[lane][1],
                sum(2**other for other in active if x[other][1] % 2),
                (x[lane][1] + f"{x[lane][0]:032b}"[32 - lane :].count("1")) % 2**32,
                lane,
            ]
            assert 5 not in active or y[lane][0] == x[5][1]


def unset_stores(name, x):
    outcome = execute(probes.module(), probes.launch(name, x), Options(checks=True))
    return [finding for finding in outcome.warnings if finding.diagnostic.code == "unset-stored"]


def test_what_hardware_leaves_undefined_is_unset():
    x = probes.words()
    assert unset_stores("undefined_lanes", x)
    assert not unset_stores("permutes", x)
    assert not unset_stores("scalars", x)
    x[5, 23] = 0
    assert unset_stores("scalars", x)


def test_code_for_a_gpu_is_guarded_against_partial_warps():
    x = probes.words()
    assert np.array_equal(probes.run("swizzles", x, flavor=Flavor.GPU_TWIN), probes.run("swizzles", x))
    with pytest.raises(Fault, match="trap"):
        probes.run("swizzles", probes.partly_active(), flavor=Flavor.GPU_TWIN)
