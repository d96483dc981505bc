"""Several binaries at once, and the folder of fatbins that d4r saves."""

from pathlib import Path

import pytest

from tests.extract.containers import dll, entry, fatbin, module

FIRST, SECOND, THIRD = (fatbin(entry(module(name), "lz4")) for name in ("first", "second", "third"))


def origins(ran):
    return [(item["file"], item["member"]) for item in ran.json["modules"]]


@pytest.fixture
def saved(splice):
    Path("modules").mkdir()
    for name, data in {"71-0001": FIRST, "71-0002": SECOND[:-9], "71-0003": THIRD, "85-0001": FIRST}.items():
        Path(f"modules/dlss-module-{name}.fatbin").write_bytes(data)
    Path("modules/notes.txt").write_text("preset E")


def test_a_folder_gives_each_module_once_and_names_what_it_left_out(splice, saved):
    ran = splice("extract", "modules", "--json")
    assert origins(ran) == [
        ("0001-first.ptx", "dlss-module-71-0001.fatbin"),
        ("0002-third.ptx", "dlss-module-71-0003.fatbin"),
    ]
    assert Path("extracted/0002-third.ptx").read_bytes() == module("third")
    skipped = " ".join(warning["message"] for warning in ran.json["warnings"])
    assert ("71-0002" in skipped, "notes.txt" in skipped) == (True, True)
    assert len(splice("extract", "modules", "--member", "0003", "--json").json["modules"]) == 1


def test_files_that_are_named_must_all_be_whole(splice, saved):
    Path("a.dll").write_bytes(dll(SECOND))
    ran = splice("extract", "a.dll", "modules/dlss-module-71-0003.fatbin", "--json")
    assert [file for file, _ in origins(ran)] == ["0001-second.ptx", "0002-third.ptx"]
    for bad in ("modules/dlss-module-71-0002.fatbin", "absent.dll"):
        assert splice("extract", "a.dll", bad).code == 2
    assert Path("extracted/0002-third.ptx").exists()


def test_a_folder_with_no_ptx_is_refused(splice):
    Path("empty").mkdir()
    assert splice("extract", "empty", "--json").json["error"]["code"] == "no-ptx"
    assert not Path("extracted").exists()
