"""How long `verify` takes after its build, against another checkout's, such as the released commit's.

    python benchmarks/verify_time.py CHECKOUT [RECIPE]...

Each checkout has an empty cache, which one small `verify` then gives the executor's runtime.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
RECIPES = ("dec0", "dec0-whole", "dec0-native", "dec0-rewrites")


def seconds(checkout, folder, *arguments):
    """Wall and CPU seconds of one whole process. Windows reports no CPU time for children."""
    environment = {**os.environ, "PYTHONPATH": str(checkout), "SPLICE_CACHE_DIR": f"{folder}/cache"}
    command = [sys.executable, "-m", "splicer", *arguments]
    wall = time.perf_counter()
    cpu = sum(os.times()[2:4])
    subprocess.run(command, env=environment, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - wall, sum(os.times()[2:4]) - cpu


def verify_after_build(checkout, folder, recipe):
    seconds(checkout, folder, "build", recipe)
    return seconds(checkout, folder, "verify", recipe)


def main(other, *recipes):
    with TemporaryDirectory() as theirs, TemporaryDirectory() as ours:
        sides = ((Path(other).resolve(), theirs), (ROOT, ours))
        for checkout, folder in sides:
            seconds(checkout, folder, "verify", "mlp")
        for recipe in recipes or RECIPES:
            before, now = (verify_after_build(checkout, folder, recipe) for checkout, folder in sides)
            wall = f"{now[0]:6.1f} s against {before[0]:6.1f} s wall, {now[0] / before[0]:.2f} times"
            cpu = f"{now[1]:6.1f} s against {before[1]:6.1f} s CPU, {now[1] / max(before[1], 0.01):.2f} times"
            print(f"{recipe:14} {wall}; {cpu}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
