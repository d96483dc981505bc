"""An unchanged build of the largest sample, against its first build and against starting the command.

python benchmarks/cached_build.py [RECIPE]
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

REPEATS = 5


def measure(arguments, folder):
    """Wall and CPU seconds of one whole process. Windows reports no CPU time for children."""
    environment = {**os.environ, "SPLICE_CACHE_DIR": f"{folder}/cache"}
    wall, cpu = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([sys.executable, "-m", "splicer", *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - wall, sum(os.times()[2:4]) - cpu


def main(recipe="dec4"):
    with TemporaryDirectory() as folder:
        build = ["build", recipe, "-o", f"{folder}/build"]
        times = {"first build": measure(build, folder)}
        for name, arguments in (("unchanged build", build), ("--version", ["--version"])):
            times[name] = min(measure(arguments, folder) for _ in range(REPEATS))
    for name, (wall, cpu) in times.items():
        print(f"{name:16} {wall:7.2f} s wall {cpu:7.2f} s CPU {wall / times['first build'][0]:8.1%} of the first")


if __name__ == "__main__":
    main(*sys.argv[1:])
