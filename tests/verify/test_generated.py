"""Generated bodies through `splice verify`, and against what an H100 made of them."""

import json
from itertools import pairwise
from types import SimpleNamespace

import pytest

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import nearest_safe
from splicer.ptx import Effect, read_module
from splicer.retarget import Flavor
from splicer.run import Options, execute
from splicer.verify import gpu_check
from tests.helpers import CASES, ROOT, SAMPLES, TARGETS, case_recipe, write_recipe
from tests.lift import kernels as small
from tests.verify import h100
from tests.verify.kernels import SCALE, SCALE_BODY, plant

pytestmark = pytest.mark.slow

MLP = ROOT / "recipes" / "mlp.toml"
wheels = pytest.mark.wheels


def marked(cases, mark):
    return [pytest.param(case, marks=mark) for case in cases]


@pytest.mark.parametrize("case", ["probes", *h100.NETWORKS, *h100.LAYERS, *marked(h100.GEMMS, wheels)])
def test_the_cpu_gives_what_an_h100_gave(case):
    record = json.loads(h100.RECORD.read_text())
    compared = 0
    for name, module, launch in h100.jobs(case, among=record):
        found = h100.hashes(h100.on_cpu(module(Flavor.GPU_TWIN), launch))
        for output in found.keys() - record[name]["bytes_unlike_cpu"].keys():
            assert found[output] == record[name]["sha256"][output], (name, output)
            compared += 1
    assert compared


@wheels
@pytest.mark.parametrize("case", h100.GEMMS)
@pytest.mark.parametrize(("target", "fp8"), TARGETS)
def test_cublaslts_gemm_is_identical(splice, tmp_path, case, target, fp8):
    ran = splice("verify", h100.recipe_for(case, tmp_path), "--target", target, "--fp8", fp8, "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "identical")


def test_hopper_numerics_cannot_judge_a_wmma(splice):
    assert splice("verify", MLP).code == 0
    ran = splice("verify", MLP, "--numerics", "hopper", "--json")
    assert (ran.code, ran.json["problems"][0]["code"]) == (3, "other-rounding")


def test_hopper_numerics_still_judge_the_rest(splice, tmp_path):
    def exit_code(recipe):
        return splice("verify", recipe, "--numerics", "hopper").code

    assert exit_code(plant(tmp_path, SCALE, scale=SCALE_BODY + "OUT(f3) ^= 1;")) == 1
    assert exit_code(case_recipe(tmp_path, CASES / "networks" / "relu-chain", "body = 'ptx'")) == 0


def test_a_phase_is_verified_without_a_launch(splice, tmp_path):
    kernel = Kernel(read_module(SAMPLES / "mlp.ptx").entry("sample_mlp"))
    accesses = [i.position for i in kernel.body.instructions if i.form.effects & (Effect.LOAD | Effect.STORE)]
    between = max((Range(kernel, a + 1, b) for a, b in pairwise(accesses)), key=lambda cut: cut.mma_count)
    lines = nearest_safe(Range(kernel, between.instructions[0].position, between.instructions[-1].position + 1)).lines
    recipe = write_recipe(tmp_path, SAMPLES / "mlp.ptx", f"lines = {list(lines)}", entry=kernel.name)
    ran = splice("verify", recipe, "--json")
    assert (ran.json["verdict"], ran.json["memory_bytes"]) == ("identical", 0)
    assert ran.json["register_bytes"] > 0


@pytest.fixture
def stand_in_gpu(monkeypatch):
    """The CPU runs the GPU's PTX, which is plain enough for it. Setting `flips` spoils a byte."""
    gpu = SimpleNamespace(flips=False, launches=0, out=None)

    def run(module, launch, options, before):
        outcome = execute(module, launch, Options(numerics="hopper"), before=before)
        if options.device == "cuda":
            assert "__splice_lane_read" not in module.source.text
            gpu.launches += 1
            outcome.memory["out"][0] ^= gpu.flips
            gpu.out = outcome.memory["out"]
        return outcome

    monkeypatch.setattr(gpu_check, "execute", run)
    return gpu


def test_a_gpu_is_compared_with_the_same_kernel_on_the_cpu(splice, tmp_path, stand_in_gpu):
    def verdict(code):
        body = SCALE_BODY + "OUT(f3) = __builtin_amdgcn_mov_dpp8(OUT(f3), 01234567);" * 2
        return splice("verify", plant(tmp_path, code, scale=body), "--device", "cuda", "--json").json

    agreed = verdict(SCALE)
    assert agreed["verdict"] == "identical"
    assert "not against the original" in agreed["comparisons"][-1]
    stand_in_gpu.flips = True
    assert verdict(SCALE)["verdict"] == "different"
    assert verdict("ex2.approx.f32 %f1, %f1;" + SCALE)["problems"][0]["code"] == "inexact-on-gpu"
    assert stand_in_gpu.launches == 3
    assert verdict(f"setp.lt.u32 %p1, %r1, 8;\n@%p1 ret;{SCALE}")["problems"][0]["code"] == "partial-mask"
    assert stand_in_gpu.launches == 3


def test_a_gpu_runs_the_prep_kernel_first(splice, tmp_path, stand_in_gpu):
    """Without it the weights are zeros on both devices, which then agree about nothing."""
    recipe = small.recipe(tmp_path, small.TILE, whole=True)
    ran = splice("verify", recipe, "--target", "gfx1100", "--device", "cuda", "--json")
    assert ran.json["verdict"] == "identical"
    assert ran.json["cost"]["prep_cycles"]
    assert stand_in_gpu.out.any()
