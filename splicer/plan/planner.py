"""Recipe and module to a checked plan."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.launch import Launch
from splicer.plan.block_shape import block_shape
from splicer.plan.boundary import boundary_warnings
from splicer.plan.cut import Cut, Facts
from splicer.plan.declared import list_problems, list_warnings, registers_named, variables_named
from splicer.plan.kernel_modes import KernelModes
from splicer.plan.plan import Plan, ZludaSetup
from splicer.plan.regions import check_regions
from splicer.plan.resolve import resolve_range
from splicer.plan.rewrites import FLOAT_MODES, UPSTREAM, Rewrite, match_rewrites, rewrite_problems, rewrite_warnings
from splicer.plan.shared_memory import shared_memory_problems, shared_memory_warnings
from splicer.plan.side_entries import side_entry_warnings, with_side_entries
from splicer.plan.signature import SYMBOL_PREFIX
from splicer.plan.swin.matching import check_template
from splicer.plan.traps import stale_output_problems, strict_fp_warnings, trap_warnings
from splicer.ptx import Module
from splicer.recipe import CutSpec, KernelFile, Recipe, RewriteSpec
from splicer.support import bundled, limits
from splicer.support.errors import Diagnostic

_BY_COMPILER = ("still-refused", "still-mistranslated", "strict-fp")


def make_plan(recipe: Recipe, origin: KernelFile, module: Module, launch: Launch | None) -> Plan:
    kernel = Kernel(module.entry(origin.entry))
    plan = Plan(recipe, origin, Facts(kernel, block_shape(kernel.function, recipe, launch)), launch)
    plan.problems += _wrong_kernel(plan)
    if plan.problems:  # its lines and phases are about other code
        return plan
    plan.warnings += _borrowed_launch(plan)
    if recipe.stages:  # a fault in one must show now; the automatic ones can wait until a build needs them
        _ = plan.stages
    for spec in recipe.cuts:
        _add_cut(plan, spec)
    for cut in plan.cuts:
        cut.kernel_stages = lambda: plan.stages
    plan.problems += _overlaps(plan)
    check_regions(plan)
    if not plan.problems:
        plan.problems += shared_memory_problems(plan)
    plan.warnings += shared_memory_warnings(plan)
    if recipe.template and not plan.problems:
        check_template(plan, plan.cuts[0], recipe.template)
    elif not plan.problems:
        _add_rewrites(plan)
        plan.problems += rewrite_problems(plan.rewrites)
        plan.warnings += trap_warnings(plan)
        for cut in plan.cuts:
            plan.warnings += boundary_warnings(cut)
    for cut in plan.cuts:
        if cut.spec.is_generated:
            plan.problems += cut.lifting_problems()
    return plan


def for_zluda(plan: Plan, zluda: ZludaSetup) -> Plan:
    """The plan as it is to be built: with the rewrites that this compiler needs, and the problems of serving it."""
    if plan.problems or plan.recipe.template:
        return plan
    if zluda != plan.zluda:
        plan = with_rewrites(replace(plan, zluda=zluda))
    stale = list(stale_output_problems(plan))
    return replace(plan, problems=stale) if stale else plan


def with_rewrites(plan: Plan) -> Plan:
    """A copy in which the rewrites are matched afresh."""
    copy = replace(plan, warnings=[warning for warning in plan.warnings if warning.code not in _BY_COMPILER])
    _add_rewrites(copy)
    return copy


def _add_rewrites(plan: Plan) -> None:
    def match(*implied: str) -> list[Rewrite]:
        specs = [RewriteSpec(plan.recipe.table, use, None) for use in implied]
        return match_rewrites(plan.kernel, plan.cuts, plan.recipe.rewrites, specs)

    implied = [UPSTREAM] if plan.zluda.is_stock else []
    plan.rewrites = match(*implied)
    if KernelModes(plan).wants_rewrite:
        plan.rewrites = match(FLOAT_MODES, *implied)
    plan.warnings += rewrite_warnings(plan.rewrites)
    plan.warnings += strict_fp_warnings(plan)


def _add_cut(plan: Plan, spec: CutSpec) -> None:
    kernel = plan.kernel
    table = spec.table
    if SYMBOL_PREFIX + spec.name in kernel.module.functions:
        raise table.error("name", f"the module already has a `{SYMBOL_PREFIX}{spec.name}`", "choose another name")
    for other in plan.recipe.cuts:
        if spec.name == SYMBOL_PREFIX + other.name:
            message = f"`{spec.name}` is the name by which the PTX calls `{other.name}`"
            raise table.error("name", message, "choose another name")

    def admit(span: Range) -> Range:
        return with_side_entries(span, spec, plan.facts) if spec.scalars and span.side_entries else span

    resolved = resolve_range(kernel, spec.phases, spec.lines, table.span("phases" if spec.phases else "lines"), admit)
    plan.problems += resolved.problems
    if resolved.problems:
        return
    span = resolved.range
    live_in = span.live_in
    live_out = span.live_out
    if spec.live_in is not None:
        live_in = registers_named(kernel, spec.live_in, span.start, table, "live_in", live_in)
    if spec.live_out is not None:
        live_out = registers_named(kernel, spec.live_out, span.end, table, "live_out", live_out)
    limits.CALL_WORDS.check(max(len(live_in), len(live_out)), table.span())
    environment = [] if spec.scalars else variables_named(kernel, spec)
    cut = Cut(spec, plan.facts, span, live_in, live_out, environment, resolved.widened_from)
    if spec.scalars:  # such a body reads ids and parameters for itself, and may reload more
        withheld = registers_named(kernel, spec.scalars.not_passed, span.start, table, "not_passed", span.live_in)
        if spec.live_in is None:
            cut.live_in = [register for register in live_in if register not in withheld]
        live_in = [*live_in, *withheld, *cut.recomputable_in]
        live_out = [*live_out, *cut.recomputed_out]
        plan.warnings += side_entry_warnings(cut)
    plan.problems += list_problems(span, spec, live_in, live_out)
    plan.warnings += list_warnings(span, spec, live_in, live_out)
    plan.cuts.append(cut)


def _borrowed_launch(plan: Plan) -> Iterator[Diagnostic]:
    """A bundled launch was made for our sample. A recipe that was copied or rebased may still name it."""
    launch = plan.launch
    if plan.origin.is_sample or launch is None or launch.path is None:
        return
    if not launch.path.resolve().is_relative_to(bundled.RECIPES.resolve()):
        return
    message = f"your kernel is given {launch.path.name}, the launch that was made for our sample"
    if "reqntid" not in plan.kernel.function.header.tuning:
        message += ", and the build may rely on its blocks of {} x {} x {} threads".format(*launch.block)
    hint = "copy the recipe and name your own launch or capture in it, or give `verify` one with `--launch`"
    yield Diagnostic("sample-launch", message, plan.recipe.table.span("launch"), hint)


def _wrong_kernel(plan: Plan) -> Iterator[Diagnostic]:
    recipe = plan.recipe
    kernel = plan.kernel
    if recipe.sha256 and recipe.sha256.lower() not in _hashes(kernel.module):
        message = f"{plan.origin.path} is not the module that this recipe is pinned to: it has {kernel.module.sha256}"
        span = recipe.table.table("kernel").span("sha256")
        yield Diagnostic("wrong-module", message, span, "`splice rebase` carries a recipe to another build")
    for key, expected in recipe.expect.items():
        found = kernel.counts(key)
        if expected not in found:
            message = f"the recipe expects {expected} {key}, but {kernel.name} has {found[0]}"
            span = recipe.table.table("expect").span(key)
            yield Diagnostic("unexpected-count", message, span, "this is another version; see `splice phases`")


def _hashes(module: Module) -> Iterator[str]:
    """A pin outlives a change of line endings, which moves no line."""
    yield module.sha256
    plain = module.data.replace(b"\r\n", b"\n")
    yield from (hashlib.sha256(data).hexdigest() for data in (plain, plain.replace(b"\n", b"\r\n")))


def _overlaps(plan: Plan) -> Iterator[Diagnostic]:
    for earlier, later in pairwise(sorted(plan.cuts, key=lambda cut: cut.range.start)):
        if later.range.start < earlier.range.end:
            places = " and ".join("`{}` (lines {} to {})".format(c.name, *c.range.lines) for c in (earlier, later))
            span = later.range.statements[0].span
            yield Diagnostic("overlapping-cuts", f"the cuts {places} overlap", span, "make them one cut")
