"""Many builds at once, and the cache of whole builds."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from splicer.api import batch, jobs
from splicer.ptx import module
from splicer.support import cache
from tests.helpers import HEADER, splice_process

ENTRY = """.visible .entry {name}(.param .u64 p) .maxntid 32 {{
.reg .b32 %r<3>; .reg .b64 %rd; ld.param.u64 %rd, [p]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd, %r0, 4, %rd;
ld.global.u32 %r1, [%rd]; add.u32 %r2, %r1, 7;
st.global.u32 [%rd], %r2; ret; }}
"""
BODY = """#include "step.h"
extern "C" __device__ void body(const uint32_t *in, uint32_t *out) {
    out[0] = **(const uint32_t *const *)in + STEP;
}"""
LAUNCH = """entry = 'layer_a'
grid = [1, 1, 1]
block = [32, 1, 1]
buffers.data.file = 'data.bin'
[[params]]
0.buffer = 'data'
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def recipe(name, entry="layer_a", cut="source = '../body.hip'\ninclude = ['../héaders']", lines="[6, 6]"):
    text = f"format = 1\nlaunch = '../launch.toml'\nkernel.entry = '{entry}'\n"
    Path(f"recipes/{name}.toml").write_text(text + f"[[cut]]\nname = 'body'\nlines = {lines}\n{cut}\n", "utf-8")


@pytest.fixture(autouse=True)
def project(splice):
    for name in ("layer_a", "layer_b"):
        write(f"extracted/{name}.ptx", HEADER + ENTRY.format(name=name))
    write("body.hip", BODY)
    write("héaders/step.h", "#define STEP 7\n")
    write("launch.toml", LAUNCH)
    write("data.bin", "0123" * 32)
    Path("recipes").mkdir()
    recipe("good")


def is_whole(folder):
    files = json.loads((folder / "report.json").read_text())["files"]
    return all(hashlib.sha256((folder / name).read_bytes()).hexdigest() == files[name] for name in files)


def test_a_batch_goes_on_past_failures(splice):
    recipe("unsafe", cut="body = 'ptx'\nlive_in = []")
    recipe("absent", entry="nowhere")
    ran = splice("build", "--all", "--target", "gfx1100", "--target", "gfx1201", "--json")
    assert [(row["name"], row.get("target"), row["status"]) for row in ran.json["results"]] == [
        ("absent", None, "error"),
        ("good", "gfx1100", "built"),
        ("good", "gfx1201", "built"),
        ("unsafe", "gfx1100", "refused"),
        ("unsafe", "gfx1201", "refused"),
    ]
    assert (ran.code, ran.json["ok"]) == (1, False)
    assert json.loads(Path("build/good/gfx1100/report.json").read_text())["cuts"] == ran.json["results"][1]["cuts"]
    assert not Path("build/unsafe").exists()

    ran = splice("build", "good", "god", "--target", "gfx1100,gfx1201", "-o", "elsewhere")
    assert (ran.code, ran.out.count("cached"), ran.out.splitlines()[-1]) == (2, 2, "2 built, 1 error")
    assert "did you mean `good`" in ran.err
    assert "[3/3]" in ran.err
    assert is_whole(Path("elsewhere/good/gfx1201"))


@pytest.mark.slow
def test_a_pattern_covers_every_variant(splice):
    recipe("good", entry="layer_*", cut="body = 'ptx'")
    ran = splice("verify", "good", "--json")
    assert [(row["kernel"]["entry"], row["verdict"]) for row in ran.json["results"]] == [
        ("layer_a", "identical"),
        ("layer_b", "identical"),
    ]
    assert Path("build/good/layer_b/gfx1201/verdict.json").exists()
    assert splice("build", "good", "--entry", "*_b", "--json").json["kernel"]["entry"] == "layer_b"
    assert splice("build", "good", "--entry", "layer_c", "--json").json["error"]["code"] == "unknown-entry"


@pytest.mark.slow
def test_recipes_of_one_name_get_their_own_folders(splice):
    write("others/good.toml", Path("recipes/good.toml").read_text("utf-8").split("source")[0] + "body = 'ptx'")
    ran = splice("build", "good", "recipes/good.toml", "others/good.toml", "--json")
    assert [Path(row["folder"]).parts[1] for row in ran.json["results"]] == ["good", "good-2"]


def test_all_skips_bundled_recipes_whose_kernel_is_not_extracted():
    Path("recipes/good.toml").unlink()
    rows = batch.plan_batch(batch.Request(all_recipes=True)).rows
    assert {row.name for row in rows if row.job} >= {"mlp", "dec4"}
    assert {row.name for row in rows if row.is_skipped} >= {"dec1", "enc5"}


def test_an_unchanged_build_parses_no_entry_and_restores_its_files(splice, monkeypatch):
    first = splice("build", "good", "--json").json
    Path("build/good/extra.bc").write_text("damaged")
    monkeypatch.setattr(module, "parse_body", None)
    monkeypatch.setattr(batch, "perform", None)
    again = splice("build", "good", "--json").json
    assert [warning["code"] for warning in again["warnings"]] == ["kept-backup"]
    assert {**again, "warnings": []} == first
    assert is_whole(Path("build/good"))


def append(path, text):
    return lambda: Path(path).write_bytes(Path(path).read_bytes() + text.encode())


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("build", append("recipes/good.toml", "defines.X = 1")),
        ("build", append("extracted/layer_a.ptx", "// changed")),
        ("build", append("launch.toml", "# changed")),
        ("build", append("body.hip", "// changed")),
        ("build", append("héaders/step.h", "// changed")),
        ("build", lambda: write("step.h", "#define STEP 8 // hides the other")),
        ("verify", lambda: write("data.bin", "3210" * 32)),
    ],
)
def test_every_input_is_in_the_key(splice, command, change):
    def is_cached():
        (row,) = splice(command, "good", "good", "--json").json["results"]
        assert row["exit"] == 0
        return row["cached"]

    assert [is_cached(), is_cached()] == [False, True]
    change()
    assert not is_cached()


def test_options_tools_and_our_own_code_are_in_the_key(splice, monkeypatch):
    def is_cached(*options):
        return "from the cache" in splice("build", "good", *options).out

    assert [is_cached(), is_cached(), is_cached("--accuracy"), is_cached("--fp8", "widened")] == [0, 1, 0, 0]
    monkeypatch.setattr(cache, "own_code", lambda: "edited")
    assert not is_cached()
    monkeypatch.setattr(jobs, "tool_versions", lambda: "upgraded")
    assert not is_cached()


def test_a_file_saved_during_a_build_leaves_no_wrong_entry(splice, monkeypatch):
    from splicer.toolchain import clang

    run_zig, body = clang.run_zig, BODY + f'__device__ const char *unique = "{os.urandom(8).hex()}";'

    def save_then_compile(tool, arguments, *rest):
        if "-emit-llvm" in arguments:
            write("héaders/step.h", "#define STEP 8\n")
        return run_zig(tool, arguments, *rest)

    write("body.hip", body)
    with monkeypatch.context() as patch:
        patch.setattr(clang, "run_zig", save_then_compile)
        assert splice("verify", "good", "--json").json["verdict"] == "different"
    write("héaders/step.h", "#define STEP 7\n")
    assert splice("verify", "good", "--json").json["verdict"] == "identical"


def test_a_damaged_cache_costs_only_time(splice, monkeypatch, tmp_path):
    monkeypatch.setenv("SPLICE_CACHE_DIR", str(tmp_path / "cache"))
    first = splice("build", "good", "--json").json
    for path in (tmp_path / "cache").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert splice("build", "good", "--json").json == first


@pytest.mark.slow
def test_runs_at_once_leave_one_whole_build(splice):
    requests = [batch.Request(["good"], [target]) for target in ("gfx1100", "gfx1201")]
    for request in requests:
        batch.run_batch(request)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(15):
            assert not any(ran.exit_code for ran in pool.map(batch.run_batch, requests * 2))
            assert is_whole(Path("build/good"))


KILLED_AT_SECOND_RENAME = """import os, pathlib, sys
from splicer.cli import dispatch
replace, count = pathlib.Path.replace, iter([1])
pathlib.Path.replace = lambda a, b: replace(a, b) if "good" not in b.parts or next(count, 0) else os._exit(9)
dispatch(sys.argv[1:])"""


@pytest.mark.slow
def test_a_killed_build_does_not_pass_for_a_finished_one(splice):
    assert splice("build", "good").code == 0
    assert subprocess.call([sys.executable, "-c", KILLED_AT_SECOND_RENAME, "build", "good", "--target=gfx1100"]) == 9
    assert splice("install", "build/good", "--to", "native", "--json").json["error"]["code"] == "no-build"
    for path in Path("build/good").glob(".*.part"):
        os.utime(path, (0, 0))
    assert splice("build", "good", "--target=gfx1100").code == 0
    assert is_whole(Path("build/good"))
    assert [path.name for path in Path("build/good").glob(".*")] == [".splice-written"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.slow
def test_watch_verifies_again_on_each_save():
    write("héaders/step.h", "#error unfinished\n")
    command = [sys.executable, "-m", "splicer", "verify", "good", "--watch", "--json"]
    restore = lambda: (signal.signal(signal.SIGINT, signal.default_int_handler), signal.alarm(240))  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=restore) as process:

        def outcome():
            result = json.loads("".join(iter(lambda: process.stdout.readline() or "}\n", "}\n")) + "}")
            return result.get("verdict") or result["error"]["code"]

        try:
            assert outcome() == "tool-failed"
            for step, expected in (("8", "different"), ("7", "identical")):
                write("héaders/step.h", f"#define STEP {step}\n")
                assert outcome() == expected
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@pytest.mark.slow
def test_a_cached_build_imports_no_compiler():
    assert splice_process("build", "good").code == 0
    ran = splice_process("build", "good", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert "from the cache" in ran.out
    assert not [name for name in ("numpy", "llvmlite.binding", "splicer.plan") if f" {name}\n" in ran.err]
