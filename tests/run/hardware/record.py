"""The record of what a GPU gave for every probe. On a machine with one: `python -m tests.run.hardware.record FILE`.

A probe that the executor must match exactly is kept as a digest, and any other in full.
"""

import hashlib
import sys

import numpy as np

from splicer.run import Options
from tests.run.hardware.forms import FAMILIES
from tests.run.hardware.trials import form_trials, surface_trials, texture_trials

TRIALS = {
    **{family.__name__: lambda family=family: form_trials(family()) for family in FAMILIES},
    "textures": lambda: list(texture_trials()),
    "surfaces": lambda: list(surface_trials()),
}


def digest(data):
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "little")


def is_inexact(name):
    return ".approx" in name or ".full" in name or (name.startswith("tex.2d") and "8snorm linear" in name)


class Record:
    def __init__(self, path):
        self.arrays = np.load(path)
        self.digests = dict(self.arrays["digests"].tolist())

    def agrees(self, name, results):
        return self.digests[digest(name.encode())] == digest(results.tobytes())

    def results(self, name):
        return self.arrays[f"{digest(name.encode()):016x}"]


def main(path):
    from cuda.bindings import driver

    driver.cuInit(0)
    device = driver.cuDeviceGet(0)[1]
    driver.cuDevicePrimaryCtxRetain(device)  # or each of some hundred runs would start it anew
    trials = [trial for make in TRIALS.values() for trial in make()]
    results = {name: found for trial in trials for name, found in trial.run(Options(device="cuda")).items()}
    digests = np.array([(digest(name.encode()), digest(found.tobytes())) for name, found in results.items()], "<u8")
    in_full = {f"{digest(name.encode()):016x}": found for name, found in results.items() if is_inexact(name)}
    gpu = driver.cuDeviceGetName(128, device)[1].partition(b"\0")[0].decode()
    np.savez_compressed(path, digests=digests, gpu=gpu, **in_full)
    print(f"{len(results)} probes on {gpu}")


if __name__ == "__main__":
    main(sys.argv[1])
