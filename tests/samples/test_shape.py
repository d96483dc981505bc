"""The samples have the build of the layers they stand for, and their files agree with their sources."""

import re
import shutil
import subprocess
import tomllib

import pytest

from extracted.samples import launches
from extracted.samples.regenerate import compile_sample
from splicer.analysis.kernel import Kernel
from splicer.ptx import Instruction, Label, Target
from tests.helpers import ROOT, SAMPLES, assemble
from tests.samples.support import NAMES, bundled_launch, sample_module

MMA_BY_PHASE = {
    "mlp": [16, 8, 16],
    "enc1": 2 * [24, 24, 24, 24, 48, 48, 32] + 8 * [32, 32] + [96, 16],
    "dec0": [96, *2 * [24, 24, 48, 48, 16], *4 * [16, 16]],
    "dec4": [300, *10 * [24], 48, 48, *48 * [20], 10],
}
REAL_LAYERS = ["enc0", "enc1", "enc2", "enc3", "enc4", "enc5", "dec4", "dec3", "dec2", "dec1", "dec0"]


def kernel(name):
    (entry,) = sample_module(name).entries
    return Kernel(entry)


def recipe(name):
    return tomllib.loads((ROOT / "recipes" / f"{name}.toml").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_phases_are_those_its_recipe_expects(name):
    sample = kernel(name)
    assert [len(phase.instructions) for phase in sample.phases] == MMA_BY_PHASE[name]
    assert recipe(name)["expect"] == {"phases": len(sample.phases), "mma": sample.mma_count}
    assert recipe(name)["kernel"] == {"entry": sample.name} == {"entry": bundled_launch(name).entry}


@pytest.mark.parametrize(("name", "size"), [("mlp", 32), ("enc1", 144), ("dec0", 152), ("dec4", 144)])
def test_takes_one_struct(name, size):
    assert [parameter.size for parameter in kernel(name).body.parameters] == [size]


@pytest.mark.parametrize("name", REAL_LAYERS)
def test_every_real_layer_has_a_recipe_for_all_its_phases(name):
    found = recipe(name)
    assert found["kernel"] == {"entry": f"cuda_dldn_engine_swin_{name}_kernel"}
    assert [cut["phases"] for cut in found["cut"]] == [[1, found["expect"]["phases"]]]
    assert ("launch" in found) == (name in NAMES)


def test_dec4_opens_with_a_dense_product_seeded_by_twenty_words():
    first = kernel("dec4").phases[0]
    assert (first.dimensions.m, first.dimensions.n, first.dimensions.k) == (48, 160, 160)
    assert [len(chain.mmas) for chain in first.chains] == 60 * [5]
    seeds = {chain.mmas[0].c for chain in first.chains}
    assert len(seeds) == 20
    assert all(upper == lower for upper, lower in seeds)


def test_dec4_is_long_and_hard_to_cut():
    dec4 = kernel("dec4")
    start, end = dec4.phases[0].start, dec4.phases[-1].end
    assert dec4.source.text.count("\n") >= 50_000

    prologue = [statement for statement in dec4.statements[:start] if isinstance(statement, Instruction)]
    targets = [operand.position for branch in prologue for operand in branch.operands if isinstance(operand, Target)]
    (side_entry,) = [position for position in targets if start < position < end]
    assert isinstance(dec4.statements[side_entry], Label)

    inside = [statement.form.text for statement in dec4.statements[start:end] if isinstance(statement, Instruction)]
    assert inside.count("bar.sync") == 5
    assert {"ld.shared.u32", "st.shared.u32", "st.global.u32"} <= set(inside)


@pytest.mark.parametrize(
    ("name", "size", "offsets"),
    [
        (
            "enc1",
            96480,
            {"Wk1": 18560, "bias0": 4224, "Wo0": 16512, "t0": 36992, "t1": 41408, "Wm": 70656, "bh": 96448},
        ),
        ("dec0", 47872, {"be": 8192, "Wk1": 23872, "Wo0": 22848, "g1": 39296, "t1": 41472, "W1_2": 43648}),
        ("dec4", 534804, {"g0": 103680, "t0": 325184, "W1_0": 325824, "W1_1": 336448, "Wh": 532224, "bh": 534784}),
    ],
)
def test_weight_image_has_the_documented_offsets(name, size, offsets):
    placed = {field.name: offset for offset, field in launches.place(launches.WEIGHTS[name])}
    assert {field: placed[field] for field in offsets} == offsets
    assert bundled_launch(name).buffers["weights"].size == size


@pytest.mark.parametrize("path", launches.bundled())
def test_launch_file_is_current(path):
    assert (ROOT / path).read_text() == launches.bundled()[path], "run extracted/samples/launches.py"


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_ptx_is_current(name):
    nvcc = shutil.which("nvcc") or pytest.skip("needs nvcc")
    committed = (SAMPLES / f"{name}.ptx").read_text()
    release = re.search(r"Cuda compilation tools, .*", committed)[0]
    if release not in subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=True).stdout:
        pytest.skip(f"needs {release}")
    is_current = compile_sample(name, nvcc) == committed  # pytest would take minutes to explain a difference
    assert is_current, "run extracted/samples/regenerate.py"


@pytest.mark.parametrize("name", ["mlp", *(pytest.param(name, marks=pytest.mark.slow) for name in NAMES[1:])])
def test_ptxas_accepts_it(name, tmp_path):
    assemble(shutil.copyfile(SAMPLES / f"{name}.ptx", tmp_path / "sample.ptx"))
