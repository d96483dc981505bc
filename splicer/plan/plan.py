"""A recipe resolved against its kernel: its cuts and rewrites, or its problems."""

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path

from splicer.analysis.kernel import Kernel
from splicer.launch import Launch
from splicer.plan.cut import Cut, Facts
from splicer.plan.probes.stages import Stage, stages_of
from splicer.plan.rewrites import Call, Rewrite
from splicer.recipe import KernelFile, Recipe
from splicer.support.errors import Diagnostic, Refused


@dataclass(eq=False)
class Plan:
    """With problems, `cuts` holds only those whose range is safe."""

    recipe: Recipe
    origin: KernelFile
    facts: Facts
    launch: Launch | None
    cuts: list[Cut] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    problems: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def kernel(self) -> Kernel:
        return self.facts.kernel

    @property
    def inputs(self) -> list[Path]:
        """The files that it was read from: none may be overwritten."""
        return [*self.recipe.inputs, self.origin.path, *(self.launch.files if self.launch else ())]

    @property
    def calls(self) -> list[Call]:
        """Every call that the rewrites make to a helper."""
        return [call for rewrite in self.rewrites for call in rewrite.calls]

    @property
    def helpers(self) -> list[Cut]:
        """What the rewrites call: cuts of one instruction, each in a kernel of its own."""
        return list(dict.fromkeys(call.helper for call in self.calls))

    @cached_property
    def stages(self) -> list[Stage]:
        return stages_of(self.kernel, self.recipe)

    @property
    def stated_threads(self) -> int | None:
        """The most threads in a block, if the PTX says."""
        tuning = self.kernel.function.header.tuning
        bounds = tuning.get("reqntid") or tuning.get("maxntid")
        return prod(bounds) if bounds else None

    def require_safe(self) -> "Plan":
        if self.problems:
            raise Refused.because(self.problems)
        return self
