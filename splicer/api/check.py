"""`splice check`: a recipe to a plan, with its problems."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

from splicer.analysis.traffic import side_effects
from splicer.api.options import BuildOptions
from splicer.launch.capture import LaunchSource, load_launch
from splicer.lift.renaming import LaneChoice, choose_lanes
from splicer.plan import Cut, Plan, ZludaSetup, for_zluda, make_plan
from splicer.plan.block_shape import check_given_launch
from splicer.ptx import read_module
from splicer.recipe import Recipe, find_kernel, find_recipe, read_recipe
from splicer.support.errors import Diagnostic
from splicer.support.files import PathLike


@dataclass(frozen=True)
class Checked:
    plan: Plan

    @property
    def ok(self) -> bool:
        return not self.plan.problems

    @cached_property
    def lanes(self) -> dict[str, LaneChoice]:
        """Of each generated cut, by name."""
        return {cut.name: choose_lanes(cut) for cut in self.plan.cuts if cut.spec.is_generated and self.ok}

    @property
    def warnings(self) -> list[Diagnostic]:
        warnings = list(self.plan.warnings)
        for choice in self.lanes.values():
            warnings += choice.notes
        return warnings

    def to_json(self) -> dict[str, object]:
        return {
            "ok": self.ok,
            "kernel": self.plan.origin.to_json(),
            "block": self.plan.block and list(self.plan.block),
            "cuts": [self._describe(cut) for cut in self.plan.cuts],
            "rewrites": [rewrite.to_json() for rewrite in self.plan.rewrites],
            "problems": [problem.to_json() for problem in self.plan.problems],
            "warnings": [warning.to_json() for warning in self.warnings],
        }

    def _describe(self, cut: Cut) -> dict[str, object]:
        choice = self.lanes.get(cut.name)
        return {**describe_cut(cut), "lanes": choice and choice.name}


def check(
    recipe: PathLike,
    options: BuildOptions | None = None,
    *,
    entry: str | None = None,
    launch: LaunchSource | None = None,
) -> Checked:
    """Check a recipe, given by path or by its layer's name. Unsafe cuts are reported in the result, not raised."""
    return Checked(plan_to_build(load_plan(recipe, entry=entry, launch=launch), options or BuildOptions()))


def plan_to_build(plan: Plan, options: BuildOptions) -> Plan:
    """The plan for the compiler that the options name. With no PTX left, even a wrong path to it does no harm."""
    if plan.recipe.template:
        return plan
    return for_zluda(plan, ZludaSetup(options.zluda_path is not None, options.is_zoc, options.accuracy))


def load_plan(recipe: PathLike | Recipe, *, entry: str | None = None, launch: LaunchSource | None = None) -> Plan:
    """`launch` replaces the recipe's. `entry` chooses among the variants that its pattern matches."""
    if not isinstance(recipe, Recipe):
        recipe = read_recipe(find_recipe(recipe))
    origin = find_kernel(recipe, entry)
    module = read_module(origin.path)
    source = launch or recipe.launch
    loaded = load_launch(source, module, origin.entry) if source else None
    if loaded and fnmatchcase(loaded.entry, recipe.entry):  # one launch serves every variant
        loaded = replace(loaded, entry=origin.entry)
    if launch and loaded:
        check_given_launch(module.entry(origin.entry), recipe, loaded)
    return make_plan(recipe, origin, module, loaded)


def describe_cut(cut: Cut) -> dict[str, object]:
    phases = cut.range.phase_numbers
    return {
        "name": cut.name,
        "body": str(cut.spec.body),
        "lines": list(cut.range.lines),
        "widened_from": cut.widened_from and list(cut.widened_from),
        "phases": phases and list(phases),
        "mma": cut.range.mma_count,
        "live_in": [register.name for register in cut.range.live_in],
        "live_out": [register.name for register in cut.range.live_out],
        "effects": side_effects(cut.range.forms),
    }
