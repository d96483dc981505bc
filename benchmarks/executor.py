"""The CPU executor on a 60,000-line entry with 1,600 mma: throughput, memory, and start-up against `ptxas -O0`.

It needs ptxas on PATH, and Linux or macOS. It exits 1 if a goal is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BIG = Path(__file__).resolve().parent / "data" / "big.ptx"
GOAL, CORES = 300e6, 2
LAUNCH = """entry = "swin_layer"
grid = [{side}, {side}, 1]
block = [32, 1, 4]
buffers.tokens = {{ size = 262144, fill = {{ type = "e4m3", seed = 1, std = 1.0 }} }}
buffers.weights = {{ size = 4000000, fill = {{ type = "e4m3", seed = 2, std = 0.05 }} }}
buffers.result = {{ size = 262144 }}
images.colour = {{ width = 128, height = 128, format = "rgba16f", fill = {{ type = "f16", seed = 3, std = 1.0 }} }}
images.target = {{ width = 128, height = 128, format = "rgba32u" }}
[[params]]
0 = {{ buffer = "tokens" }}
40 = {{ buffer = "weights" }}
48 = {{ buffer = "result" }}
56 = {{ texture = "colour" }}
64 = {{ surface = "target" }}
72 = {{ u32 = 128 }}
76 = {{ u32 = 120 }}
"""


@dataclass(frozen=True, order=True)
class Cost:
    cpu: float
    clock: float
    megabytes: float
    out: str


def cost(*command: object, **environment: str) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, env={**os.environ, **environment}
    ) as process:
        out = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}\n{out}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, megabytes, out)


def run(folder: Path, side: int, *options: str) -> Cost:
    (folder / "launch.toml").write_text(LAUNCH.format(side=side))
    arguments = ["run", BIG, "--launch", folder / "launch.toml", "-o", folder / "out", "--threads", CORES, "--json"]
    return cost(sys.executable, "-m", "splicer", *arguments, *options, SPLICE_CACHE_DIR=str(folder / "cache"))


def throughput(name: str, large: Cost) -> float:
    """Start-up included. On a busy machine, the second figure says more."""
    work = json.loads(large.out)["thread_instructions"]
    print(f"{name:<14}{work / large.clock / 1e6:6.0f} M thread-instructions/s; {work / large.cpu / 1e6:.0f} M a CPU-s")
    return work / large.clock


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cold = run(folder, 2)
        warm = min(run(folder, 2) for _ in range(3))
        ptxas = min(cost("ptxas", "-O0", "-arch=sm_89", BIG, "-o", folder / "big.cubin") for _ in range(2))
        print(f"4 blocks: {cold.cpu:.2f} s of CPU cold, {warm.cpu:.2f} s warm; ptxas -O0 {ptxas.cpu:.2f} s")
        large = run(folder, 48)
        rate = throughput("amd", large)
        throughput("amd, checks", run(folder, 24, "--checks"))
        throughput("hopper", run(folder, 24, "--numerics", "hopper"))
    print(f"memory: {warm.megabytes:.0f} MB for 4 blocks, {large.megabytes:.0f} MB for {48 * 48:,}")
    print(f"throughput {rate / GOAL:.2f} of the goal; start-up {warm.cpu / ptxas.cpu:.2f} of ptxas")
    sys.exit(rate < GOAL or warm.cpu > ptxas.cpu or large.megabytes > 1.1 * warm.megabytes)


if __name__ == "__main__":
    main()
