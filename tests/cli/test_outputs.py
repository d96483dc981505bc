"""No command destroys bytes that `splice` did not write."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from splicer.support.outputs import RECORD_FILE
from tests.helpers import HEADER, ROOT

KERNEL = (
    HEADER
    + """.visible .entry k(.param .u64 p) .maxntid 32
{
.reg .b32 %r<3>; .reg .b64 %rd;
ld.param.u64 %rd, [p]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd, %r0, 4, %rd;
ld.global.u32 %r1, [%rd];
add.u32 %r2, %r1, 1;
st.global.u32 [%rd], %r2;
ret;
}
"""
)
LAUNCH = "entry = 'k'\ngrid = [1, 1, 1]\nblock = [32, 1, 1]\nbuffers.data.size = 128\n[[params]]\n0.buffer = 'data'"
RECIPE = """format = 1
launch = 'launch.toml'
kernel = { file = 'k.ptx', entry = 'k' }
stage = [{ name = 'sum', line = 9, registers = ['%r2'] }]
[[cut]]
name = 'c'
lines = [9, 9]
"""
BODY = 'extern "C" __device__ void c(const uint32_t *in, uint32_t *out) { out[0] = in[0] + 1; }\n'
MINE = "// mine\n"
NEW = "new k.ptx --lines 9:9 --launch launch.toml -o out/file"


@pytest.fixture
def run(splice, tmp_path):
    files = {"k.ptx": KERNEL, "launch.toml": LAUNCH, "body.hip": BODY}
    files |= {"auto.toml": RECIPE + "body = 'auto'\n", "own.toml": RECIPE + "source = 'body.hip'\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "out").mkdir()
    return lambda line: splice(*line.split(), "--json")


def backups(ran):
    assert ran.code == 0, ran.text
    kept = [warning["message"] for warning in ran.json["warnings"] if warning["code"] == "kept-backup"]
    return [Path(message.rpartition(" ")[2]) for message in kept]


def tree(folder=Path()):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (NEW, "file"),
        ("rebase auto.toml k.ptx -o out/file", "file"),
        ("lift auto.toml -o out", "c.h"),
        ("lift auto.toml -o out --force", "c.hip"),
        ("build auto.toml -o out", "c.hip"),
        ("build auto.toml -o out", "report.json"),
        ("verify auto.toml -o out", "verdict.json"),
        ("verify auto.toml --html out/file", "file"),
        ("run k.ptx --launch launch.toml -o out", "data.bin"),
        pytest.param("oracle auto.toml -o out", "spliced/probes.bin", marks=pytest.mark.slow),
        pytest.param("oracle auto.toml -o out", "stages.npz", marks=pytest.mark.slow),
        pytest.param("oracle auto.toml --npz out/file", "file", marks=pytest.mark.slow),
        pytest.param("oracle auto.toml --html out/file", "file", marks=pytest.mark.slow),
        pytest.param("build auto.toml own.toml --html out/file", "file", marks=pytest.mark.slow),
    ],
)
def test_a_file_in_the_way_is_kept_and_ours_is_replaced(run, line, name):
    path = Path("out", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(MINE)
    assert backups(run(line)) == [Path(f"{path}.bak")]
    assert backups(run(line)) == []
    edited = path.read_bytes() + b" "
    path.write_bytes(edited)
    assert backups(run(line)) == [Path(f"{path}.bak1")]
    assert (Path(f"{path}.bak").read_text(), Path(f"{path}.bak1").read_bytes()) == (MINE, edited)
    assert not any(b"kept-backup" in data for data in tree(Path("out")).values())


def test_what_is_ours_is_known_in_a_moved_folder_and_from_a_report_alone(run):
    run("verify auto.toml -o built")
    shutil.move("built", "moved")
    assert backups(run("verify auto.toml -o moved --target gfx1100")) == []
    Path("moved", RECORD_FILE).unlink()  # as in a build of release 0.1.0
    Path("moved/c.s").write_text(MINE)
    assert backups(run("verify auto.toml -o moved")) == [Path("moved/c.s.bak")]


def test_a_code_object_that_a_build_would_remove_is_kept(run):
    Path("out/k.hsaco").write_text(MINE)
    assert backups(run("build auto.toml -o out")) == [Path("out/k.hsaco.bak")]
    assert not Path("out/k.hsaco").exists()


def test_lift_replaces_its_own_files_and_asks_before_it_moves_an_edit(run):
    run("lift auto.toml -o out")
    Path("k.ptx").write_text(KERNEL.replace("%r1, 1", "%r1, 2"))
    assert backups(run("lift auto.toml -o out")) == []
    Path("out/c.hip").write_text(MINE)
    assert run("lift auto.toml -o out").json["error"]["code"] == "exists"


@pytest.mark.parametrize("line", ["build own.toml -o out", "lift own.toml -o out", "rebase own.toml k.ptx -o out/c.h"])
def test_an_included_header_is_an_input(run, line):
    Path("out/c.h").write_text(MINE)
    Path("body.hip").write_text('#define NAME "out/c.h"\n#include NAME\n' + BODY)
    before = tree()
    assert run(line).json["error"]["code"] == "overwrites-input"
    assert tree() == before


def test_an_embedded_file_is_an_input(run):
    Path("out/c.s").write_text("1")
    Path("body.hip").write_text('constexpr char DATA[] = {\n#embed "out/c.s"\n};\n' + BODY)
    assert run("build own.toml -o out").json["error"]["code"] == "overwrites-input"


def test_a_header_that_is_not_included_is_only_in_the_way(run):
    Path("c.h").write_text(MINE)
    assert backups(run("build own.toml -o .")) == [Path("c.h.bak")]
    Path("body.hip").write_text('#include "c.h"\n' + BODY)  # which is now ours
    assert backups(run("build own.toml -o .")) == []


def test_one_job_does_not_replace_anothers_input(run):
    Path("out/auto/gfx1201").mkdir(parents=True)
    shutil.copy("body.hip", "out/auto/gfx1201/c.hip")
    Path("own.toml").write_text(RECIPE + "source = 'out/auto/gfx1201/c.hip'\n")
    assert run("build auto.toml own.toml -o out").json["error"]["code"] == "overwrites-input"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_nothing_is_written_through_a_link(run, link):
    link(Path("launch.toml").absolute(), "out/file")
    assert run(NEW).json["error"]["code"] == "overwrites-input"
    Path("out/file").unlink()
    link(Path("body.hip").absolute(), "out/file")
    Path("out/file.bak").symlink_to("nowhere")
    assert backups(run(NEW)) == [Path("out/file.bak1")]
    assert Path("out/file.bak1").samefile("body.hip") and Path("body.hip").read_text() == BODY


def test_a_folder_in_the_way_stops_all_before_anything_changes(run):
    run("build auto.toml -o out")
    Path("out/c.hip").write_text(MINE)
    Path("out/c.s").unlink()
    Path("out/c.s").mkdir()
    before = tree()
    assert "it is a folder" in run("build auto.toml -o out").json["error"]["message"]
    assert tree() == before


def test_a_later_failure_still_says_where_a_file_went(run):
    Path("out/c.hip").write_text(MINE)
    problems = run("build auto.toml -o out --html k.ptx").json["problems"]
    assert [problem["code"] for problem in problems] == ["overwrites-input", "kept-backup"]


@pytest.mark.parametrize("record", [MINE, "[]", json.dumps({"mine": 1})])
def test_a_file_with_the_records_name_is_kept_too(run, record):
    Path("out", RECORD_FILE).write_text(record)
    assert [path.read_text() for path in backups(run(NEW))] == [record]


def test_no_command_writes_by_itself():
    writes = re.compile(r"\bwrite_files?\b|\.(write_text|write_bytes|unlink|rename|tofile)\(|shutil\.(rm|move|copy)")
    paths = [
        path for name in ("api", "cli", "extract", "install", "report") for path in ROOT.glob(f"splicer/{name}/*.py")
    ]
    found = [line.strip() for path in paths for line in path.read_text("utf-8").splitlines() if writes.search(line)]
    assert found == ["(staged / module.file).write_bytes(found.data)"]  # into a temporary folder


@pytest.mark.parametrize(
    ("static", "dynamic", "named"), [(65532, 4, None), (65532, 8, "launch.toml"), (65540, 0, "k.ptx")]
)
def test_shared_memory_past_an_amd_workgroups_is_named(run, static, dynamic, named):
    Path("k.ptx").write_text(
        KERNEL.replace("ret;", f".shared .align 4 .b8 tile[{static}]; st.shared.u32 [tile], 0; ret;")
    )
    Path("launch.toml").write_text(f"shared = {dynamic}\n{LAUNCH}")
    for command in ("check", "verify"):
        warnings = run(f"{command} auto.toml").json["warnings"]
        files = [Path(warning["file"]).name for warning in warnings if warning["code"] == "too-much-shared"]
        assert files == ([named] if named else [])


@pytest.mark.parametrize(("size", "problems"), [(65536, []), (65540, ["too-much-shared"])])
def test_a_body_with_more_shared_memory_than_llvm_compiles_is_unsafe(run, size, problems):
    declared = KERNEL.replace(".reg .b64 %rd;", f".reg .b64 %rd; .shared .align 4 .b8 tile[{size}];")
    Path("k.ptx").write_text(declared.replace("add.u32 %r2, %r1, 1;", "atom.shared.add.u32 %r2, [tile], %r1;"))
    ran = run("check auto.toml")
    assert [problem["code"] for problem in ran.json["problems"]] == problems
    assert (ran.code == 0) == (not problems)


@pytest.mark.parametrize("name", ["extra.bc", "report.json"])
def test_a_page_does_not_replace_a_part_of_its_build(run, name):
    ran = run(f"build auto.toml -o out --html out/{name}")
    assert (ran.code, ran.json["error"]["code"]) == (2, "unwritable")
    assert b"<!doctype" not in Path("out", name).read_bytes()
