"""From NVIDIA's wheel to a spliced FP8 GEMM, as docs/walkthrough.md shows it."""

import pytest

from tests.helpers import assemble
from tests.wheels import CUBLASLT, FP8_GEMM


@pytest.mark.wheels
@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
def test_the_k_loops_phase_becomes_32_wmma(splice, tmp_path, target):
    ptx = CUBLASLT.module(286)
    (entry,) = splice("phases", ptx, "--entry", FP8_GEMM, "--json").json["entries"]
    assert [(p["m"], p["n"], p["k"], p["mma"]) for p in entry["products"]] == [(64, 64, 64, 64)]
    (phase,) = (phase["index"] for phase in entry["phases"] if phase["mma"] == 32)
    assert splice("new", ptx, "--entry", FP8_GEMM, "--phases", f"{phase}:{phase}", "-o", "gemm.toml").code == 0

    (cut,) = splice("build", "gemm.toml", "--target", target, "-o", "out", "--json").json["cuts"]
    assert (cut["wmma"], cut["scratch_bytes"]) == (32, 0)
    assemble(tmp_path / "out" / "spliced.ptx", "sm_120")
    assert len(splice("diff", "gemm.toml", "--json").json["changes"]) == 2
