"""A branch into a cut in d4r's convention, starting from the manual's example."""

import pytest

from tests.helpers import SAMPLES, assemble, write_recipe
from tests.test_docs import blocks

PTX, CUT, BODY = (blocks("bodies.md", language, "Bodies written for d4r")[0] for language in ("ptx", "toml", "cpp"))
LAUNCH = """entry = "k"
grid = [1]
block = [32, 1, 2]
buffers.weights = { size = 256, fill = { type = "u32" } }
buffers.out.size = 256
[[params]]
0 = { buffer = "weights" }
8 = { buffer = "out" }
"""
# Here the range has nothing left for the second warp but to work out %r7, which the call site does again.
IDLE = PTX.replace("st.shared.u32 [%r8], %r5;", "mov.u32 %r6, %r5;").replace("%r8, %r0, 4, %r2", "%r6, %r0, 4, %r1")
IDLE = IDLE.replace("bar.sync 0; ld.shared.u32 %r6, [%r8]; add.u32 %r6, %r6, %r1;", "mad.lo.u32 %r7, %r1, 32, %r0;")
IDLE = IDLE.replace("mad.lo.u32 %r7, %r1, 32, %r0; ld.param", "ld.param")
IDLE_BODY = BODY[: BODY.index("    if (warp")] + "sm[32 + 32 * warp + lane] = r3 * weights[2 * lane + 1]; }\n"


def example(folder, ptx=PTX, cut=CUT, body=BODY, launch="launch.toml"):
    (folder / "my_layer.hip").write_text(body)
    (folder / "launch.toml").write_text(LAUNCH)
    return write_recipe(folder, ptx, launch=launch, more=cut)


def codes(result, key):
    return [diagnostic["code"] for diagnostic in result[key]]


@pytest.mark.slow
def test_the_manuals_example_verifies(splice, tmp_path):
    (warning,) = splice("check", example(tmp_path), "--json").json["warnings"]
    assert (warning["code"], warning["line"], warning["related"][0]["line"]) == ("side-entry-calls", 8, 12)
    verdict = splice("verify", "recipe.toml", "-o", "out", "--json").json
    assert (verdict["verdict"], verdict["level"], verdict["calls"]) == ("identical", "machine", {"my_layer": 2})
    assemble(tmp_path / "out" / "spliced.ptx")


@pytest.mark.slow
def test_a_body_that_forgets_the_threads_that_branch_is_different(splice, tmp_path):
    path = example(tmp_path, body=BODY.replace("if (warp == 0) ", ""))
    assert splice("verify", path, "--json").json["verdict"] == "different"


@pytest.mark.slow
def test_with_nothing_left_to_do_they_skip_the_call(splice, tmp_path):
    path = example(tmp_path, IDLE, body=IDLE_BODY)
    assert codes(splice("check", path, "--json").json, "warnings") == []
    ran = splice("verify", path, "-o", "out", "--json")
    assert (ran.json["verdict"], ran.json["level"]) == ("identical", "machine"), ran.text
    assemble(tmp_path / "out" / "spliced.ptx")

    nobody_calls = example(tmp_path, IDLE.replace("%p, %r1, 0;", "%p, %r1, 7;"), body=IDLE_BODY)
    verdict = splice("verify", nobody_calls, "--json").json
    assert (verdict["verdict"], codes(verdict, "problems")) == ("inconclusive", ["never-ran"])
    verdict = splice("verify", example(tmp_path, IDLE, body=IDLE_BODY, launch=None), "--json").json
    assert codes(verdict, "problems") == ["needs-launch"]


def test_what_only_the_branching_threads_bring_is_a_live_in(splice, tmp_path):
    ptx = PTX.replace("setp.ne", "ld.shared.u32 %r5, [%r8]; setp.ne").replace("%r6, %r6, %r1", "%r6, %r6, %r5")
    (problem,) = splice("check", example(tmp_path, ptx), "--json").json["problems"]
    assert (problem["code"], problem["message"][:3]) == ("missing-live-in", "%r5")


def test_the_default_convention_still_refuses_it(splice, tmp_path):
    path = write_recipe(tmp_path, PTX, "lines = [10, 12]")
    assert codes(splice("check", path, "--json").json, "problems") == ["side-entry"]


@pytest.mark.slow
def test_dec4_is_cut_from_its_first_mma_to_its_last(splice, tmp_path):
    entry = "cuda_dldn_engine_swin_dec4_kernel"
    phases = splice("phases", SAMPLES / "dec4.ptx", "--json").json["entries"][-1]["phases"]
    (tmp_path / "body.hip").write_text("")
    cut = f"lines = [{phases[0]['lines'][0]}, {phases[-1]['lines'][1]}]\nsource = 'body.hip'\nconvention = 'd4r'\n"
    cut += "scratch = { array = 'results', size = 16384, warp_stride = 2048 }"
    checked = splice("check", write_recipe(tmp_path, SAMPLES / "dec4.ptx", cut, entry=entry), "--json").json
    assert checked["problems"] == []
    assert "side-entry-calls" in codes(checked, "warnings")
