"""A whole 1280x720 frame of the dec0 sample through `splice run`, as PTX and as gfx1201 machine code.

Machine code should take at most four times as long.
"""

import filecmp
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNEL = HERE.parent / "extracted" / "samples" / "dec0.ptx"


def splice(*arguments: object) -> tuple[float, float]:
    """Seconds on the clock and of CPU, start-up, inputs and outputs included. Windows reports no CPU time."""
    start = time.perf_counter()
    before = os.times()
    subprocess.run([sys.executable, "-m", "splicer", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start, cpu


def frame(name: str, kernel: Path, output: Path) -> tuple[float, float]:
    command = ("run", kernel, "--launch", HERE / "dec0-frame.launch.toml", "-o", output)
    splice(*command, "--blocks", "0")  # fills the cache of compiled instructions
    for part, options in (("one block", ["--blocks", "0"]), ("whole frame", [])):
        elapsed, cpu = splice(*command, *options)
        print(f"{name:<13} {part:<12} {elapsed:6.1f} s, {cpu:6.1f} s of CPU")
    return elapsed, cpu


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        splice("build", "dec0-whole", "--target", "gfx1201", "-o", folder / "build")
        (code_object,) = (folder / "build").glob("*.hsaco")
        ptx = frame("PTX", KERNEL, folder / "ptx")
        machine = frame("machine code", code_object, folder / "machine")
        outputs = [path.name for path in (folder / "ptx").glob("*.bin")]
        _, differing, missing = filecmp.cmpfiles(folder / "ptx", folder / "machine", outputs, shallow=False)
    print(f"machine code takes {machine[0] / ptx[0]:.2f} times as long, on {os.cpu_count()} cores")
    if ptx[1]:
        print(f"and {machine[1] / ptx[1]:.2f} times the CPU time")
    print(f"of {len(outputs)} buffers and images, these differ: {', '.join(differing + missing) or 'none'}")


if __name__ == "__main__":
    main()
