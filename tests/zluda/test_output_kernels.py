"""d4r stops copying the surface of an output kernel that it serves, so no store may be left to ZLUDA."""

import pytest

from tests.helpers import write_recipe
from tests.rewrites.support import kernel, using

STORE = "sust.p.2d.v4.b32.zero [%rd1, {%r0, %r0}], {%r0, %r0, %r0, %r0};"
CALLED = ".func put(.reg .b64 at) { sust.b.2d.b32.zero [at, {0, 0}], {1}; ret; }"
NAMES = ["hiluma_engine_output_kernel", "rrlite_downsample_kernel_2x"]


def recipe_for(folder, name, body=STORE, cut="", rewrite="roundf", before=""):
    ptx = kernel(body, before=before).replace(".entry k(", f".entry {name}(")
    return write_recipe(folder, ptx, cut, entry=name, more=using(rewrite))


@pytest.mark.parametrize("name", NAMES)
def test_a_store_left_to_zluda_is_refused(splice, tmp_path, name):
    recipe = recipe_for(tmp_path, name)
    (problem,) = splice("check", recipe, "--json").json["problems"]
    assert (problem["code"], problem["line"]) == ("stale-output", 12)
    built = splice("build", recipe, "-o", "out")
    assert built.code == 1
    assert "surface-stores" in built.text
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "parts",
    [{"body": "call put, (%rd1);", "before": CALLED}, {"cut": "lines = [12, 12]\nbody = 'ptx'"}],
    ids=["in a function", "in a cut that stays PTX"],
)
def test_a_store_is_found_wherever_zluda_would_meet_it(splice, tmp_path, parts):
    checked = splice("check", recipe_for(tmp_path, NAMES[0], **parts), "--json")
    assert [problem["code"] for problem in checked.json["problems"]] == ["stale-output"]


def test_a_store_that_is_ours_or_in_another_kernel_is_fine(splice, tmp_path, unused_zoc):
    assert splice("check", recipe_for(tmp_path, "hiluma_engine_input")).code == 0
    assert splice("check", recipe_for(tmp_path, NAMES[0], rewrite="surface-stores")).code == 0
    assert splice("check", recipe_for(tmp_path, NAMES[0], cut="whole = true")).code == 0
    assert splice("check", recipe_for(tmp_path, NAMES[0]), "--zluda", unused_zoc).code == 0
