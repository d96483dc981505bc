"""Rebasing between real builds. Both are then run, to see that the carried registers hold the same values."""

import lzma
import tomllib

import numpy as np
import pytest

from splicer.api.check import load_plan
from splicer.launch import read_launch
from splicer.run import Options, Watch, execute
from tests import wheels
from tests.helpers import CASES, DATA, ROOT, SAMPLES, write_recipe


def anchored_by_line(folder, ptx, entry, phases, body):
    """A recipe with all that a rebase must carry: lines, both lists in an order of their own, and a stage."""
    cut = load_plan(write_recipe(folder, ptx, f"phases = {phases}", entry=entry)).cuts[0].range
    live_in, live_out = ([register.name for register in reversed(side)] for side in (cut.live_in, cut.live_out))
    mma = cut.phases[-1].instructions[0]
    stage = f"[[stage]]\nname = 's'\nline = {mma.last_line}\nregisters = {[r.name for r in mma.writes]}\n"
    keys = f"lines = {list(cut.lines)}\nlive_in = {live_in}\nlive_out = {live_out}\n{body}"
    return write_recipe(folder, ptx, keys, entry=entry, more=stage)


def values_seen(recipe, launch):
    plan = load_plan(recipe).require_safe()
    cut, stage = plan.cuts[0], next(stage for stage in plan.stages if stage.name == "s")
    watches = [
        Watch(cut.entry_position, tuple(cut.live_in)),
        Watch(cut.range.continuation, tuple(cut.live_out)),
        Watch(stage.position, tuple(stage.registers)),
    ]
    outcome = execute(plan.kernel.module, read_launch(launch), Options(watches=watches, blocks=[0]))
    return [visits.values for visits in outcome.visits]


def assert_carried(splice, recipe, new, launch):
    ran = splice("rebase", recipe, new, "-o", "new.toml")
    assert ran.code == 0, ran.text
    seen = zip(values_seen(recipe, launch), values_seen(recipe.with_name("new.toml"), launch), strict=True)
    for before, after in seen:
        assert np.array_equal(before, after)
        assert not np.array_equal(before, after[:, ::-1]), "these values could not show a wrong order"


@pytest.mark.parametrize(
    ("name", "phases", "body"),
    [
        ("mlp", [1, 3], "source = 'body.hip'"),
        ("mlp", [2, 2], "source = 'body.hip'"),
        pytest.param("dec0", [2, 5], "source = 'body.hip'", marks=pytest.mark.slow),
        pytest.param("dec0", [10, 14], "body = 'auto'", marks=pytest.mark.slow),
    ],
)
def test_samples_from_cuda_13_to_12(splice, tmp_path, name, phases, body):
    new = tmp_path / "new.ptx"
    new.write_bytes(lzma.decompress((DATA / "rebase" / f"{name}-12.8.ptx.xz").read_bytes()))
    launch = ROOT / "recipes" / f"{name}.launch.toml"
    entry = tomllib.loads(launch.read_text())["entry"]
    assert_carried(splice, anchored_by_line(tmp_path, SAMPLES / f"{name}.ptx", entry, phases, body), new, launch)


@pytest.mark.slow
def test_one_layer_is_not_taken_for_another(splice, tmp_path):
    ran = splice("rebase", "dec0", SAMPLES / "enc1.ptx", "-o", "new.toml")
    assert ran.code == 1 and "uncertain-anchor" in ran.err and not (tmp_path / "new.toml").exists()


@pytest.mark.wheels
@pytest.mark.parametrize("phases", [[33, 33], [1, 33]])
def test_the_fp8_gemm_from_cublas_12_to_13(splice, tmp_path, phases):
    old, new = (library.module_with(wheels.FP8_GEMM) for library in (wheels.CUBLASLT_12, wheels.CUBLASLT))
    recipe = anchored_by_line(tmp_path, old, wheels.FP8_GEMM, phases, "source = 'body.hip'")
    assert_carried(splice, recipe, new, CASES / "cublaslt" / "tile-128x128" / "launch.toml")
