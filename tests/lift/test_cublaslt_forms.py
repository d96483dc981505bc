"""One of cuBLASLt's entries for each form of matrix instruction, cut whole. `benchmarks/census.py` checks them all."""

import numpy as np
import pytest

from splicer.launch import read_launch
from splicer.ptx import read_module
from splicer.run import execute, parse_code_object
from tests import cutlass
from tests.helpers import CASES, write_recipe
from tests.wheels import CUBLASLT

pytestmark = pytest.mark.wheels
exhaustive = pytest.mark.exhaustive
TARGETS = ["gfx1201", pytest.param("gfx1100", marks=exhaustive)]
TILE = CASES / "cublaslt" / "tile-32x64"


def assert_verifies(splice, recipe, target):
    verdict = splice("verify", recipe, "--target", target, "-o", "out", "--json").json
    assert (verdict["verdict"], verdict["level"]) == ("identical", "machine")
    assert verdict["cost"]["wmma_cycles"] and verdict["written_bytes"]


@pytest.mark.parametrize("target", TARGETS)
def test_the_int8_gemm_verifies_and_multiplies(splice, tmp_path, target):
    launch = cutlass.write_launch(tmp_path)
    recipe = write_recipe(tmp_path, cutlass.ptx(), "whole = true", entry=cutlass.ENTRY, launch=launch)
    assert_verifies(splice, recipe, target)
    code = parse_code_object((tmp_path / "out" / f"{cutlass.ENTRY}.hsaco").read_bytes(), "int8")
    np.testing.assert_array_equal(execute(code, read_launch(launch)).memory["d"].view("<i4"), cutlass.product().ravel())


@exhaustive
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("module", "factors"), [(270, "e4m3e5m2"), (275, "e5m2e4m3")])
def test_a_gemm_of_mixed_fp8_verifies(splice, tmp_path, module, factors, target):
    """It takes the launch of its e4m3 sibling."""
    launch = tmp_path / "launch.toml"
    launch.write_text((TILE / "launch.toml").read_text().replace("e4m3f32", f"{factors}f32"))
    for name in ("a.bin", "b.bin"):
        (tmp_path / name).write_bytes((TILE / name).read_bytes())
    entry = read_launch(launch).entry
    assert_verifies(
        splice, write_recipe(tmp_path, CUBLASLT.module(module), "whole = true", entry=entry, launch=launch), target
    )


@exhaustive
@pytest.mark.parametrize("module", [82, 83, 84, 87], ids=["f64", "f16", "bf16", "tf32"])
def test_a_gemm_too_large_for_lds_builds(splice, tmp_path, module):
    """Its shared memory is dynamic, so only a launch would show that."""
    ptx = CUBLASLT.module(module)
    entry = read_module(ptx).entries[0].name
    assert splice("build", write_recipe(tmp_path, ptx, "whole = true", entry=entry), "-o", "out").code == 0
    assert (tmp_path / "out" / f"{entry}.hsaco").read_bytes().startswith(b"\x7fELF")
