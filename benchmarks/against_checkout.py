"""How long each command takes, against another checkout's, such as the released commit's.

    python benchmarks/against_checkout.py CHECKOUT [RECIPE]... [--step check]

Each checkout has an empty cache, which one small `verify` then gives the executor's runtime. Times are CPU seconds of
the whole process and its children. Quick steps take turns, and the best of each side counts.
"""

import argparse
import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
RECIPES = ("mlp", "enc1", "dec0", "dec4")
# Each step's command and repeats, in the order that leaves the cache as the step's name says.
STEPS = {"check": ("check", 15), "cold-build": ("build", 1), "cached-build": ("build", 15), "verify": ("verify", 1)}


def seconds(checkout, folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(checkout), "SPLICE_CACHE_DIR": f"{folder}/cache"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    before = _children_seconds()
    command = [sys.executable, "-m", "splicer", *arguments]
    subprocess.run(command, env=environment, cwd=folder, check=True, capture_output=True)
    return _children_seconds() - before


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(sides, recipe, step):
    command, repeats = STEPS[step]
    turns = [[seconds(*side, command, recipe) for side in sides] for _ in range(repeats)]
    before, now = map(min, zip(*turns, strict=True))
    print(f"{recipe:14} {step:13} {now:6.2f} s against {before:6.2f} s, {now / before:.2f} times", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--step", choices=list(STEPS), default="verify", help="the last step; default: all")
    chosen = parser.parse_args()
    steps = list(STEPS)[: list(STEPS).index(chosen.step) + 1]
    with TemporaryDirectory() as theirs, TemporaryDirectory() as ours:
        sides = ((chosen.checkout.resolve(), theirs), (ROOT, ours))
        if "verify" in steps:
            for side in sides:
                seconds(*side, "verify", "mlp", "--target", "gfx1200")
        for recipe in chosen.recipes:
            for step in steps:
                compare(sides, recipe, step)


if __name__ == "__main__":
    main()
