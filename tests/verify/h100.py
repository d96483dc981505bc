"""Generated bodies, retargeted and run on an H100, and the record of what they gave.

The record holds hashes of outputs, not of code, so it stays true for as long as the bodies are right.
`bytes_unlike_cpu` names the outputs that the CPU did not match when it was made, as can happen where `.approx`
instructions stay outside the cut. To renew it:

    python -m tests.verify.h100 prepare FOLDER [CASE...]     anywhere
    python -m tests.verify.h100 record FOLDER > tests/data/h100/retargeted.json     on the GPU's machine
"""

import hashlib
import json
import lzma
import multiprocessing
import pickle
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from splicer.api.build import link_plan
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import read_launch
from splicer.launch.contents import contents
from splicer.ptx import parse_module
from splicer.retarget import Flavor
from splicer.run import Options, execute
from splicer.verify.sides import runnable
from tests.helpers import CASES, DATA, ROOT, TARGETS, case_recipe, read_case, write_recipe
from tests.retarget import probes

RECORD = DATA / "h100" / "retargeted.json"
NETWORKS = ("relu-chain", "image-f16", "window-attention")
LAYERS = ("mlp", "enc1", "dec0", "dec4")
GEMMS = ("tile-32x64", "tile-128x128")


def recipe_for(case, folder):
    if case in LAYERS:
        return ROOT / "recipes" / f"{case}.toml"
    if case in NETWORKS:
        return case_recipe(folder, CASES / "networks" / case)
    from tests import wheels  # its decompressors need not be on the GPU's machine

    launch = CASES / "cublaslt" / case / "launch.toml"
    module = wheels.CUBLASLT.module(read_case(launch.parent)["module"])
    return write_recipe(folder, module, "whole = true", entry=read_launch(launch).entry, launch=launch)


def splice_of(case, target, fp8):
    with TemporaryDirectory() as folder:
        return link_plan(load_plan(recipe_for(case, Path(folder))), BuildOptions(target, fp8))


def hashes(memory):
    return {name: hashlib.sha256(data.tobytes()).hexdigest()[:16] for name, data in memory.items()}


def on_cpu(module, launch):
    return execute(module, launch, Options(numerics="hopper")).memory


def jobs(case, among=None):
    """(name, a function from a flavor to a module, launch). `among` limits the names."""
    if case == "probes":
        for gpu, name, x in probes.full_warp_cases():
            if among is None or f"{name} {gpu}" in among:
                yield f"{name} {gpu}", partial(probes.module, gpu), probes.launch(name, x)
        return
    for target, fp8 in TARGETS:
        name = f"{case} {target} {fp8}"
        if among is None or name in among:
            splice = splice_of(case, target, fp8)
            yield name, partial(runnable, splice), splice.plan.launch


def self_contained(launch):
    def loaded(items):
        return {name: replace(item, data=contents(item).tobytes(), file=None, fills=()) for name, item in items.items()}

    return replace(launch, buffers=loaded(launch.buffers), images=loaded(launch.images), spans={})


def write_jobs(folder, *cases):
    for case in cases or ("probes", *NETWORKS, *LAYERS, *GEMMS):
        for name, module, launch in jobs(case):
            job = module(Flavor.GPU).source.text, self_contained(launch), on_cpu(module(Flavor.GPU_TWIN), launch)
            (folder / f"{name}.job").write_bytes(lzma.compress(pickle.dumps(job), preset=1))
            print(name, flush=True)


def run_job(path):
    ptx, launch, expected = pickle.loads(lzma.decompress(path.read_bytes()))
    outcome = execute(parse_module(ptx), launch, Options(device="cuda"))
    unlike = {name: int((data != expected[name]).sum()) for name, data in outcome.memory.items()}
    result = {"sha256": hashes(outcome.memory), "bytes_unlike_cpu": {name: n for name, n in unlike.items() if n}}
    print(path.stem, outcome.device, json.dumps(result), file=sys.stderr, flush=True)
    return path.stem, result


def record(folder):
    with multiprocessing.get_context("spawn").Pool() as pool:
        results = pool.map(run_job, sorted(folder.glob("*.job")), chunksize=1)
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results) + "\n}")


if __name__ == "__main__":
    {"prepare": write_jobs, "record": record}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
