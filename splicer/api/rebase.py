"""`splice rebase`: a recipe carried to another build of its kernel."""

import tomllib
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from splicer.analysis.kernel import Kernel
from splicer.api.check import load_plan
from splicer.api.inputs import inputs_of
from splicer.api.options import BuildOptions
from splicer.plan import Plan
from splicer.ptx import Function, Module, read_module
from splicer.rebase import Moved, carry, rewritten
from splicer.recipe import KernelFile, Recipe, find_recipe, read_recipe
from splicer.recipe.reader import recipe_of
from splicer.support.errors import Diagnostic, Refused, SpliceError, suggest
from splicer.support.files import PathLike
from splicer.support.outputs import write_output
from splicer.support.source import Source
from splicer.support.tables import Table


@dataclass(frozen=True)
class Rebased:
    output: Path
    old: KernelFile
    new: KernelFile
    moves: list[Moved]
    warnings: list[Diagnostic]

    def to_json(self) -> dict[str, object]:
        return {
            "ok": True,
            "recipe": str(self.output),
            "from": self.old.to_json(),
            "kernel": self.new.to_json(),
            "anchors": [asdict(move) for move in self.moves],
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def rebase(
    recipe: PathLike,
    new: PathLike,
    output: PathLike,
    *,
    old: PathLike | None = None,
    entry: str | None = None,
    new_entry: str | None = None,
) -> Rebased:
    """Write `recipe` again for the module `new`. `old` is the module that it was written for, if that has moved."""
    new = Path(new)
    output = Path(output)
    plan = _old_plan(read_recipe(find_recipe(recipe)), old, entry)
    kernel = Kernel(_counterpart(plan, read_module(new), new_entry))
    carried = carry(plan, kernel)
    text = rewritten(plan.recipe, carried.moves, kernel, new, output.parent)
    result = recipe_of(Table(tomllib.loads(text), Source(text, f"{output} (not written)", output)), output)
    checked = load_plan(result, entry=kernel.name).require_safe()
    carried.warnings.extend(write_output(output, text, inputs_of(plan, BuildOptions()).including(new)))
    if plan.origin.path.samefile(new) and kernel.name == plan.kernel.name:
        hint = "if it was written for another build, name that with --from"
        carried.warnings.append(Diagnostic("same-kernel", f"the recipe already refers to {new}", hint=hint))
    return Rebased(output, plan.origin, checked.origin, carried.moves, carried.warnings)


def _old_plan(recipe: Recipe, old: PathLike | None, entry: str | None) -> Plan:
    plan = load_plan(replace(recipe, file=Path(old)) if old else recipe, entry=entry)
    if plan.problems:
        hint = "the recipe must fit the build that it was written for; name that module with --from"
        raise Refused.because([replace(plan.problems[0], hint=hint), *plan.problems[1:]])
    return plan


def _counterpart(plan: Plan, module: Module, asked: str | None) -> Function:
    if asked:
        return module.entry(asked)
    names = [entry.name for entry in module.entries]
    covered = [name for name in names if fnmatchcase(name, plan.recipe.entry)]
    for choices in ([name for name in names if name == plan.kernel.name], covered, names):
        if len(choices) == 1:
            return module.entry(choices[0])
    hint = f"choose one with --to-entry; {suggest(plan.kernel.name, covered or names)}"
    raise SpliceError(f"{module.source.name} has no entry `{plan.kernel.name}`", code="unknown-entry", hint=hint)
