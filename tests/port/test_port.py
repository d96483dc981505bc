"""From a library and its launches to installed kernels."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import dev
from splicer.api.port import pipeline
from splicer.install.manifest import fnv1a
from tests.lift.kernels import TILE, mma
from tests.port.network import (
    UNLIFTABLE,
    by_entry,
    codes,
    module,
    served,
    write_launch,
    write_library,
    write_own_recipe,
)

pytestmark = pytest.mark.slow

PORT = ("port", "net.dll", "--capture", "cap", "--to", "kernels", "--json")
STORES_TWO = """
extern "C" __device__ void body(const uint32_t *in, uint32_t *out) {
    uint32_t *words = *(uint32_t **)(in[SPLICE_IN_out] | (uint64_t)in[SPLICE_IN_out + 1] << 32);
    words += 4 * (64 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x());
    for (int i = 0; i < 4; i++) words[i] = i == 1 ? 2 : 0;
}
"""


def only(ran):
    (kernel,) = ran.json["kernels"]
    return kernel


def test_no_kernels_trouble_stops_the_rest(splice, monkeypatch):
    write_library(*map(module, ("k", "absent", "wrong", "partial", "unfit")), module("odd", TILE + UNLIFTABLE))
    for name in ("k", "wrong", "partial", "unfit", "odd"):
        write_launch(name)
    Path("cap/unfit.toml").write_text(Path("cap/unfit.toml").read_text().replace("size = 1024\n", "size = 16\n"))
    write_own_recipe("wrong", "whole = true\nsource = 'idle.hip'")
    Path("recipes/idle.hip").write_text('extern "C" __device__ void body(const uint32_t *in, uint32_t *out) {}\n')
    write_own_recipe("partial", "phases = [1, 1]")

    ran = splice(*PORT)
    kernels = by_entry(ran)
    assert ran.code == 1
    assert {name: (each["verdict"], each["problem"] and each["problem"]["code"]) for name, each in kernels.items()} == {
        "k": ("identical", None),
        "absent": (None, "not-captured"),
        "wrong": ("different", "different-memory"),
        "partial": ("identical", "no-code-object"),
        "unfit": ("inconclusive", "original-faults"),
        "odd": (None, "unknown-instruction"),
    }
    assert served() == [name for name, each in kernels.items() if each["installed"]] == ["k"]
    assert fnv1a(module("k").encode()) in Path("kernels/gfx1201-fp8/d4r-kernels.txt").read_text()
    assert (kernels["k"]["level"], kernels["k"]["coverage"]) == ("machine", "128 of 300 blocks, spread with the edges")
    assert "[6/6]" in ran.err
    page = Path(ran.json["page"]).read_text(encoding="utf-8")
    assert all(f'id="{name}"' in page for name in kernels)

    monkeypatch.delattr("splicer.api.pool.call_in_child")
    again = splice(*PORT[:-1])
    assert again.code == 1
    assert "1 installed in kernels" in again.out


def test_weights_are_prepared_where_they_pay_and_the_kept_recipe_says_so(splice, monkeypatch):
    monkeypatch.setenv("D4R_GPU_ARCH", "gfx1100")  # which widens each weight
    monkeypatch.setenv("D4R_ZLUDA_EMIT", sys.executable)  # it would fail as a ZLUDA
    write_library(module("k"))
    write_launch("k")
    assert only(splice(*PORT))["cost"]["prep_cycles"] > 0
    write_launch("k", blocks=1)
    small = only(splice(*PORT))
    assert (small["prepared"], small["cost"]["prep_cycles"], small["installed"]) == (False, 0, True)

    monkeypatch.delenv("D4R_ZLUDA_EMIT")
    assert splice("build", small["recipe"], "-o", "again").code == 0
    assert Path("again/k.hsaco").read_bytes() == Path(small["file"]).read_bytes()

    recipe = Path(small["recipe"])
    edited = recipe.read_text().replace("prepare = false", "prepare = true")
    recipe.write_text(edited)
    forced = only(splice(*PORT))
    assert (forced["prepared"], forced["recipe_is_yours"], recipe.read_text()) == (True, True, edited)
    assert forced["grid_cycles"] >= small["grid_cycles"]
    assert ("the launch", "prep_cycles", 0) in [(each["of"], each["key"], each["before"]) for each in forced["changes"]]
    recipe.write_text(edited.replace("prepare = true", "prepare = false\n"))
    assert "k: since the last build:\n" in splice(*PORT[:-1]).out


def test_a_run_that_verifies_nothing_keeps_what_one_that_did_wrote(splice):
    write_library(module("k"))
    splice("port", "net.dll")
    write_launch("k")
    ran = splice(*PORT)
    recipe = Path(only(ran)["recipe"])
    page = Path(ran.json["page"])
    before = recipe.read_text(), page.read_text(encoding="utf-8")
    assert ("block = [32, 1, 1]" in before[0], "128 of 300" in before[1]) == (True, True)
    assert f"kept {page}" in splice("port", "net.dll").out
    assert (recipe.read_text(), page.read_text(encoding="utf-8")) == before

    Path("cap/k.toml").unlink()
    write_launch("other")
    assert (only(splice(*PORT))["status"], recipe.read_text()) == ("uncaptured", before[0])
    write_library(module("k", TILE * 2))
    splice("port", "net.dll")
    assert "block" not in recipe.read_text()


def test_a_kernel_whose_matrix_work_never_ran_is_not_installed(splice):
    write_library(
        module("k", f".reg .pred %p;\nsetp.lt.u32 %p, %r30, 400;\nmov.b32 %r20, 1;\n@%p bra idle;\n{TILE}\nidle:")
    )
    write_launch("k")
    idle = only(splice(*PORT))
    assert (idle["verdict"], idle["problem"]["code"], idle["installed"]) == ("inconclusive", "never-ran", False)
    write_launch("k", file="working", blocks=600)
    assert only(splice(*PORT))["installed"]


def test_a_build_that_another_command_replaced_is_not_installed(splice, monkeypatch):
    def interfere_and_install(ported, to):
        (kernel,) = ported.kernels
        assert splice("build", kernel.recipe, "--fp8", "widened", "-o", kernel.job.folder).code == 0
        install_passed(ported, to)

    install_passed = pipeline.install_passed
    monkeypatch.setattr(pipeline, "install_passed", interfere_and_install)
    write_library(module("k"))
    write_launch("k")
    ran = splice(*PORT)
    assert (ran.code, only(ran)["problem"]["code"], Path("kernels").exists()) == (1, "changed-build", False)


def test_one_object_serves_two_block_shapes_and_without_to_nothing_is_installed(splice):
    write_library(module("k"))
    write_launch("k", blocks=200)
    write_launch("k", file="wide", threads=64)
    ran = splice("port", "net.dll", "--capture", "cap", "--json")
    kernel = only(ran)
    assert (ran.code, kernel["installed"], list(Path().glob("**/d4r-kernels.txt"))) == (0, False, [])
    assert [(each["block"][0], each["verdict"]) for each in kernel["launches"]] == [
        (64, "identical"),
        (32, "identical"),
    ]
    assert json.loads(Path(kernel["build"], "report.json").read_text())["block"] is None


def test_installed_code_that_differs_on_a_later_launch_is_withdrawn(splice):
    write_library(module("k", TILE + mma(20, 7) + mma(22, 5) + TILE))
    write_own_recipe("k", "whole = true\narithmetic = 'finite'")
    write_launch("k")
    assert (splice(*PORT).code, served()) == (0, ["k"])
    write_launch("k", file="overflowing", blocks=2, std=100)
    ran = splice(*PORT)
    assert [launch["verdict"] for launch in only(ran)["launches"]] == ["identical", "different"]
    assert (ran.code, served(), "withdrawn" in codes(only(ran))) == (1, [], True)
    assert only(ran)["reason"].startswith("on overflowing.toml, ")


def test_the_kept_recipe_finds_the_difference_again(splice):
    write_library(module("k", TILE + mma(20, 7) + mma(22, 5) + TILE))
    write_launch("k", file="first", blocks=2, std=100)
    write_launch("k", file="last")
    kernel = only(splice(*PORT, "--arithmetic", "finite"))
    assert kernel["verdict"] == splice("verify", kernel["recipe"], "--json").json["verdict"] == "different"


def test_a_shared_file_is_withdrawn_from_the_module_for_which_it_differs(splice):
    store = "mov.u32 %r21, %nctaid.x;\nmin.u32 %r21, %r21, {};"
    modules = [module("k", store.format(2)), module("k", store.format(3))]
    write_library(*modules)
    write_own_recipe("k", "whole = true\nsource = 'two.hip'")
    Path("recipes/two.hip").write_text(STORES_TWO)
    write_launch("k", blocks=2)
    assert (splice(*PORT).code, served()) == (0, ["k", "k"])
    write_launch("k", blocks=3)
    ran = splice(*PORT)
    assert (ran.code, served(), "withdrawn" in codes(ran.json["kernels"][1])) == (1, ["k"], True)
    assert fnv1a(modules[0].encode()) in Path("kernels/gfx1201-fp8/d4r-kernels.txt").read_text()


def test_other_code_that_was_installed_stays_and_is_told_of(splice):
    write_library(module("k"))
    write_launch("k")
    before = Path(only(splice(*PORT))["file"]).read_bytes()
    write_own_recipe("k", "lines = [1, 2]")
    ran = splice(*PORT)
    assert (ran.code, only(ran)["installed"], codes(only(ran))) == (1, False, ["still-served"])
    assert Path("kernels/gfx1201-fp8/k.hsaco").read_bytes() == before


def test_relaxed_arithmetic_is_held_to_a_tolerance(splice):
    write_library(module("k", TILE * 3))
    write_launch("k")
    loose = only(splice(*PORT, "--arithmetic", "relaxed"))
    assert (loose["verdict"], loose["tolerance"]["psnr"], loose["installed"]) == ("within-tolerance", 40, True)
    assert "psnr = 40" in Path(loose["recipe"]).read_text()
    assert codes(splice("lift", loose["recipe"], "-o", "mine", "--json").json) == ["relaxed-source"]
    assert codes(splice("lift", loose["recipe"], "-o", "mine", "--arithmetic", "finite", "--json").json) == []
    assert only(splice(*PORT, "--arithmetic", "relaxed", "--psnr", 150))["verdict"] == "different"


def test_modules_with_one_entry_share_its_file_only_if_their_code_is_equal(splice):
    write_library(module("k", mma(20, 7) + mma(22, 5), target="sm_120"), module("k", target="sm_90"), module("k"))
    write_launch("k")
    ran = splice(*PORT)
    assert [kernel["installed"] for kernel in ran.json["kernels"]] == [False, True, True]
    assert (ran.code, served(), ran.json["kernels"][0]["problem"]["code"]) == (0, ["k", "k"], "duplicate-kernel")


def test_a_killed_port_resumes(splice):
    write_library(module("k", TILE * 3), module("wrong"))
    write_launch("k")
    write_launch("wrong")
    command = [sys.executable, "-m", "splicer", *PORT, "-j", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "[1/2] k: identical\n"  # the longer goes first
        process.kill()
    assert not Path("kernels").exists()
    ran = splice(*PORT)
    assert (ran.code, by_entry(ran)["k"]["cached"], served()) == (0, True, ["k", "wrong"])


def test_the_demo(tmp_path, capfd):
    dev.show_port(sys.executable, tmp_path)
    assert "3 identical; 3 installed in kernels" in capfd.readouterr().out
