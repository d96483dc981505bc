"""The bundled recipes through the real zoc, by the real commands."""

import json

import pytest

from splicer.api.check import load_plan
from splicer.oracle.probe_file import SIDES, read_probe_file
from splicer.run import execute
from splicer.run.rdna.code_object import read_code_object
from splicer.support.file_names import PAYLOAD_FILE
from tests.zluda.support import ZOC, needs_zoc

pytestmark = needs_zoc
LAYERS = ["enc1", "dec0", "dec4", "enc1-rewrites", "dec0-rewrites"]


@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
@pytest.mark.parametrize("recipe", ["mlp", *(pytest.param(layer, marks=pytest.mark.slow) for layer in LAYERS)])
def test_the_code_object_that_came_through_zoc_is_identical(splice, tmp_path, recipe, target):
    verdict = splice("verify", recipe, "--target", target, "--zluda", ZOC, "-o", "out", "--json").json
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (verdict["verdict"], verdict["level"]) == ("identical", "machine")
    assert report["hsaco"] in verdict["files"]
    assert any("subnormals" in text for text in verdict["assumptions"])
    assert not {"strict-fp", "outlined", "added-scratch"} & {warning["code"] for warning in report["warnings"]}

    (kernel,) = read_code_object(tmp_path / "out" / report["hsaco"]).kernels.values()
    assert (kernel.scratch_bytes, kernel.most_threads) == (report["final"]["scratch_bytes"], report["max_threads"])
    for cut in report["cuts"]:
        assert report["final"]["instructions"] > cut["instructions"]
        assert kernel.scratch_bytes <= cut["scratch_bytes"]


def test_both_sides_of_an_oracle_come_through_zoc_and_write_the_same_records(splice, tmp_path):
    found = splice("oracle", "mlp", "--zluda", ZOC, "-o", "probed", "--json").json
    assert found["verdict"] == "identical"
    launch = load_plan("mlp").launch
    for side in SIDES:
        folder = tmp_path / "probed" / side
        place = read_probe_file(folder).place
        memory = execute(read_code_object(folder / "sample_mlp.hsaco"), place.launch(launch)).memory
        on_cpu = (folder / PAYLOAD_FILE).read_bytes()
        assert any(on_cpu)
        assert memory[place.buffer][place.start :][: len(on_cpu)].tobytes() == on_cpu
