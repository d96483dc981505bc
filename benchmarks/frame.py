"""A whole 1280x720 frame of the dec0 sample through `splice run`. The goal is 40 s on two cores."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNEL = HERE.parent / "extracted" / "samples" / "dec0.ptx"
GOAL_SECONDS = 40


def timed(*options: str) -> tuple[float, float]:
    """Seconds on the clock and of CPU, start-up, inputs and outputs included. Windows reports no CPU time."""
    with tempfile.TemporaryDirectory() as output:
        command = ["splicer", "run", KERNEL, "--launch", HERE / "dec0-frame.launch.toml", "-o", output, *options]
        start, before = time.perf_counter(), os.times()
        subprocess.run([sys.executable, "-m", *map(str, command)], check=True, stdout=subprocess.DEVNULL)
        elapsed, after = time.perf_counter() - start, os.times()
    return elapsed, after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    timed("--blocks", "0")  # fills the cache of compiled instructions
    for name, options in (("one block", ["--blocks", "0"]), ("whole frame", [])):
        elapsed, cpu = timed(*options)
        print(f"{name:<12} {elapsed:6.1f} s, {cpu:6.1f} s of CPU")
    print(f"{elapsed / GOAL_SECONDS:.2f} of the {GOAL_SECONDS} s goal, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
