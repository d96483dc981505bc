"""Each of a recipe's anchors, carried to the new build."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.plan import Cut, Plan
from splicer.plan.declared import visible_registers
from splicer.plan.resolve import resolve_range
from splicer.ptx import Register
from splicer.rebase.alignment import Alignment, Mismatch
from splicer.rebase.places import phase_in_new, phases_in_new, position_in_new, range_in_new
from splicer.rebase.value_names import behaviour
from splicer.recipe import CutSpec, StageSpec
from splicer.support.errors import Diagnostic, Refused

Anchor = int | str | Sequence[int] | Sequence[str]

_HINT = "find the place with `splice phases` or `splice diff`, and write this anchor anew"


@dataclass(frozen=True)
class Moved:
    """A key of a `cut` or `stage` table, named `name`, or of the `expect` table."""

    table: str
    name: str | None
    key: str
    old: Anchor
    new: Anchor


@dataclass
class Carried:
    moves: list[Moved] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)


def carry(plan: Plan, kernel: Kernel) -> Carried:
    """Refuses, naming every anchor that failed, unless all are certain."""
    carrier = _Carrier(plan, kernel)
    for cut in plan.cuts:
        with carrier.attempt():
            carrier.cut(cut)
    for stage in plan.recipe.stages:
        with carrier.attempt():
            carrier.stage(stage)
    if carrier.problems:
        raise Refused.because(carrier.problems)
    for key, count in plan.recipe.expect.items():
        now = kernel.counts(key)[0]
        carrier.carried.moves.append(Moved("expect", None, key, count, now))
    return carrier.carried


class _Carrier:
    def __init__(self, plan: Plan, kernel: Kernel) -> None:
        self.plan = plan
        self.kernel = kernel
        self.alignment = Alignment(plan.kernel, kernel)
        self.carried = Carried()
        self.problems: list[Diagnostic] = []

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self.problems += refusal.diagnostics

    def cut(self, cut: Cut) -> None:
        spec = cut.spec
        new = self._range(cut)
        # A hand-written body relies on the words' order even where the recipe leaves it to the analysis.
        is_by_hand = spec.body.is_hand_written
        inputs = self._words(cut, new, "live_in") if is_by_hand or spec.live_in is not None else {}
        outputs = self._words(cut, new, "live_out") if is_by_hand or spec.live_out is not None else {}
        if spec.environment:
            self._move(spec, "environment", spec.environment, list(map(self._variable, spec.environment)))
        if spec.scalars and (withheld := spec.scalars.not_passed):
            renamed = {old.name: now.name for old, now in inputs.items()}
            self._move(spec, "not_passed", withheld, [renamed.get(name, name) for name in withheld])
        if spec.scalars and (scratch := spec.scalars.scratch):
            self._move(spec, "scratch.array", scratch.array, self._variable(scratch.array))
        if is_by_hand:
            self._check_body(cut, new, inputs, outputs)

    def stage(self, spec: StageSpec) -> None:
        if spec.phase is not None:
            with _anchor(spec, "phase"):
                self._move(spec, "phase", spec.phase, phase_in_new(self.alignment, spec.phase))
            return
        stage = next(stage for stage in self.plan.stages if stage.name == spec.name)
        with _anchor(spec, "line"):
            position = position_in_new(self.alignment, stage.position, stage.registers)
        with _anchor(spec, "registers"):
            found = self.alignment.registers(stage.registers, stage.position, self._written_before(position), position)
        self._move(spec, "line", stage.line, self.kernel.statements[position - 1].last_line)
        self._move(spec, "registers", spec.registers, _names(found))

    def _range(self, cut: Cut) -> Range:
        spec = cut.spec
        if spec.lines:
            with _anchor(spec, "lines"):
                found = range_in_new(self.alignment, cut.range)
            self._move(spec, "lines", spec.lines, found.lines)
            return found
        if spec.phases is None:
            return Range.whole(self.kernel)
        with _anchor(spec, "phases"):
            phases = phases_in_new(self.alignment, *spec.phases)
        self._move(spec, "phases", spec.phases, phases)
        return resolve_range(self.kernel, phases, None, None).range

    def _words(self, cut: Cut, new: Range, key: str) -> dict[Register, Register]:
        """The counterpart of each register that crosses one end of a cut."""
        listed: list[Register] = getattr(cut, key)
        exact = getattr(cut.range, key)
        new_exact = getattr(new, key)
        crossing = list(dict.fromkeys([*listed, *exact]))
        if key == "live_in":
            at = cut.range.instructions[0].position
            new_at = new.instructions[0].position
        else:
            at = cut.range.continuation
            new_at = new.continuation
        with _anchor(cut.spec, key):
            candidates = new_exact if len(crossing) == len(exact) else {*new_exact, *self._written_before(new_at)}
            found = dict(zip(crossing, self.alignment.registers(crossing, at, candidates, new_at), strict=True))
            if extra := sorted(set(new_exact).difference(found.values()), key=new_exact.index):
                raise Mismatch(f"in the new build {extra[0]} crosses too, and stands for nothing in the old")
        if key in cut.spec.table or [found[register] for register in exact] != new_exact:
            self._move(cut.spec, key, _names(listed), _names([found[register] for register in listed]))
        return found

    def _written_before(self, position: int) -> set[Register]:
        return self.kernel.definitions.may_hold_value(visible_registers(self.kernel, position).values(), position)

    def _variable(self, name: str) -> str:
        """One that the kernel does not use keeps its name."""
        identity = next((known for old, known in self.alignment.old.variables.items() if old.name == name), None)
        return next((new.name for new, known in self.alignment.new.variables.items() if known == identity), name)

    def _check_body(
        self, cut: Cut, new: Range, inputs: dict[Register, Register], outputs: dict[Register, Register]
    ) -> None:
        def agree(in_full: bool) -> bool:
            table: dict[Hashable, int] = {}
            before = behaviour(self.alignment.old, cut.range, inputs, outputs, table, in_full=in_full)
            after = behaviour(self.alignment.new, new, inputs.values(), outputs.values(), table, in_full=in_full)
            return before == after

        if agree(in_full=True):
            return
        with _anchor(cut.spec, cut.spec.body):
            if not agree(in_full=False):
                raise Mismatch("lines {} to {} of the new build compute something else".format(*new.lines))
        message = f"the new build works out the addresses or branches in `{cut.name}` differently"
        hint = "its body was written for the old ones, so run `splice verify` on the new recipe"
        self.carried.warnings.append(Diagnostic("body-unproven", message, cut.spec.table.span(cut.spec.body), hint))

    def _move(self, spec: CutSpec | StageSpec, key: str, old: Anchor, new: Anchor) -> None:
        self.carried.moves.append(Moved(_kind(spec), spec.name, key, old, new))


@contextmanager
def _anchor(spec: CutSpec | StageSpec, key: str) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        raise Refused(
            f"cannot carry `{key}` of the {_kind(spec)} `{spec.name}`: {mismatch}",
            spec.table.span(key if key in spec.table else None),
            code="uncertain-anchor",
            hint=_HINT,
            related=[(mismatch.at.span, "this one")] if mismatch.at else (),
        ) from None


def _kind(spec: CutSpec | StageSpec) -> str:
    return "cut" if isinstance(spec, CutSpec) else "stage"


def _names(registers: Sequence[Register]) -> list[str]:
    return [register.name for register in registers]
