"""Flags, files and names as people type and save them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from splicer.recipe import read_recipe
from splicer.support.errors import SpliceError
from splicer.support.files import relative, resolve
from splicer.support.gpus import Gpu, split_targets
from tests.api.halving import KERNEL, body, recipe
from tests.helpers import SAMPLES, needs_symlinks, write_recipe


def test_targets():
    typed = ["GFX1201", "gfx1100, gfx1201;", " gfx1100:xnack-", "amdgcn-amd-amdhsa--gfx1154:sramecc-:xnack-"]
    assert split_targets(typed) == ["gfx1201", "gfx1100", "gfx1154"]
    assert Gpu.named("Gfx1200 ", "WIDENED") == Gpu("gfx1200", native_fp8=False)
    for wrong, reason in [("gfx1100:xnack+", "no such feature"), ("gfx1100,gfx1201", "only one"), ("", "unknown")]:
        with pytest.raises(SpliceError, match=reason):
            Gpu.named(wrong)


def test_words_in_any_case(splice, tmp_path):
    recipe(tmp_path, "body = 'Auto '\nlive_in = [' %f1, %rd0']")
    flags = ["--target", "GFX1201", "--fp8", "NATIVE", "--numerics", "AMD", "--device", "CPU"]
    found = splice("verify", "recipe.toml", *flags, "--json").json
    assert [found[key] for key in ("verdict", "target", "fp8", "numerics")] == ["identical", "gfx1201", "native", "amd"]
    assert splice("new", "kernel.ptx", "--lines", "10-11", "--body", "PTX", "-o", "new.toml").code == 0
    assert read_recipe(tmp_path / "new.toml").cuts[0].lines == (10, 11)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("body\u00a0= 'auto'", "no-break space (U+00A0)"),
        ("body = \u201cauto\u201d", "left double quotation mark"),
        ("body = 'auto\u2019", "right single quotation mark"),
        ("\u200bbody = 'auto'", "zero width space"),
        ("body = 'auto'\rwhole = false", "CR alone"),
        ("```", "Markdown fence"),
        ("source = ''", "`source` is empty"),
    ],
)
def test_a_slip_in_toml_is_named(line, named, splice, tmp_path):
    path = recipe(tmp_path, "")
    path.write_text(path.read_text() + line + "\n", encoding="utf-8")
    assert named in splice("check", path).err


@pytest.mark.parametrize(
    ("written", "meant"), [(r"k\u00f6rper.hip", "k\u00f6rper.hip"), (r"users\new.hip", "users/new.hip")]
)
def test_a_backslash_in_a_path(written, meant, tmp_path):
    assert read_recipe(recipe(tmp_path, f'source = "{written}"')).cuts[0].source == tmp_path / meant


@needs_symlinks
def test_the_parent_of_a_linked_folder(tmp_path):
    (tmp_path / "real" / "recipes").mkdir(parents=True)
    link, beside_target, beside_link = tmp_path / "link", tmp_path / "real" / "k.ptx", tmp_path / "k.ptx"
    link.symlink_to("real/recipes")
    beside_link.touch()
    assert resolve(link, "../k.ptx") == beside_link
    beside_target.touch()
    assert resolve(link, "../k.ptx").samefile(beside_target)
    assert resolve(link, relative(beside_link, link)).samefile(beside_link)


@pytest.mark.parametrize("encoding", ["utf-16", pytest.param("utf-16-be", marks=pytest.mark.slow)])
def test_a_body_and_its_header_in_utf16(encoding, splice, tmp_path):
    (tmp_path / "body.hip").write_text(body('#include "h.h"'), encoding=encoding)
    (tmp_path / "h.h").write_text('#include "plain.h"\n#define FACTOR HALF\n', encoding="utf-16")
    (tmp_path / "plain.h").write_text("#define HALF 0.5f\n")
    assert splice("verify", recipe(tmp_path), "--json").json["verdict"] == "identical"
    (tmp_path / "h.h").write_text("\n#error edited\n", encoding="utf-16")
    assert "h.h:2:2: error: edited" in splice("verify", "recipe.toml").err


def run_into(output, *arguments):
    command = [sys.executable, "-m", "splicer", *map(str, arguments)]
    return subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, check=False)


@pytest.mark.parametrize(("keys", "status"), [("body = 'ptx'", 0), ("live_in = []", 1)])
def test_a_closed_pipe_keeps_the_status(keys, status, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = run_into(writer, "check", recipe(tmp_path, keys), "--json")
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_message(tmp_path):
    with Path("/dev/full").open("w") as full:
        done = run_into(full, "check", recipe(tmp_path, "body = 'ptx'"), "--json")
    assert done.returncode == 2
    assert done.stderr.startswith("error[unwritable]: cannot write to standard output: No space left")
    assert len(done.stderr.splitlines()) == 2


def test_the_denoisers_folder_and_the_samples_launch(splice, tmp_path, monkeypatch):
    def warnings():
        return {warning["code"]: warning["message"] for warning in splice("check", "mlp", "--json").json["warnings"]}

    assert "sample-launch" not in warnings()
    for variable in ("D4R_DLSS_PTX_DIR", "D4R_DLSSD_PTX_DIR"):
        (tmp_path / variable).mkdir()
        shutil.copy(SAMPLES / "mlp.ptx", tmp_path / variable)
        monkeypatch.setenv(variable, variable)
        assert Path(splice("check", "mlp", "--json").json["kernel"]["file"]).parent.name == variable
    assert "mlp.launch.toml, the launch that was made for our sample" in warnings()["sample-launch"]


def test_a_live_in_that_nothing_has_written(splice, tmp_path):
    found = splice("check", recipe(tmp_path, "live_in = ['%f1..%f3']"), "--json")
    assert found.code == 1
    (problem,) = found.json["problems"]
    assert (problem["code"], problem["message"][-8:]) == ("unwritten-live-in", "%f2, %f3")
    looping = KERNEL.replace("ld.global", "again: ld.global").replace("ret;", "bra again;")
    unset_in_the_original = KERNEL.replace("%f1, 0f3F000000", "%f1, %f3")
    for kernel in (looping, unset_in_the_original):
        assert splice("check", write_recipe(tmp_path, kernel, "lines = [10, 10]\nlive_in = ['%f1', '%f3']")).code == 0


def named(folder, name):
    path = recipe(folder, "body = 'auto'")
    path.write_text(path.read_text().replace("'body'", f"'{name}'"))
    return path


@pytest.mark.parametrize("name", ["stdint", "splice_target", "INT8_MAX", "static_cast", "uintptr_t", "SPLICE_FN"])
def test_a_name_that_cannot_be_built_is_refused(name, splice, tmp_path):
    ran = splice("check", named(tmp_path, name))
    assert (ran.code, f"`{name}`" in ran.err) == (2, True)


@pytest.mark.parametrize(
    "name", ["e4m3", *(pytest.param(name, marks=pytest.mark.slow) for name in ("UnchangedLanes", "memcpy", "k", "L"))]
)
def test_a_name_that_others_use_builds(name, splice, tmp_path):
    ran = splice("verify", named(tmp_path, name), "--json")
    assert ran.json.get("verdict") == "identical", ran.text


@pytest.mark.parametrize(
    ("target", "machine"), [pytest.param("gfx1153", 0x58, marks=pytest.mark.slow), ("gfx1154", 0x57)]
)
def test_a_target_newer_than_our_tools(target, machine, splice, tmp_path):
    ran = splice("build", write_recipe(tmp_path, KERNEL, "whole = true"), "--target", target, "-o", "out")
    assert ran.code == 0, ran.text
    code_object = (tmp_path / "out" / "k.hsaco").read_bytes()
    assert code_object[48] == machine
    assert f"amdgcn-amd-amdhsa--{target}".encode() in code_object


def test_a_name_that_is_another_cuts_symbol(splice, tmp_path):
    path = recipe(tmp_path, "[[cut]]\nname = 'splice_body'\nlines = [11, 11]")
    assert "is the name by which the PTX calls `body`" in splice("check", path).err


@pytest.mark.parametrize("name", ["con", "NUL", "aux", "com1"])
def test_a_devices_name_is_refused_only_on_windows(name, tmp_path, monkeypatch):
    path = named(tmp_path, name)
    monkeypatch.setattr(sys, "platform", "linux")
    assert read_recipe(path).cuts[0].name == name
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SpliceError, match="device on Windows"):
        read_recipe(path)
