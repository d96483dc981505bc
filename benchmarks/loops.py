"""What a trip of a GEMM's K loop costs beside its WMMAs alone, in modelled cycles, as a whole entry.

The loop is the stretch of machine code between the first and the last instruction that run as often as its WMMAs.
cuBLASLt's kernels come from its wheel, which is fetched once.

    python -m benchmarks.loops [--gemm triton-f16] [--target gfx1201]
"""

import argparse
import tempfile
import tomllib
from pathlib import Path

from splicer.api.build import BuildOptions, prepare
from splicer.api.check import load_plan
from splicer.run import Options, execute
from splicer.run.rdna.code_object import parse_code_object
from splicer.run.rdna.lower import listing
from tests.helpers import CASES, read_case, write_recipe
from tests.wheels import CUBLASLT

GEMMS = {"tile-128x128": "cublaslt", "tile-32x64": "cublaslt", "triton-f16": "families"}
TARGETS = ("gfx1201", "gfx1100")
COLUMNS = ("GEMM", "target", "cycles a trip", "in WMMA", "x WMMA", "scratch accesses a trip", "VGPRs", "scratch a lane")


def measure(gemm: str, target: str) -> list[object]:
    case = CASES / GEMMS[gemm] / gemm
    ptx = CUBLASLT.module(read_case(case)["module"]) if GEMMS[gemm] == "cublaslt" else case / "kernel.ptx"
    entry = tomllib.loads((case / "launch.toml").read_text())["entry"]
    with tempfile.TemporaryDirectory() as folder:
        plan = load_plan(write_recipe(Path(folder), ptx, "whole = true", entry=entry, launch=case / "launch.toml"))
    build = prepare(plan, BuildOptions(target))
    code = parse_code_object(build.code_object, gemm)
    cost = execute(code, plan.launch, Options(blocks=[0], gpu=build.options.gpu)).cost
    names = {item.address: item.instruction.name for item in listing(code, code.entry(entry))}
    runs = cost.runs_by_address
    trips = max(count for address, count in runs.items() if "wmma" in names[address])
    as_often = [address for address, count in runs.items() if count == trips]
    loop = [address for address in runs if min(as_often) <= address <= max(as_often)]
    cycles = sum(cost.cycles_by_address.get(address, 0) for address in loop) / trips
    in_wmma = sum(cost.cycles_by_address[address] for address in loop if "wmma" in names[address]) / trips
    scratch = sum(runs[address] for address in loop if "scratch" in names[address]) / trips
    static = build.machine_code["body"].cost()
    ratio = f"{cycles / in_wmma:.2f}"
    return [round(cycles), round(in_wmma), ratio, round(scratch), static["vgprs"], static["scratch_bytes"]]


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
