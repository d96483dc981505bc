"""The CPU executor runs the samples to the very bytes that their mathematics gives."""

import random
import re
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from extracted.samples import launches
from extracted.samples.regenerate import compile_sample
from splicer.launch import Fill
from splicer.launch.contents import contents
from splicer.ptx import parse_module
from splicer.run import execute
from splicer.run.interface import Options
from splicer.support.gpus import Gpu
from tests.samples import model
from tests.samples.arithmetic import decode
from tests.samples.support import NAMES, bundled_launch, differing_bytes, launch_from, sample_module, written

LAYERS = NAMES[1:]
OUTPUTS = {
    "mlp": {"arena"},
    "enc1": {"arena", "coarse", "detail", "reduced"},
    "dec0": {"arena", "colour", "state"},
    "dec4": {"arena", "colour"},
}


def differences_from_model(module, launch):
    return differing_bytes(execute(module, launch).memory, model.expected(launch))


@pytest.mark.parametrize("name", NAMES)
def test_bundled_launch_equals_the_model_with_no_race_or_unset_value(name):
    launch = bundled_launch(name)
    outcome = execute(sample_module(name), launch, Options(checks=True))
    assert differing_bytes(outcome.memory, model.expected(launch)) == {}
    assert not outcome.warnings


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("size", "shift"), [((9, 9), (0, 0)), ((16, 10), (7, 3))])
def test_smallest_image_and_odd_shifts(name, size, shift):
    launch = launch_from(getattr(launches, name)(*size, shift))
    assert differences_from_model(sample_module(name), launch) == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("seed", range(10, 13))
def test_random_sizes_shifts_and_weights(name, seed):
    pick = random.Random(seed).randrange
    launch = launch_from(getattr(launches, name)(pick(9, 60), pick(9, 40), (pick(8), pick(8)), seed))
    assert differences_from_model(sample_module(name), launch) == {}


@pytest.mark.slow
def test_preset_d():
    nvcc = shutil.which("nvcc") or pytest.skip("needs nvcc")
    launch = bundled_launch("dec0")
    memory = execute(parse_module(compile_sample("dec0", nvcc, ["-DPRESET_D"])), launch).memory
    assert differing_bytes(memory, model.dec0(launch, preset="D")) == {}
    assert differing_bytes(memory, model.dec0(launch)).keys() == {"arena"}


def test_gfx11_gives_other_bytes_which_its_own_rounding_explains(monkeypatch):
    gpu = Gpu.named("gfx1100")
    launch = bundled_launch("mlp")
    memory = execute(sample_module("mlp"), launch, Options(gpu=gpu)).memory
    assert "arena" in differing_bytes(memory, model.expected(launch))
    monkeypatch.setattr(model, "mm", partial(model.mm, gpu=gpu))
    assert differing_bytes(memory, model.expected(launch)) == {}


def test_a_fused_multiply_and_add_would_show():
    """The fault that `.rn` is there to prevent, planted in the activation's 0.5 + y * slope."""
    pair = r"(mul\.rn\.f16x2 (%r\d+),(%r\d+,%r\d+);(?:[^;]*;){3}[^;]*)add\.rn\.f16x2 (%r\d+),(%r\d+),\2;"
    text, count = re.subn(pair, r"\1fma.rn.f16x2 \4,\3,\5;", sample_module("dec0").source.text)
    assert count > 0
    assert "arena" in differences_from_model(parse_module(text), bundled_launch("dec0"))


@pytest.mark.parametrize("name", NAMES)
def test_outputs_are_finite_and_varied(name):
    launch = bundled_launch(name)
    outputs = written(launch, model.expected(launch))
    assert outputs.keys() == OUTPUTS[name]
    for output, data in outputs.items():
        if output == "arena":
            values = decode(data[data != contents(launch.buffers[output])])
        else:
            values = data.view(np.int8 if output == "state" else np.float16)
        assert np.isfinite(values).all()
        assert len(np.unique(values)) > 100


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_every_surface_byte_is_written(name):
    launch = bundled_launch(name)
    surfaces = OUTPUTS[name] - {"arena"}
    dirty = {surface: replace(launch.images[surface], fills=(Fill("u8", value=0xA5),)) for surface in surfaces}
    memory = execute(sample_module(name), replace(launch, images={**launch.images, **dirty})).memory
    assert differing_bytes(memory, model.expected(launch)) == {}
