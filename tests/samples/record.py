"""Record what an NVIDIA GPU makes of the samples, and measure how far the CPU executor is from a record.

    python -m tests.samples.record write [--large] [FILE]      on a machine with the GPU
    python -m tests.samples.record compare [--large] [FILE]    anywhere

`.approx` instructions are modelled on the CPU, not copied, so each sample is recorded twice: as it is shipped, and
as a twin in which exactly specified instructions take their place. `--large` uses launches too big to keep.
"""

import argparse
import hashlib
import re
from dataclasses import astuple
from functools import cache
from itertools import product

import numpy as np

from extracted.samples import launches
from splicer.launch.contents import contents
from splicer.numerics.formats import ulp_distance
from splicer.ptx import parse_module
from splicer.run import execute
from splicer.run.interface import Options
from tests.helpers import DATA
from tests.samples.support import NAMES, bundled_launch, launch_from, sample_module, written

RECORD = DATA / "samples" / "h100.npz"
VARIANTS = ["shipped", "exact"]
LARGE_SIZES = {"enc1": (256, 144), "dec0": (256, 144), "dec4": (80, 45)}

EXACT_FORMS = {
    "rcp": "rcp.rn.ftz.f32 {d}, {a};",
    "rsqrt": "sqrt.rn.ftz.f32 {d}, {a}; rcp.rn.ftz.f32 {d}, {d};",
    # (1 + a ln(2) / 64) ^ 64
    "ex2": "fma.rn.ftz.f32 {d}, {a}, 0f3C317218, 0f3F800000;" + " mul.rn.ftz.f32 {d}, {d}, {d};" * 6,
}


def exact_twin(module):
    approximation = r"(?P<opcode>rcp|rsqrt|ex2)\.approx\.ftz\.f32 (?P<d>[%\w]+), ?(?P<a>[%\w]+);"
    text = re.sub(approximation, lambda m: EXACT_FORMS[m["opcode"]].format(**m.groupdict()), module.source.text)
    assert ".approx" not in text
    return parse_module(text)


@cache
def variant_of(name, variant):
    return exact_twin(sample_module(name)) if variant == "exact" else sample_module(name)


def fingerprint(module, launch):
    """Changes with anything that a record depends on."""
    params = [(offset, astuple(field)) for offset, field in launch.params[0].items()]
    digest = hashlib.sha256(module.data + repr((launch.grid, launch.block, params)).encode())
    for item in launch.memory.values():
        digest.update(contents(item))
    return digest.hexdigest()


def distances(launch, name, first, second):
    """How many steps of its own number format lie between two runs' values, for each element of one output."""
    if name in launch.buffers:
        return ulp_distance(first, second, "e4m3")
    if launch.images[name].format == "rgba8snorm":
        return np.abs(first.view(np.int8).astype(float) - second.view(np.int8))
    return ulp_distance(first.view(np.uint16), second.view(np.uint16), "f16")


def recorded_launch(name, large=False):
    if large and name in LARGE_SIZES:
        return launch_from(getattr(launches, name)(*LARGE_SIZES[name], shift=(4, 4)))
    return bundled_launch(name)


def write(path, large):
    """Outputs are kept XORed with their first contents, so that the arena's inputs take no room."""
    arrays = {}
    for name, variant in product(NAMES, VARIANTS):
        module, launch = variant_of(name, variant), recorded_launch(name, large)
        outcome = execute(module, launch, Options(device="cuda"))
        arrays["device"] = outcome.device
        arrays[f"{name}.{variant}.fingerprint"] = fingerprint(module, launch)
        for output, item in launch.memory.items():
            arrays[f"{name}.{variant}.{output}"] = outcome.memory[output] ^ contents(item)
    np.savez_compressed(path, **arrays)


def read(path, name, variant, launch):
    """The GPU's final bytes of every buffer and image."""
    with np.load(path) as arrays:
        is_current = arrays[f"{name}.{variant}.fingerprint"] == fingerprint(variant_of(name, variant), launch)
        assert is_current, f"{name} or its launch has changed: run `python -m tests.samples.record write` on an H100"
        return {output: arrays[f"{name}.{variant}.{output}"] ^ contents(item) for output, item in launch.memory.items()}


def compare(path, large):
    for name, variant in product(NAMES, VARIANTS):
        launch = recorded_launch(name, large)
        cpu = execute(variant_of(name, variant), launch, Options(numerics="hopper")).memory
        for output, data in written(launch, read(path, name, variant, launch)).items():
            steps = distances(launch, output, data, cpu[output])
            print(f"{name} {variant} {output}: {np.count_nonzero(steps)} of {steps.size}, at most {steps.max():g} ulp")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["write", "compare"])
    parser.add_argument("file", nargs="?", default=RECORD)
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_intermixed_args()
    if arguments.large and arguments.file == RECORD:
        parser.error("--large needs a FILE")
    {"write": write, "compare": compare}[arguments.action](arguments.file, arguments.large)
