"""The samples' modules and launches, for tests."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from splicer.launch import read_launch
from splicer.launch.contents import contents
from splicer.ptx import read_module
from tests.helpers import ROOT, SAMPLES

NAMES = ["mlp", "enc1", "dec0", "dec4"]


@cache
def sample_module(name):
    return read_module(SAMPLES / f"{name}.ptx")


def bundled_launch(name):
    return read_launch(ROOT / "recipes" / f"{name}.launch.toml")


def launch_from(text):
    """The launch that a function of extracted/samples/launches.py describes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "launch.toml")
        path.write_text(text)
        return read_launch(path)


def differing_bytes(found, expected):
    """How many bytes differ, for each buffer or image in which any do."""
    assert found.keys() == expected.keys()
    counts = {name: int(np.count_nonzero(found[name] != expected[name])) for name in expected}
    return {name: count for name, count in counts.items() if count}


def written(launch, memory):
    return {name: data for name, data in memory.items() if not np.array_equal(data, contents(launch.memory[name]))}
