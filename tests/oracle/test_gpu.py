"""What an H100 recorded, and `--device cuda` with the CPU's model of one in the GPU's place."""

import hashlib
from dataclasses import replace

import pytest

from splicer.api.oracle import OracleOptions, oracle
from splicer.oracle import pipeline, runs
from splicer.run import execute
from tests.oracle.kernels import codes, sample_recipe

# The start of the SHA-256 of mlp's stages, from `--device cuda` on an H100 80GB HBM3.
H100 = {
    "p1a": "da6f1500ded07aa2", "p1b": "0fc2a9358b94384e", "p1c": "82aff565972b17a3", "p1": "b2349f2cc98cd9fd",
    "p2a": "94108be9103c35e3", "p2b": "b859ffbc68abccfe", "p2c": "c6c1358b17837d97", "p2": "df43e4d981b0f802",
    "p3a": "8cc76f53f2c0ae8e", "p3b": "03ebd34b1c92bbeb", "p3c": "0493b16f8390d057", "p3": "02f4575389902fda",
}  # fmt: skip


@pytest.fixture
def modelled_gpu(monkeypatch):
    def run(module, launch, options, **more):
        on_cpu = replace(options, device="cpu", numerics="hopper") if options.device == "cuda" else options
        return execute(module, launch, on_cpu, **more)

    monkeypatch.setattr(pipeline, "execute", run)
    monkeypatch.setattr(runs, "execute", run)


def test_hopper_stages_are_the_h100s(tmp_path):
    found = oracle(sample_recipe(tmp_path, "mlp", "ptx"), options=OracleOptions(["*"], numerics="hopper"))
    assert {s.name: hashlib.sha256(s.expected.tobytes()).hexdigest()[:16] for s in found.stages.stages} == H100


@pytest.mark.parametrize(
    "options", [pytest.param(["--device", "cuda"], marks=pytest.mark.slow), ["--numerics", "hopper"]]
)
def test_nvidias_rounding_is_not_blamed_on_the_body(splice, modelled_gpu, options):
    ran = splice("oracle", "mlp", "--stage", "*", *options, "--json")
    assert (ran.code, codes(ran)) == (3, {"other-rounding"}), ran.text
    assert [stage["status"] for stage in ran.json["stages"][:4]] == ["identical"] * 3 + ["different"]
    assert max(ran.json["ulp_histogram"].items(), key=lambda item: item[1])[0] == "1"
