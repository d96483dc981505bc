"""Applying a recipe's rewrites to the statements that ZLUDA will still translate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.plan.cut import Cut, surviving_instructions
from splicer.plan.rewrites.helpers import Helpers
from splicer.plan.rewrites.model import Call, Expansion, Left, Match, Rewrite
from splicer.plan.rewrites.rounding import readers_of
from splicer.plan.rewrites.rules import RULES, Use
from splicer.plan.signature import SYMBOL_PREFIX
from splicer.ptx import Form, Instruction
from splicer.recipe import RewriteSpec
from splicer.support.errors import Diagnostic


def match_rewrites(entry: Kernel, cuts: Sequence[Cut], specs: Sequence[RewriteSpec]) -> list[Rewrite]:
    """In the recipe's order."""
    rewrites = {spec.use: Rewrite(spec) for spec in specs}
    if not rewrites:
        return []
    module = entry.module
    helpers = Helpers({*module.names, *(SYMBOL_PREFIX + cut.name for cut in cuts)})
    reached = {entry.function, *called_functions(module, surviving_instructions(entry, cuts))}
    for function in module.functions.values():
        is_elsewhere = function not in reached
        active = [rewrites[use] for use in RULES if use in rewrites]
        if is_elsewhere:
            active = [rewrite for rewrite in active if RULES[rewrite.spec.use].whole_module]
        if not active or not function.body_span:
            continue
        if function is entry.function:
            matcher = _FunctionMatcher(entry, cuts, helpers, is_elsewhere)
        else:
            matcher = _FunctionMatcher(Kernel(function), (), helpers, is_elsewhere)
        for instruction in function.body.instructions:
            matcher.offer(instruction, active)
    return list(rewrites.values())


def rewrite_problems(rewrites: Sequence[Rewrite]) -> Iterator[Diagnostic]:
    for rewrite in rewrites:
        spec = rewrite.spec
        matched = len(rewrite.own)
        if spec.count is not None and spec.count != matched:
            message = f"the recipe expects `{spec.use}` to match {spec.count} statements, but it matches {matched}"
            hint = "statements inside a native cut do not count" if rewrite.in_cuts else "is this another version?"
            left = tuple((left.instruction.span, f"left: {left.reason}") for left in rewrite.left[:3])
            yield Diagnostic("unexpected-count", message, spec.table.span("count"), hint, left)


def rewrite_warnings(rewrites: Sequence[Rewrite]) -> Iterator[Diagnostic]:
    """One for each form that keeps stock ZLUDA from taking the module."""
    left = next((rewrite.left for rewrite in rewrites if rewrite.spec.use == "upstream"), [])
    first_of_form: dict[Form, Left] = {one.instruction.form: one for one in reversed(left)}
    for one in reversed(first_of_form.values()):
        message = f"stock ZLUDA refuses `{one.instruction.form}`, and `upstream` leaves it: {one.reason}"
        yield Diagnostic("still-refused", message, one.instruction.span, "build with d4r's `d4r_emit` instead")


@dataclass(frozen=True)
class _FunctionMatcher:
    """`cuts` are those in this function, so only the entry has any."""

    kernel: Kernel
    cuts: Sequence[Cut]
    helpers: Helpers
    is_elsewhere: bool

    def offer(self, instruction: Instruction, rewrites: Sequence[Rewrite]) -> None:
        """The first rewrite that can take it does. If none can, each that it concerns says why."""
        declined = []
        for rewrite in rewrites:
            if not RULES[rewrite.spec.use].concerns(instruction):
                continue
            cut = self._cut_at(instruction)
            if cut and cut.spec.body.is_native:
                rewrite.in_cuts += 1
                return
            outcome = self._replacement(instruction, rewrite.spec)
            if not isinstance(outcome, str):
                rewrite.matches.append(Match(instruction, self.kernel.function, outcome, self.is_elsewhere))
                return
            declined.append((rewrite, outcome))
        for rewrite, reason in declined:
            rewrite.left.append(Left(instruction, reason))

    def _replacement(self, instruction: Instruction, spec: RewriteSpec) -> Call | Expansion | str:
        outcome = RULES[spec.use].apply(instruction, self.kernel)
        if isinstance(outcome, Use):
            return self.helpers.call(instruction, self.kernel, spec)
        if spec.use == "roundf" and isinstance(outcome, Expansion) and self.cuts:
            # The sum changes and only its truncation does not, while a cut's words must stay as they were.
            home = self._cut_at(instruction)
            if any(self._cut_at(reader) is not home for reader in readers_of(instruction, self.kernel)):
                return "a cut's boundary lies between it and its truncation"
        return outcome

    def _cut_at(self, instruction: Instruction) -> Cut | None:
        return next((cut for cut in self.cuts if instruction.position in cut.range), None)
