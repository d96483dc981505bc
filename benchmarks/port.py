"""`splice port` on eleven full-size layers, cold and then unchanged.

python -m benchmarks.port [--layers N] [--separately] [--keep DIR]

Cold, it should take at most 1.2 times the sum of the layers' builds and verifications divided by the cores. Unchanged,
it should take under 5 seconds. Other work on the machine slows the jobs as it slows the whole, so there are two ratios,
each of like with like in one run:

- on the clock, the whole against the jobs' own times divided by the cores. It rises when a core is left idle.
- in CPU time, the whole against the jobs'. It rises with work outside the jobs.

On an idle machine the whole's clock against the jobs' CPU time holds both, and jobs that hinder one another too.
`--separately` takes that CPU time from one `splice verify` after another, each on an empty cache, which more than
doubles the benchmark's time. `--keep` names a new folder to work in, which stays.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from extracted.samples import launches
from extracted.samples.capture import write_capture
from extracted.samples.library import library
from splicer.launch import read_launch
from splicer.port.blocks import spread_blocks
from splicer.ptx import read_module
from splicer.support.bundled import SAMPLES
from splicer.support.limits import usable_cores

# The denoiser's layers, each as the sample that stands in for it and its level in a 1280x720 frame. Cheap first.
LAYERS = {
    "dec1": ("dec0", 1),
    "dec0": ("dec0", 0),
    "enc0": ("dec0", 0),
    "enc1": ("enc1", 1),
    "enc2": ("enc1", 2),
    "enc3": ("enc1", 3),
    "dec3": ("enc1", 3),
    "dec2": ("enc1", 2),
    "enc4": ("dec4", 4),
    "enc5": ("dec4", 5),
    "dec4": ("dec4", 4),
}
PADDING_BYTES = 100_000_000
PORT = ("port", "network.dll", "--capture", "capture", "--to", "kernels", "--json")


def write_network(folder, names):
    """Each layer has an entry of its own name, and inputs of its own."""
    runs = []
    for seed, name in enumerate(names):
        sample, level = LAYERS[name]
        old = f"swin_{sample}_kernel"
        new = f"swin_{name}_layers"  # as long as the old, since mangled names state their length
        launch = getattr(launches, sample)(1280 >> level, 720 >> level, (4, 4), seed)
        (folder / f"{name}.ptx").write_text((SAMPLES / f"{sample}.ptx").read_text().replace(old, new))
        (folder / f"{name}.toml").write_text(launch.replace(old, new))
        runs.append((read_module(folder / f"{name}.ptx"), read_launch(folder / f"{name}.toml")))
    padding = random.Random(0).randbytes(PADDING_BYTES)
    (folder / "network.dll").write_bytes(library((module.data for module, _ in runs), padding))
    write_capture(folder / "capture", runs)


def splice(arguments, folder, cache):
    """Its JSON, and the seconds on the clock and of CPU. Windows reports no CPU time for children."""
    environment = {**os.environ, "SPLICE_CACHE_DIR": str(folder / cache)}
    started = time.perf_counter()
    cpu_before = sum(os.times()[2:4])
    command = [sys.executable, "-m", "splicer", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), time.perf_counter() - started, sum(os.times()[2:4]) - cpu_before


def cpu_of_verify(kernel, folder):
    """On the same blocks, and with nothing from another layer in the cache."""
    (launch,) = kernel["launches"]
    blocks = spread_blocks(tuple(launch["grid"]))
    chosen = ["--blocks", ",".join(map(str, blocks))] if blocks else []
    return splice(["verify", kernel["recipe"], *chosen, "--json"], folder, f"cache-{kernel['name']}")[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=len(LAYERS), choices=range(1, len(LAYERS) + 1), metavar="N")
    parser.add_argument("--separately", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True)
    with nullcontext(arguments.keep) if arguments.keep else TemporaryDirectory() as name:
        folder = Path(name).absolute()
        write_network(folder, list(LAYERS)[: arguments.layers])
        capture_bytes = sum(path.stat().st_size for path in (folder / "capture").rglob("*.bin"))
        cold, cold_seconds, cold_cpu = splice(PORT, folder, "cache")
        again, unchanged_seconds, unchanged_cpu = splice(PORT, folder, "cache")
        kernels = cold["kernels"]
        assert [kernel["installed"] for kernel in kernels] == [True] * arguments.layers
        assert all(kernel["cached"] and kernel["installed"] for kernel in again["kernels"])
        alone = [cpu_of_verify(each, folder) if arguments.separately else each["cpu_seconds"] for each in kernels]

    for kernel, cpu in zip(kernels, alone, strict=True):
        times = f"{kernel['seconds']:6.1f} s  {cpu:6.1f} s CPU"
        print(f"{kernel['entry']}  {times}  {kernel['verdict']} on {kernel['coverage']}")
    cores = min(usable_cores(), len(kernels))
    jobs_seconds = sum(kernel["seconds"] for kernel in kernels)
    jobs_cpu = sum(alone)
    print(f"a DLL of {PADDING_BYTES / 1e6:.0f} MB, a capture of {capture_bytes / 1e6:.0f} MB, and {cores} cores")
    print(f"the jobs: {jobs_seconds:.1f} s; {jobs_cpu:.1f} s CPU")
    print(f"cold: {cold_seconds:.1f} s; {cold_cpu:.1f} s CPU")
    print(f"  clock against the jobs' clock: {cold_seconds * cores / jobs_seconds:.2f} (at most 1.2)")
    print(f"  CPU against the jobs' CPU: {cold_cpu / jobs_cpu:.2f} (at most 1.2)")
    print(f"  clock against the jobs' CPU: {cold_seconds * cores / jobs_cpu:.2f} (at most 1.2 on an idle machine)")
    print(f"unchanged: {unchanged_seconds:.2f} s (under 5); {unchanged_cpu:.2f} s CPU")


if __name__ == "__main__":
    main()
