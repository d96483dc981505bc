"""A cut resolved against its kernel. What only a build needs is worked out on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from splicer.analysis.addresses import Addresses
from splicer.analysis.invariants import Invariant, Invariants
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import unknown_instructions
from splicer.analysis.uniformity import BlockShape, Uniformity
from splicer.analysis.windows import implied_variables
from splicer.plan.probes.records import SLOT, Record
from splicer.plan.probes.stages import Stage
from splicer.plan.scalars import scalar_signature
from splicer.plan.signature import Signature, lay_out
from splicer.ptx import Instruction, Register, Variable
from splicer.recipe import CutSpec
from splicer.recipe.bodies import D4rSource
from splicer.support.errors import Diagnostic
from splicer.translate.refusals import lifting_problems


@dataclass(eq=False)
class Facts:
    """The analyses that a kernel's cuts share. `shape` is the block that it is launched with, if known."""

    kernel: Kernel
    shape: BlockShape | None

    @cached_property
    def uniformity(self) -> Uniformity:
        return Uniformity(self.kernel, self.shape)

    @cached_property
    def invariants(self) -> Invariants:
        return Invariants(self.kernel)

    @cached_property
    def addresses(self) -> Addresses:
        return Addresses(self.kernel)

    def obstacles(self, cut: Range, *, is_generated: bool) -> list[Diagnostic]:
        """What keeps a safe range from being cut."""
        unknown = unknown_instructions(cut)
        return unknown if unknown or not is_generated else lifting_problems(cut, lambda: self.uniformity)


@dataclass(eq=False)
class Cut:
    """`live_in` and `live_out` are in the recipe's order; the analysis's exact sets are on `range`."""

    spec: CutSpec
    facts: Facts
    range: Range
    live_in: list[Register]
    live_out: list[Register]
    extra_environment: list[Variable] = field(default_factory=list)
    widened_from: tuple[int, int] | None = None
    kernel_stages: Callable[[], list[Stage]] = list
    stages: list[Stage] = field(default_factory=list)  # those that this build's body is to report
    records: dict[str, Record] = field(default_factory=dict)  # in an oracle build, where each of `stages` goes
    externs: frozenset[str] = frozenset()  # the functions that its body leaves to the linker
    imitates: bool = (
        False  # its body never ships, so it may imitate the barriers, bulk copies and clocks that AMD lacks
    )

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def known_stages(self) -> list[Stage]:
        """All that lie in it or on its ends."""
        return [stage for stage in self.kernel_stages() if self.range.start <= stage.position <= self.range.end]

    @property
    def entry_position(self) -> int:
        return self.range.instructions[0].position

    @cached_property
    def recomputable_in(self) -> dict[Register, Invariant]:
        """Live-ins that derive from ids, constants and parameters. A generated body works them out itself."""
        return self._invariants(self.range.live_in, self.entry_position)

    @cached_property
    def recomputed_out(self) -> dict[Register, Invariant]:
        """Live-outs that the call site works out again, so that they need not cross."""
        if self.spec.scalars:  # whatever the body does not return
            return self._invariants([r for r in self.range.live_out if r not in self.live_out], self.range.continuation)
        is_free = self.spec.is_generated and self.spec.live_out is None
        return self._invariants(self.live_out, self.range.continuation) if is_free else {}

    def lifting_problems(self) -> list[Diagnostic]:
        return lifting_problems(self.range, lambda: self.facts.uniformity, imitates=self.imitates)

    def is_uniform(self, register: Register) -> bool:
        return self.facts.uniformity.is_uniform(register)

    @cached_property
    def signature(self) -> Signature:
        if isinstance(self.spec.body, D4rSource):
            windows = self._windows(self.live_in, self.entry_position)
            windows |= self._windows(self.live_out, self.range.continuation)
            return scalar_signature(self.spec, self.range, self.live_in, self.live_out, windows)
        recomputed = self.recomputable_in if self.spec.is_generated else {}
        inputs = [r for r in self.live_in if r not in recomputed or self.spec.live_in is not None]
        outputs = [register for register in self.live_out if register not in self.recomputed_out]
        arguments: list[Register | Variable] = [*inputs, *self._environment(recomputed)]
        if self.records:
            arguments.append(SLOT)
        return Signature(
            self.name,
            lay_out(arguments, self._windows(inputs, self.entry_position)),
            lay_out(outputs, self._windows(outputs, self.range.continuation)),
        )

    def _environment(self, recomputed: dict[Register, Invariant]) -> list[Variable]:
        """The variables whose addresses the body is given."""
        named = list(self.range.variables)
        for invariant in recomputed.values():
            named += invariant.variables
        if self.spec.body.is_native:
            named += self.range.variables_of_functions
        named += self.extra_environment
        environment = [variable for variable in dict.fromkeys(named) if self._must_be_passed(variable)]
        environment.sort(key=lambda variable: (variable.space != "param", variable.span.start, self._rank(variable)))
        if self.spec.body.is_native:
            environment += [variable for variable in implied_variables(self.range) if variable not in environment]
        return environment

    def _windows(self, registers: list[Register], position: int) -> dict[Register, str | None]:
        return {register: self._window(register, position) for register in registers}

    def _window(self, register: Register, position: int) -> str | None:
        if register.bits < 64 and (self.spec.scalars or not self.spec.body.is_native):
            return None
        return self.facts.addresses.window(register, position)

    def _must_be_passed(self, variable: Variable) -> bool:
        if variable.space == "param" and variable.declared_at >= 0:  # an argument of a call inside the cut
            return False
        # A PTX function sees the module's variables for itself.
        return self.spec.body.is_native or self.facts.kernel.module.variables.get(variable.name) is not variable

    def _rank(self, variable: Variable) -> int:
        return self.facts.kernel.function.parameter_offsets.get(variable, 0)

    def _invariants(self, registers: list[Register], position: int) -> dict[Register, Invariant]:
        found = {register: self.facts.invariants.of(register, position) for register in registers}
        return {register: invariant for register, invariant in found.items() if invariant}


def surviving_instructions(kernel: Kernel, cuts: Sequence[Cut]) -> list[Instruction]:
    """The entry's instructions that ZLUDA will still translate."""
    native: set[Instruction] = set()
    for cut in cuts:
        if cut.spec.body.is_native:
            native.update(cut.range.instructions)
    return [instruction for instruction in kernel.body.instructions if instruction not in native]
