"""What users stored with the released commit still opens, and means the same."""

import json
import shutil
from pathlib import Path

import pytest

from tests.released import record

RECIPES = ("whole.toml", "lifted/whole.toml", "hand.toml")


@pytest.fixture(autouse=True)
def stored(tmp_path):
    record.make_inputs(tmp_path)
    shutil.copytree(record.WRITTEN, tmp_path, dirs_exist_ok=True)


def served(folder):
    """The manifest's entries, without its comments."""
    lines = Path(folder, "gfx1201-fp8", "d4r-kernels.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_builds_and_verifies(splice, recipe):
    ran = splice("verify", recipe, "-o", "again", "--json")
    assert (ran.code, ran.json["verdict"], ran.json["warnings"]) == (0, "identical", [])
    assert ran.json["written_bytes"] == json.loads(Path("built/verdict.json").read_text())["written_bytes"]


@pytest.mark.parametrize("recipe", RECIPES[1:])
def test_a_body_builds_for_the_other_generation(splice, recipe):
    ran = splice("build", recipe, "--target", "gfx1100", "-o", "again", "--json")
    assert ran.code == 0, ran.text
    assert ran.json["cuts"][0]["wmma"] == 2


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_rebases(splice, recipe):
    ran = splice("rebase", recipe, "moved.ptx", "-o", "moved.toml")
    assert ran.code == 0, ran.text
    [before] = splice("check", recipe, "--json").json["cuts"]
    [after] = splice("check", "moved.toml", "--json").json["cuts"]
    assert after["lines"] == [line + 2 for line in before["lines"]]


def test_a_launch_gives_the_same_data_and_digest(splice):
    assert splice("run", "tiny.ptx", "--launch", "tiny.launch.toml", "-o", "again").code == 0
    assert splice("compare", "ran", "again", "--json").json["verdict"] == "identical"
    released = json.loads(Path("built/verdict.json").read_text())
    assert splice("verify", "whole.toml", "-o", "verified", "--json").json["inputs"] == released["inputs"]


def test_a_build_installs_as_it_did(splice):
    ran = splice("install", "built", "--to", "again", "--json")
    # Its verdict is of the bitcode alone.
    assert (ran.code, [warning["code"] for warning in ran.json["warnings"]]) == (0, ["unverified-code"])
    assert Path("again/gfx1201-fp8/tiny.hsaco").read_bytes() == Path("installed/gfx1201-fp8/tiny.hsaco").read_bytes()
    assert served("again") == served("installed")


def test_a_build_and_an_installation_are_replaced(splice):
    assert splice("verify", "lifted/whole.toml", "-o", "built").code == 0
    ran = splice("install", "built", "--to", "installed")
    assert ran.code == 0, ran.text
    assert served("installed") == served(record.WRITTEN / "installed")
    assert Path("installed/gfx1201-fp8/tiny.hsaco").read_bytes() == Path("built/tiny.hsaco").read_bytes()


def test_an_oracles_dumps_compare(splice):
    ran = splice("compare", "probed/original", "probed/spliced", "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "identical")
    assert [(stage["name"], stage["compared"]) for stage in ran.json["stages"]] == [("p1", 256)]


def test_a_damaged_dump_is_no_match(splice):
    payload = Path("probed/spliced/probes.bin")
    data = bytearray(payload.read_bytes())
    data[-1] ^= 1
    payload.write_bytes(data)
    assert splice("compare", "probed/original", "probed/spliced", "--json").json["verdict"] == "inconclusive"


def test_an_oracle_for_amd_reads_a_frames_dumps(splice):
    ran = splice("compare", "frame-dumps/original", "frame-dumps/spliced", "--oracle", "probed-for-amd", "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "identical"), ran.text
    assert [(stage["name"], stage["compared"]) for stage in ran.json["stages"]] == [("p1", 256)]


def test_an_extracted_folder_is_searched_and_renewed(splice):
    Path("by-name.toml").write_text(Path("hand.toml").read_text().replace('file = "tiny.ptx"\n', ""))
    assert Path(splice("check", "by-name.toml", "--json").json["kernel"]["file"]).name == "0001-tiny.ptx"
    ran = splice("extract", "tiny.fatbin", "-o", "extracted", "--json")
    assert (ran.code, ran.json["warnings"]) == (0, [])
    assert sorted(path.name for path in Path("extracted").iterdir()) == ["0001-tiny.ptx", "index.json"]
