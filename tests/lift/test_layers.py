"""The full-size kernels: identical on every target, and within the cost goals on gfx1201."""

import json

import pytest

from tests.helpers import CASES, TARGETS, write_recipe
from tests.wheels import CUBLASLT, FP8_GEMM

# What ptxas 13.0 spills of the same kernels for sm_89.
SPILLED = {"enc1": 0, "dec0": 0, "dec4": 620}


def proven_cut(splice, folder, recipe, target, fp8):
    ran = splice("verify", recipe, "--target", target, "--fp8", fp8, "-o", "out", "--json")
    assert (ran.code, ran.json.get("verdict"), ran.json.get("level")) == (0, "identical", "machine"), ran.text
    return json.loads((folder / "out" / "report.json").read_text())["cuts"][0]


@pytest.mark.slow
@pytest.mark.parametrize(("target", "fp8"), TARGETS)
@pytest.mark.parametrize("layer", SPILLED)
def test_sample_layer(splice, tmp_path, layer, target, fp8):
    cut = proven_cut(splice, tmp_path, layer, target, fp8)
    assert (cut["lanes"], cut["wmma"]) == ("renamed", cut["mma"])
    if fp8 == "native":
        assert cut["lds_permutes"] <= 0.5 * cut["wmma"]
        assert cut["instructions"] <= 45 * cut["wmma"]
        assert cut["scratch_bytes"] <= SPILLED[layer]


@pytest.mark.wheels
@pytest.mark.parametrize(("target", "fp8"), TARGETS)
def test_the_whole_of_cublaslts_gemm(splice, tmp_path, target, fp8):
    launch = CASES / "cublaslt" / "tile-128x128" / "launch.toml"
    recipe = write_recipe(tmp_path, CUBLASLT.module(286), "whole = true", entry=FP8_GEMM, launch=launch)
    cut = proven_cut(splice, tmp_path, recipe, target, fp8)
    assert (cut["lanes"], cut["wmma"]) == ("renamed", 64)
    assert (tmp_path / "out" / f"{FP8_GEMM}.hsaco").read_bytes().startswith(b"\x7fELF")
