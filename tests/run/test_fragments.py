"""The executor gives an H100's bytes for every form of `wmma` and `mma.sp`, and for the rarer ones of `mma`."""

import json
from functools import cache

import pytest

from splicer.launch import Buffer, Launch, Pointer, Scalar
from splicer.ptx import parse_module
from splicer.run import Options, execute
from tests.helpers import DATA
from tests.run.hardware import fragments

FAMILIES = (fragments.moves, fragments.products, fragments.dense_products, fragments.sparse_products)


@cache
def recorded():
    return json.loads((DATA / "h100" / "fragments.json").read_text())["digests"]


def launch_of(case):
    buffers = {"in": Buffer.of(case.operands().tobytes()), "out": Buffer(fragments.TRIALS * fragments.PART)}
    params = ({0: Pointer("in")}, {0: Pointer("out")}, {0: Scalar("u32", case.stride)})
    return Launch("k", (fragments.TRIALS, 1, 1), (32, 1, 1), 0, buffers, params=params)


def output_of(case, **options):
    return execute(parse_module(case.text), launch_of(case), Options(**options)).memory["out"]


@pytest.mark.parametrize("step", [13, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", FAMILIES)
def test_forms_give_the_recorded_bytes(family, step):
    cases = list(family())[::step]
    digests = {case.name: fragments.digest(output_of(case, numerics="hopper")) for case in cases}
    assert [name for name, digest in digests.items() if digest != recorded()[name]] == []
