"""What a trip of a GEMM's K loop costs beside its WMMAs alone, in modelled cycles, as a whole entry.

The loop is the stretch of machine code between the first and the last instruction that run as often as its WMMAs.
cuBLASLt's kernels come from its wheel, which is fetched once.

    python -m benchmarks.loops [--gemm triton-f16] [--target gfx1201]
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

from splicer.api.build import BuildOptions, prepare
from splicer.api.check import load_plan
from splicer.launch import Launch, read_launch
from splicer.run import Options, execute
from splicer.run.rdna.code_object import CodeObject, parse_code_object
from splicer.run.rdna.lower import listing
from splicer.support.gpus import Gpu
from tests import cutlass
from tests.helpers import CASES, read_case, write_recipe
from tests.lift import wmma_kernels
from tests.wheels import CUBLASLT

CUBLASLT_CASES = ("tile-128x128", "tile-32x64")
FAMILIES = ("triton-f16", "int8-gemm", "wmma-gemm")
GEMMS = (*CUBLASLT_CASES, *FAMILIES, "cutlass-int8", *wmma_kernels.GEMMS)
TARGETS = ("gfx1201", "gfx1100")
COLUMNS = ("GEMM", "target", "cycles a trip", "in WMMA", "x WMMA", "scratch accesses a trip", "VGPRs", "scratch a lane")


@dataclass(frozen=True)
class Trip:
    cycles: float
    in_wmma: float
    scratch_accesses: float


def trip_of(code: CodeObject, launch: Launch, gpu: Gpu) -> Trip:
    cost = execute(code, launch, Options(blocks=[0], gpu=gpu)).cost
    names = {item.address: item.instruction.name for item in listing(code, code.entry(launch.entry))}
    runs = cost.runs_by_address
    trips = max(count for address, count in runs.items() if "wmma" in names[address])
    as_often = [address for address, count in runs.items() if count == trips]
    loop = [address for address in runs if min(as_often) <= address <= max(as_often)]
    cycles = sum(cost.cycles_by_address.get(address, 0) for address in loop)
    in_wmma = sum(cost.cycles_by_address[address] for address in loop if "wmma" in names[address])
    scratch = sum(runs[address] for address in loop if "scratch" in names[address])
    return Trip(cycles / trips, in_wmma / trips, scratch / trips)


def kernel_of(gemm: str, folder: Path) -> tuple[Path, Launch]:
    if gemm == "cutlass-int8":
        return cutlass.ptx(), read_launch(cutlass.write_launch(folder))
    if gemm in wmma_kernels.GEMMS:
        return wmma_kernels.PTX, wmma_kernels.launch_of(gemm)
    case = CASES / ("families" if gemm in FAMILIES else "cublaslt") / gemm
    ptx = case / "kernel.ptx" if gemm in FAMILIES else CUBLASLT.module(read_case(case)["module"])
    return ptx, read_launch(case / "launch.toml")


def measure(gemm: str, target: str) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        ptx, launch = kernel_of(gemm, Path(folder))
        plan = load_plan(write_recipe(Path(folder), ptx, "whole = true", entry=launch.entry), launch=launch)
        build = prepare(plan, BuildOptions(target))
        trip = trip_of(parse_code_object(build.code_object, gemm), launch, build.options.gpu)
    static = build.machine_code["body"].cost()
    cycles = [round(trip.cycles), round(trip.in_wmma), f"{trip.cycles / trip.in_wmma:.2f}"]
    return [*cycles, round(trip.scratch_accesses), static["vgprs"], static["scratch_bytes"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for option, choices in (("gemm", GEMMS), ("target", TARGETS)):
        parser.add_argument(f"--{option}", action="append", choices=list(choices), help="default: all")
    chosen = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * 2 + "|--:" * (len(COLUMNS) - 2) + "|")
    for gemm in chosen.gemm or GEMMS:
        for target in chosen.target or TARGETS:
            print("| " + " | ".join(map(str, [gemm, target, *measure(gemm, target)])) + " |", flush=True)


if __name__ == "__main__":
    main()
