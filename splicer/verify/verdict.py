"""What a comparison found."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from splicer.recipe.template import Tolerance
from splicer.run import Outcome
from splicer.run.interface import Cost
from splicer.support.errors import Diagnostic, Exit, Inconclusive
from splicer.support.source import Span

if TYPE_CHECKING:
    from splicer.run.hip.runs import CardTiming
    from splicer.run.rdna.code_object import CodeObject

IDENTICAL = "identical"
DIFFERENT = "different"
INCONCLUSIVE = "inconclusive"
WITHIN_TOLERANCE = "within-tolerance"
# What ran, or what showed a difference.
MACHINE = "machine"
BITCODE = "bitcode"


@dataclass(frozen=True)
class Difference:
    """One way in which the sides disagree, at the first place where they do. What is not known is None.

    `kind` is `register`, `memory`, `calls`, `fault`, `warning` or `weights`. Blocks count from 0, x fastest.
    """

    kind: str
    message: str
    span: Span | None = None
    cut: str | None = None
    stage: str | None = None
    register: str | None = None
    block: int | None = None
    warp: int | None = None
    lane: int | None = None
    call: int | None = None  # how often that thread had made the call before
    buffer: str | None = None
    offset: int | None = None
    expected: str | None = None  # bits, in hexadecimal
    found: str | None = None
    ulps: float | None = None
    count: int | None = None  # of the values or bytes that differ
    level: str = BITCODE

    @property
    def is_numeric(self) -> bool:
        """Whether another rounding could have caused it."""
        return self.kind in ("register", "memory", "calls")

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic(f"different-{self.kind}", self.message, self.span)

    def to_json(self) -> dict[str, object]:
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "span"}
        return {**values, "file": self.span and self.span.source.name, "line": self.span and self.span.line}


@dataclass(frozen=True)
class Distance:
    """How far one output is from the original's. `psnr` is in dB, and infinite if no value differs."""

    output: str
    elements: int
    differing: int
    ulps: float
    psnr: float

    def is_within(self, tolerance: Tolerance) -> bool:
        is_near = tolerance.ulps is None or self.ulps <= tolerance.ulps
        return is_near and (tolerance.psnr is None or self.psnr >= tolerance.psnr)

    def __str__(self) -> str:
        measures = f", by at most {self.ulps:,.0f} ulps, at a PSNR of {self.psnr:.1f} dB" if self.differing else ""
        return f"in `{self.output}`, {self.differing:,} of {self.elements:,} values differ{measures}"

    def to_json(self) -> dict[str, object]:
        """JSON has no infinity, so that is null."""
        measures = {
            name: value if math.isfinite(value) else None for name, value in (("ulps", self.ulps), ("psnr", self.psnr))
        }
        return {**asdict(self), **measures, "message": str(self)}


@dataclass(frozen=True)
class MachineRun:
    """One that does not ship was compiled for the verdict alone. `cost` is None if it faulted."""

    code: "CodeObject"
    is_shipped: bool
    cost: Cost | None


@dataclass
class Verdict:
    """Differences come earliest first. A doubt is a reason why agreement would prove nothing."""

    differences: list[Difference] = field(default_factory=list)
    doubts: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)  # from the checks, and true of the original too
    assumptions: list[str] = field(default_factory=list)
    comparisons: list[str] = field(default_factory=list)  # what ran against what
    memory_bytes: int = 0
    written_bytes: int = 0  # those of `memory_bytes` that the original changed
    register_bytes: int = 0
    calls: Counter[str] = field(default_factory=Counter)  # by cut, one for each warp
    # By cut and register, for those that are wrong: how many values were, in each of the 32 lanes.
    wrong_lanes: dict[str, dict[str, NDArray[np.intp]]] = field(default_factory=dict, repr=False)
    # The original's run and the splice's, if there was a launch and both got through it.
    outcomes: tuple[Outcome, Outcome] | None = field(default=None, repr=False)
    tolerance: Tolerance | None = None  # with one, agreement is never called identical
    distances: list[Distance] = field(default_factory=list)
    machine_runs: list[MachineRun] = field(default_factory=list, repr=False)  # the launch, or each cut alone
    lacks_machine_code: bool = False  # for some trial; a warning says why
    timing: "CardTiming | None" = None  # on an AMD GPU

    @property
    def level(self) -> str | None:
        """None if nothing ran."""
        if self.machine_runs and not self.lacks_machine_code:
            return MACHINE
        return BITCODE if self.compared_bytes or self.differences else None

    @property
    def cost(self) -> dict[str, int] | None:
        """Summed over the machine runs, if every one got to its end."""
        costs = [run.cost.to_json() for run in self.machine_runs if run.cost]
        if self.level != MACHINE or len(costs) < len(self.machine_runs):
            return None
        return {key: sum(cost[key] for cost in costs) for key in costs[0]}

    @property
    def compared_bytes(self) -> int:
        return self.memory_bytes + self.register_bytes

    @property
    def name(self) -> str:
        if self.differences:
            return DIFFERENT
        if self.doubts or not self.compared_bytes:
            return INCONCLUSIVE
        return WITHIN_TOLERANCE if self.tolerance else IDENTICAL

    @property
    def exit_code(self) -> Exit:
        return {DIFFERENT: Exit.FAILED, INCONCLUSIVE: Exit.INCONCLUSIVE}.get(self.name, Exit.DONE)

    @contextmanager
    def doubting_if_inconclusive(self) -> Iterator[None]:
        """What cannot be run or modelled ends the block, and becomes a doubt."""
        try:
            yield
        except Inconclusive as reason:
            self.doubts += reason.diagnostics

    def excuse(self, code: str, reason: str, hint: str | None = None, *, start: int = 0) -> None:
        """Turn numeric differences, from `start` on, into a doubt: something other than the splice can explain them."""
        excused = [difference for difference in self.differences[start:] if difference.is_numeric]
        if excused:
            self.differences = [difference for difference in self.differences if difference not in excused]
            self.doubts.append(Diagnostic(code, f"{reason}: {excused[0].message}", excused[0].span, hint))

    def to_json(self) -> dict[str, object]:
        return {
            "ok": self.exit_code is Exit.DONE,
            "verdict": self.name,
            "level": self.level,
            "cost": self.cost,
            "timing": self.timing.to_json() if self.timing else None,
            "compared_bytes": self.compared_bytes,
            "memory_bytes": self.memory_bytes,
            "written_bytes": self.written_bytes,
            "register_bytes": self.register_bytes,
            "calls": dict(self.calls),
            "comparisons": self.comparisons,
            "assumptions": self.assumptions,
            "first_difference": self.differences[0].to_json() if self.differences else None,
            "differences": [difference.to_json() for difference in self.differences],
            "tolerance": self.tolerance and asdict(self.tolerance),
            "distances": [distance.to_json() for distance in self.distances],
            "problems": [doubt.to_json() for doubt in self.doubts],
            "warnings": [warning.to_json() for warning in self.warnings],
        }
