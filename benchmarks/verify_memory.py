"""Peak memory of `splice verify` on a large grid of mlp, against a small one. Needs Linux.

python benchmarks/verify_memory.py [BLOCKS]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from splicer.support.bundled import RECIPES

SMALL_GRID = 400
BLOCK_BYTES = 32 * 64  # of input, and again of output: a block takes 32 tokens of 64 channels


def write_launch(path, blocks):
    """The sample's launch, with more tokens. Returns the size of its arena."""
    size = blocks * BLOCK_BYTES
    text = (RECIPES / "mlp.launch.toml").read_text()
    for old, new in (
        ("grid = [4,", f"grid = [{blocks},"),
        ("s32 = 100", f"s32 = {32 * blocks}"),
        ("size = 13376", f"size = {512 + 2 * size}"),
        ("count = 6400", f"count = {size}"),
        ("offset = 6912", f"offset = {512 + size}"),
    ):
        assert old in text, old
        text = text.replace(old, new)
    path.write_text(text)
    return 512 + 2 * size


def measure(folder, blocks):
    """The arena's bytes, the peak of resident bytes, and CPU seconds."""
    launch = folder / f"{blocks}.toml"
    arena = write_launch(launch, blocks)
    command = [sys.executable, "-m", "splicer", "verify", "mlp", "--launch", launch, "-o", folder / "build", "--json"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0, "the verdict is not `identical`"
    return arena, usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime


def main(blocks="40000"):
    with TemporaryDirectory() as name:
        measure(Path(name), 4)  # fills the compilers' cache
        rows = {count: measure(Path(name), count) for count in (SMALL_GRID, int(blocks))}
    for count, (arena, peak, seconds) in rows.items():
        print(f"{count:7,} blocks {arena / 1e6:7.1f} MB of buffers {peak / 1e6:7.1f} MB at most {seconds:6.1f} s CPU")
    small, large = rows.values()
    print(f"memory grows by {(large[1] - small[1]) / (large[0] - small[0]):.2f} bytes for each byte of buffer")


if __name__ == "__main__":
    main(*sys.argv[1:])
