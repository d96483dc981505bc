"""Applying a recipe's rewrites to the statements that ZLUDA will still translate."""

from collections.abc import Iterator

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.plan.model import Cut, Plan
from splicer.plan.rewrites.helpers import Helpers
from splicer.plan.rewrites.model import Call, Expansion, Left, Match, Rewrite
from splicer.plan.rewrites.rounding import readers_of
from splicer.plan.rewrites.rules import RULES, Use
from splicer.plan.signature import SYMBOL_PREFIX
from splicer.plan.traps import surviving_instructions
from splicer.ptx import Instruction
from splicer.support.errors import Diagnostic


def match_rewrites(plan: Plan) -> list[Rewrite]:
    """In the recipe's order."""
    rewrites = {spec.use: Rewrite(spec) for spec in plan.recipe.rewrites}
    if not rewrites:
        return []
    module = plan.kernel.module
    helpers = Helpers({*module.names, *(SYMBOL_PREFIX + cut.name for cut in plan.cuts)})
    reached = {plan.kernel.function, *called_functions(module, surviving_instructions(plan))}
    for function in module.functions.values():
        is_elsewhere = function not in reached
        active = [rewrites[use] for use, rule in RULES.items() if use in rewrites and rule.whole_module >= is_elsewhere]
        if not active or not function.body_span:
            continue
        kernel = plan.kernel if function is plan.kernel.function else Kernel(function)
        for instruction in kernel.body.instructions:
            declined = []
            for rewrite in (r for r in active if RULES[r.spec.use].concerns(instruction)):
                if _is_native(_cut_at(plan, kernel, instruction)):
                    rewrite.in_cuts += 1
                    break
                outcome = _replacement(plan, kernel, instruction, rewrite, helpers)
                if not isinstance(outcome, str):
                    rewrite.matches.append(Match(instruction, function, outcome, is_elsewhere))
                    break
                declined.append((rewrite, outcome))
            else:
                for rewrite, reason in declined:
                    rewrite.left.append(Left(instruction, reason))
    return list(rewrites.values())


def rewrite_problems(plan: Plan) -> Iterator[Diagnostic]:
    for rewrite in plan.rewrites:
        spec, matched = rewrite.spec, len(rewrite.own)
        if spec.count is not None and spec.count != matched:
            message = f"the recipe expects `{spec.use}` to match {spec.count} statements, but it matches {matched}"
            hint = "statements inside a native cut do not count" if rewrite.in_cuts else "is this another version?"
            left = tuple((left.instruction.span, f"left: {left.reason}") for left in rewrite.left[:3])
            yield Diagnostic("unexpected-count", message, spec.table.span("count"), hint, left)


def rewrite_warnings(plan: Plan) -> Iterator[Diagnostic]:
    """One for each form that keeps stock ZLUDA from taking the module."""
    left = [left for rewrite in plan.rewrites if rewrite.spec.use == "upstream" for left in rewrite.left]
    for one in reversed({one.instruction.form: one for one in reversed(left)}.values()):
        message = f"stock ZLUDA refuses `{one.instruction.form}`, and `upstream` leaves it: {one.reason}"
        yield Diagnostic("still-refused", message, one.instruction.span, "build with d4r's `d4r_emit` instead")


def _replacement(
    plan: Plan, kernel: Kernel, instruction: Instruction, rewrite: Rewrite, helpers: Helpers
) -> Call | Expansion | str:
    outcome = RULES[rewrite.spec.use].apply(instruction, kernel)
    if isinstance(outcome, Use):
        return helpers.call(instruction, kernel, rewrite.spec)
    if rewrite.spec.use == "roundf" and isinstance(outcome, Expansion) and plan.cuts:
        # The sum changes and only its truncation does not, while a cut's words must stay as they were.
        home = _cut_at(plan, kernel, instruction)
        if any(_cut_at(plan, kernel, reader) is not home for reader in readers_of(instruction, kernel)):
            return "a cut's boundary lies between it and its truncation"
    return outcome


def _cut_at(plan: Plan, kernel: Kernel, instruction: Instruction) -> Cut | None:
    return next((cut for cut in plan.cuts if kernel is plan.kernel and instruction.position in cut.range), None)


def _is_native(cut: Cut | None) -> bool:
    return cut is not None and cut.spec.body.is_native
