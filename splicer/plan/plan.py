"""A recipe resolved against its kernel: its cuts and rewrites, or its problems."""

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path

from splicer.analysis.kernel import Kernel
from splicer.analysis.uniformity import BlockShape
from splicer.launch import Launch
from splicer.plan.cut import Cut, Facts
from splicer.plan.probes.stages import Stage, stages_of
from splicer.plan.rewrites import UPSTREAM, Call, Rewrite
from splicer.recipe import KernelFile, Recipe
from splicer.support.errors import Diagnostic, Refused


@dataclass(frozen=True)
class ZludaSetup:
    """The compiler that is to take the spliced PTX. Unless one is named, that is d4r's fork."""

    is_named: bool = False
    is_stock: bool = False
    accuracy: bool = False

    @property
    def ignores_ftz(self) -> bool:
        """Whether it flushes every f32 subnormal, whatever the PTX says."""
        return not self.is_stock and not self.accuracy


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
    zluda: ZludaSetup = field(default_factory=ZludaSetup)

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

    @property
    def is_for_stock(self) -> bool:
        """Whether the spliced PTX has to suit stock ZLUDA."""
        return self.zluda.is_stock or any(spec.use == UPSTREAM for spec in self.recipe.rewrites)

    @property
    def goes_through_zluda(self) -> bool:
        """A template never does, and a native cut of the whole entry only if a ZLUDA is named."""
        if self.recipe.template:
            return False
        return self.zluda.is_named or not any(cut.spec.whole and cut.spec.body.is_native for cut in self.cuts)

    @cached_property
    def stages(self) -> list[Stage]:
        return stages_of(self.kernel, self.recipe)

    @property
    def stated_threads(self) -> int | None:
        """The most threads in a block, if the PTX says."""
        tuning = self.kernel.function.header.tuning
        bounds = tuning.get("reqntid") or tuning.get("maxntid")
        return prod(bounds) if bounds else None

    @property
    def block(self) -> BlockShape | None:
        """The shape that its native bodies are built for. A template is launched in a shape of its own."""
        has_bodies = any(cut.spec.body.is_native for cut in self.cuts) and not self.recipe.template
        return self.facts.shape if has_bodies else None

    def require_safe(self) -> "Plan":
        if self.problems:
            raise Refused.because(self.problems)
        return self
