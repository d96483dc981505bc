"""Applying a recipe's rewrites to the statements that ZLUDA will still translate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.plan.cut import Cut, surviving_instructions
from splicer.plan.rewrites.helpers import Helpers
from splicer.plan.rewrites.model import Call, Expansion, Left, Match, Rewrite
from splicer.plan.rewrites.rounding import readers_of, without_flush
from splicer.plan.rewrites.rules import FLOAT_MODES, RULES, UPSTREAM, Use
from splicer.plan.rewrites.stock import REFUSED, objection_to
from splicer.plan.signature import SYMBOL_PREFIX
from splicer.ptx import Form, Instruction, Variable
from splicer.recipe import RewriteSpec
from splicer.support.errors import Diagnostic


def match_rewrites(
    entry: Kernel, cuts: Sequence[Cut], specs: Sequence[RewriteSpec], implied: Sequence[RewriteSpec] = ()
) -> list[Rewrite]:
    """In the recipe's order. Then come those of `implied` that it does not list, if they found anything to do."""
    rewrites = {spec.use: Rewrite(spec) for spec in specs}
    for spec in implied:
        rewrites.setdefault(spec.use, Rewrite(spec, is_implied=True))
    if not rewrites:
        return []
    module = entry.module
    helpers = Helpers({*module.names, *(SYMBOL_PREFIX + cut.name for cut in cuts)})
    reached = {entry.function, *called_functions(module, surviving_instructions(entry, cuts))}
    for function in module.functions.values():
        is_elsewhere = function not in reached
        active = [rewrites[use] for use in RULES if use in rewrites]
        if is_elsewhere:
            active = [rewrite for rewrite in active if RULES[rewrite.spec.use].whole_module and not rewrite.is_implied]
        if not active or not function.body_span:
            continue
        if function is entry.function:
            matcher = _FunctionMatcher(entry, cuts, helpers, is_elsewhere)
        else:
            matcher = _FunctionMatcher(Kernel(function), (), helpers, is_elsewhere)
        for instruction in function.body.instructions:
            matcher.offer(instruction, active)
    return [rewrite for rewrite in rewrites.values() if not rewrite.is_implied or rewrite.matches or rewrite.left]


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
    """One for each form that stock ZLUDA will still refuse or mistranslate."""
    left = next((rewrite.left for rewrite in rewrites if rewrite.spec.use == UPSTREAM), [])
    first_of_form: dict[Form, Left] = {one.instruction.form: one for one in reversed(left)}
    for one in reversed(first_of_form.values()):
        objection = objection_to(one.instruction) or REFUSED
        message = f"stock ZLUDA {objection.describe(one.instruction.form)}, and `upstream` leaves it: {one.reason}"
        code = "still-mistranslated" if objection.fault else "still-refused"
        hint = "take it into a cut, and write the body by hand if the lifter refuses it there"
        yield Diagnostic(code, message, one.instruction.span, hint)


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
            if rewrite.spec.use == UPSTREAM and self._exits_from_a_call(instruction):
                declined.append((rewrite, "it is in a called function"))
                continue
            if not RULES[rewrite.spec.use].concerns(instruction):
                continue
            cut = self._cut_at(instruction)
            if cut and cut.spec.body.is_native:
                rewrite.in_cuts += 1
                return
            outcome = self._replacement(instruction, rewrite.spec)
            if isinstance(outcome, Expansion) and rewrite.spec.use == "roundf" and _has_float_modes(rewrites):
                outcome = without_flush(outcome)
            if not isinstance(outcome, str):
                rewrite.matches.append(Match(instruction, self.kernel.function, outcome, self.is_elsewhere))
                return
            declined.append((rewrite, outcome))
        for rewrite, reason in declined:
            rewrite.left.append(Left(instruction, reason))

    def _replacement(self, instruction: Instruction, spec: RewriteSpec) -> Call | Expansion | str:
        if self._cut_at(instruction) and any(isinstance(atom, Variable) for atom in instruction.atoms):
            return 'it names a variable inside a cut with `body = "ptx"`'
        outcome = RULES[spec.use].apply(instruction, self.kernel)
        if isinstance(outcome, Use):
            return self.helpers.call(instruction, self.kernel, spec)
        if spec.use == "roundf" and isinstance(outcome, Expansion) and self.cuts:
            # The sum changes and only its truncation does not, while a cut's words must stay as they were.
            home = self._cut_at(instruction)
            if any(self._cut_at(reader) is not home for reader in readers_of(instruction, self.kernel)):
                return "a cut's boundary lies between it and its truncation"
        return outcome

    def _exits_from_a_call(self, instruction: Instruction) -> bool:
        """Stock ZLUDA takes `exit` only in an entry."""
        return instruction.form.opcode == "exit" and not self.kernel.function.is_entry and not self.is_elsewhere

    def _cut_at(self, instruction: Instruction) -> Cut | None:
        return next((cut for cut in self.cuts if instruction.position in cut.range), None)


def _has_float_modes(rewrites: Sequence[Rewrite]) -> bool:
    return any(rewrite.spec.use == FLOAT_MODES for rewrite in rewrites)
