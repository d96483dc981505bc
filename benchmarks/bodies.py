"""What the sample layers' generated bodies cost beside the baseline, first phase to last.

    python -m benchmarks.bodies [--target gfx1201] [--layer enc1]

The counts are static, from AMD machine code, with waits included. They are not times.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.recipe import find_recipe, read_recipe
from splicer.support.bundled import SAMPLES

BODIES = {"gather": "baseline", "auto": "generated"}


def ptxas_spills(layer):
    if not shutil.which("ptxas"):
        return "?"
    with tempfile.TemporaryDirectory() as folder:
        command = ["ptxas", "-v", "-arch=sm_89", SAMPLES / f"{layer}.ptx", "-o", Path(folder) / "kernel.cubin"]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return re.search(r"(\d+) bytes spill stores", said)[1]


def row(job):
    target, layer, body = job
    recipe = read_recipe(find_recipe(layer))
    plan = load_plan(replace(recipe, file=SAMPLES / f"{layer}.ptx", cuts=(replace(recipe.cuts[0], body=body),)))
    (code,) = prepare(plan, BuildOptions(target)).machine_code.values()
    cost = code.cost()
    each = [
        cost["wmma"] / plan.kernel.mma_count,
        cost["instructions"] / cost["wmma"],
        cost["lds_permutes"] / cost["wmma"],
    ]
    cells = [target, layer, BODIES[body], f"{cost['instructions']:,}", *(f"{number:.2f}" for number in each)]
    return f"| {' | '.join(cells)} | {cost['vgprs']} | {cost['scratch_bytes']:,} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", action="append")
    parser.add_argument("--layer", action="append")
    asked = parser.parse_args()
    layers = asked.layer or ["enc1", "dec0", "dec4"]
    headings = ["Target", "Layer", "Body", "Instructions", "WMMAs per mma", "Instructions per WMMA"]
    headings += ["LDS permutes per WMMA", "VGPRs", "Scratch bytes"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    with ProcessPoolExecutor() as pool:
        for line in pool.map(row, product(asked.target or ["gfx1201", "gfx1100"], layers, BODIES)):
            print(line, flush=True)
        spills = zip(layers, pool.map(ptxas_spills, layers), strict=True)
    print("\nptxas spills, in bytes for sm_89:", ", ".join(f"{layer} {count}" for layer, count in spills))


if __name__ == "__main__":
    main()
