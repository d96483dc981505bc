"""Kernels whose outputs an H100 gave."""

import json
from dataclasses import replace

import numpy as np
import pytest

from splicer.launch import Buffer, Launch, Pointer, read_launch
from splicer.numerics.formats import FORMATS, ulp_distance
from splicer.ptx import read_module
from splicer.run import Fault, Options, execute
from tests.helpers import CASES, OUTSIDE, cases, needs_outside_data, read_case
from tests.wheels import CUBLASLT

SUITE = OUTSIDE / "zluda-suite"
# These are written for one warp and launched with two. A GPU does not notice that the second runs off the arrays.
SECOND_WARP_OVERRUNS = ("ldmatrix", "mma_m16n8k16_f32_bf16_bf16_f32_2x")


def assert_as_recorded(folder, ptx, options):
    outcome = execute(read_module(ptx), read_launch(folder / "launch.toml"), options)
    expected = {path.stem: np.fromfile(path, np.uint8) for path in (folder / "expected").iterdir()}
    assert expected
    for name, data in expected.items():
        if tolerance := read_case(folder).get("tolerance", {}).get(name):
            pair = (array.view(FORMATS[tolerance["type"]].dtype) for array in (outcome.memory[name], data))
            assert ulp_distance(*pair, tolerance["type"]).max() <= tolerance["ulps"], name
        else:
            np.testing.assert_array_equal(outcome.memory[name], data, name)
    return outcome


@pytest.mark.parametrize("folder", cases("cuts", "images", "networks", "syntax"))
def test_case_gives_the_bytes_of_an_h100(folder):
    assert_as_recorded(folder, folder / "kernel.ptx", Options(numerics="hopper"))


@pytest.mark.parametrize("folder", cases("networks"))
def test_exact_networks_hold_under_amd_numerics_and_raise_no_warning(folder):
    assert not assert_as_recorded(folder, folder / "kernel.ptx", Options(checks=True)).warnings


@pytest.mark.wheels
@pytest.mark.parametrize("numerics", ["hopper", "amd"])
@pytest.mark.parametrize("name", ["tile-128x128", "tile-32x64"])
def test_cublaslt_gemm_gives_the_bytes_of_an_h100(name, numerics):
    folder = CASES / "cublaslt" / name
    ptx = CUBLASLT.module(read_case(folder)["module"])
    assert not assert_as_recorded(folder, ptx, Options(numerics=numerics, checks=True)).warnings


def zluda_cases():
    listed = json.loads((SUITE / "cases.json").read_text())["cases"] if SUITE.is_dir() else []
    return [pytest.param(case, id=case["name"]) for case in listed if case["h100"] == "agrees"]


@pytest.mark.slow
@needs_outside_data
@pytest.mark.parametrize("case", zluda_cases())
def test_zluda_case_gives_the_bytes_of_an_h100(case):
    expected = bytes.fromhex(case["expected_hex"])
    buffers = {"input": Buffer.of(bytes.fromhex(case.get("input_hex") or "")), "output": Buffer(len(expected))}
    params = tuple({0: Pointer(name)} for name in case["params"])
    launch = Launch(case["entry"], case["grid"], case["block"], case["dynamic_shared_bytes"], buffers, params=params)
    module = read_module(SUITE / case["file"])
    if case["name"] in SECOND_WARP_OVERRUNS:
        with pytest.raises(Fault, match=r"out of bounds .*warp 1"):
            execute(module, launch)
        launch = replace(launch, block=(32, 1, 1))
    outcome = execute(module, launch, Options(numerics="hopper"))
    assert outcome.memory["output"].tobytes().hex() == expected.hex()
