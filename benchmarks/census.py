"""Every cuBLASLt entry that has a matrix instruction, cut whole: how many pass `check`, and what stops the rest.

With --build, the first entry of each form is built too. The wheel is fetched once.

    python -m benchmarks.census [--module 87] [--build] [--target gfx1201]
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from splicer.api.build import BuildOptions, prepare
from splicer.plan import Plan, make_plan
from splicer.ptx import Function, read_module
from splicer.ptx.matrices import matrix_form
from splicer.recipe import find_kernel, read_recipe
from tests.helpers import write_recipe
from tests.wheels import CUBLASLT


def form_name(entry: Function) -> str:
    forms = {matrix_form(instruction.form) for instruction in entry.body.instructions}
    return ", ".join(sorted(str(form) for form in forms if form))


def whole_plans(path: Path) -> Iterator[tuple[str, Plan]]:
    """With each entry's matrix form."""
    module = read_module(path)
    for entry in module.entries:
        if "mma." not in entry.span.text:
            continue
        with tempfile.TemporaryDirectory() as folder:
            recipe = read_recipe(write_recipe(Path(folder), path, "whole = true", entry=entry.name))
        yield form_name(entry), make_plan(recipe, find_kernel(recipe, None), module, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--module", action="append", type=int, help="default: all")
    parser.add_argument("--build", action="store_true")
    parser.add_argument("--target", default="gfx1201")
    chosen = parser.parse_args()
    paths = map(CUBLASLT.module, chosen.module) if chosen.module else sorted(CUBLASLT.extracted().glob("*.ptx"))

    entries: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    costs: dict[str, dict[str, int]] = {}
    for path in paths:
        if b"mma." not in path.read_bytes():
            continue
        for form, plan in whole_plans(path):
            entries[form] += 1
            for problem in plan.problems:
                print(f"{path.name[:4]} {plan.kernel.name}: {problem.message}", flush=True)
            if plan.problems:
                continue
            passed[form] += 1
            if chosen.build and form not in costs:
                costs[form] = prepare(plan, BuildOptions(chosen.target)).machine_code["body"].cost()

    print("| form | entries | pass `check` | the first's VGPRs | scratch a lane |\n|---|--:|--:|--:|--:|")
    for form in sorted(entries):
        cost = costs.get(form, {})
        cells = [f"`{form}`", entries[form], passed[form], cost.get("vgprs", ""), cost.get("scratch_bytes", "")]
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    main()
