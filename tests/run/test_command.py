"""`splice run`, and the cache of compiled forms."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from splicer.run.cuda import _for_gpu
from tests.helpers import CASES, ROOT, SAMPLES, splice_process
from tests.run.kernels import module_of

CASE = CASES / "cuts" / "never-written"
ARGUMENTS = ("run", CASE / "kernel.ptx", "--launch", CASE / "launch.toml", "-o", "out")


def test_it_writes_every_buffer(splice):
    ran = splice(*ARGUMENTS, "--numerics", "hopper", "--json")
    assert ran.code == 0
    assert sorted(ran.json["files"]) == ["in", "out"]
    assert ran.json["thread_instructions"] > 0
    assert Path("out/out.bin").read_bytes() == (CASE / "expected" / "out.bin").read_bytes()


def test_the_target_chooses_how_mma_rounds(splice):
    def arena(*options):
        ran = splice(
            "run",
            SAMPLES / "mlp.ptx",
            "--launch",
            ROOT / "recipes" / "mlp.launch.toml",
            "-o",
            "out",
            "--json",
            *options,
        )
        return ran.json["target"], ran.json["fp8"], Path("out/arena.bin").read_bytes()

    default, gfx11 = arena(), arena("--target", "gfx1100")
    assert (default[:2], gfx11[:2]) == (("gfx1201", "native"), ("gfx1100", "widened"))
    assert default[2] != gfx11[2]
    assert arena("--target", "gfx1100", "--numerics", "hopper")[:2] == (None, None)


def edited(old, new):
    shutil.copytree(CASE, "case", copy_function=shutil.copyfile)
    Path("case/launch.toml").write_text((CASE / "launch.toml").read_text().replace(old, new))
    return "run", "case/kernel.ptx", "--launch", "case/launch.toml", "-o"


@pytest.mark.parametrize(
    ("old", "new", "code", "text"),
    [
        ("size = 1024", "size = 16", 1, "out of bounds"),
        ('entry = "k"', 'entry = "kk"', 2, "did you mean `k`"),
        ('0 = { buffer = "out"', '4 = { buffer = "out"', 2, "ends at byte 12"),
        ("[[params]]", "[[params]]\n[[params]]", 2, "takes 2"),
    ],
)
def test_a_failed_run_writes_nothing(splice, old, new, code, text):
    ran = splice(*edited(old, new), "out")
    assert (ran.code, text in ran.text, Path("out").exists()) == (code, True, False)


def test_it_does_not_overwrite_its_inputs(splice):
    assert splice(*edited("", ""), "case", "--json").json["error"]["code"] == "overwrites-input"


@pytest.mark.parametrize(
    "option",
    [("--numerics", "ampere"), ("--device", "tpu"), ("--blocks", "99"), ("--target", "gfx90a"), ("--fp8", "half")],
)
def test_bad_options(splice, option):
    assert splice(*ARGUMENTS, *option).code == 2


@pytest.mark.skipif(find_spec("cuda") is not None, reason="cuda-bindings is installed")
def test_cuda_says_what_to_install(splice):
    ran = splice(*ARGUMENTS, "--device", "cuda")
    assert ran.code == 2
    assert "pip install cuda-bindings" in ran.text


def test_a_target_is_lowered_for_an_older_gpu_only():
    module = module_of("// sm_89")
    assert _for_gpu(module, 90) == module.data
    assert _for_gpu(module, 86) == module.data.replace(b".target sm_89", b".target sm_86")


@pytest.mark.slow
def test_a_damaged_cache_is_rebuilt(tmp_path):
    environment = {**os.environ, "SPLICE_CACHE_DIR": str(tmp_path / "cache")}
    for _ in range(2):
        assert splice_process(*ARGUMENTS, cwd=tmp_path, env=environment).code == 0
        assert (tmp_path / "out" / "out.bin").read_bytes() == (CASE / "expected" / "out.bin").read_bytes()
        for path in (tmp_path / "cache" / "executor-objects").iterdir():
            path.write_bytes(path.read_bytes()[:-9])
