"""The plumbing of `--zluda`, with a stand-in for d4r_emit. It compiles nothing, so this says nothing about ZLUDA."""

import json
import sys

import pytest

from tests.helpers import write_recipe
from tests.toolchain.stand_in import GOOD_IR, stand_in
from tests.toolchain.test_bodies import FORM, KERNEL

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script with a #! line")


@pytest.fixture
def build(splice, tmp_path):
    (tmp_path / "body.hip").write_text(FORM + "{ out[0] = in[0] + in[1]; }")
    recipe = write_recipe(tmp_path, KERNEL, "lines = [8, 8]\nsource = 'body.hip'")
    return lambda *options: splice("build", recipe, "-o", "out", "--json", *options)


@pytest.mark.parametrize(
    ("options", "target", "native", "ignore"),
    [([], "gfx1201", "1", "1"), (["--target", "gfx1100", "--accuracy"], "gfx1100", "0", "0")],
)
def test_it_gets_the_files_and_the_settings(build, tmp_path, monkeypatch, options, target, native, ignore):
    monkeypatch.setenv("D4R_ZLUDA_PASSES", "left over")
    monkeypatch.setenv("D4R_ZLUDA_WMMA_K8", "0")
    monkeypatch.setenv("D4R_ZLUDA_FAST_MATH", "1")
    assert build("--zluda", stand_in(tmp_path), *options).json["hsaco"] == "k.hsaco"
    saw = json.loads((tmp_path / "out" / "k.hsaco").read_bytes()[4:])
    assert saw.pop("ptx") == (tmp_path / "out" / "spliced.ptx").read_text()
    assert saw.pop("bitcode") == (tmp_path / "out" / "extra.bc").read_bytes().hex()
    assert saw == {
        "target": target,
        "WMMA": "1",
        "WMMA_FP8": "1",
        "WMMA_FP8_NATIVE": native,
        "WMMA_F32ACC": "0",
        "IGNORE_DENORMAL": ignore,
        "FAST_MATH": "0",
        "IMPLICIT_MAX_BLOCK": "64",
        "WAVE64": "0",
    }


def test_the_environment_names_it_and_a_build_without_it_drops_the_old_code_object(build, tmp_path, monkeypatch):
    monkeypatch.setenv("D4R_ZLUDA_EMIT", str(stand_in(tmp_path)))
    assert build().json["hsaco"] == "k.hsaco"
    monkeypatch.delenv("D4R_ZLUDA_EMIT")
    assert build().json["hsaco"] is None
    assert not (tmp_path / "out" / "k.hsaco").exists()


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [
        ({"ir": GOOD_IR.replace("ret void", "unreachable")}, 1, "kernel-folded"),
        ({"ir": GOOD_IR.replace("ret void", "call void @splice_body()\n  ret void")}, 1, "call-survived"),
        ({"ir": GOOD_IR.replace("@k", "@k2")}, 1, "kernel-dropped"),
        ({"then": "(out / 'module.hsaco').unlink()"}, 2, "tool-failed"),
        ({"then": "sys.exit('unknown instruction')"}, 2, "tool-failed"),
        ({"then": "os.abort()"}, 2, "tool-failed"),
    ],
)
def test_a_bad_result_fails_the_build(build, tmp_path, fault, status, code):
    assert build("--zluda", stand_in(tmp_path)).code == 0
    good = (tmp_path / "out" / "k.hsaco").read_bytes()
    ran = build("--zluda", stand_in(tmp_path, **fault), "--accuracy")
    assert (ran.code, ran.json["error"]["code"]) == (status, code)
    assert (tmp_path / "out" / "k.hsaco").read_bytes() == good


def test_a_missing_executable_is_named(build):
    assert build("--zluda", "nowhere").json["error"]["code"] == "no-zluda"


def test_the_final_cost_is_the_entrys_alone(build, tmp_path):
    def listed(name, instructions, registers):
        code = f"{name}:\n" + "\tv_nop\n" * instructions + f"\t.amdhsa_kernel {name}\n.Lfunc_end{registers}:\n"
        return code, f"  - .args: []\n    .name:           {name}\n    .vgpr_count:     {registers}\n"

    codes, records = zip(listed("before", 9, 90), listed("k", 3, 30), listed("after", 7, 70), strict=True)
    listing = "".join([*codes, "\t.amdgpu_metadata\namdhsa.kernels:\n", *records])
    compiler = stand_in(tmp_path, then=f"(out / 'asm.s').write_text({listing!r})")
    final = build("--zluda", compiler).json["final"]
    assert (final["instructions"], final["vgprs"]) == (3, 30)
    assert build().json["final"] is None
