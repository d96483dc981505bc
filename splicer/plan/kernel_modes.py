"""The float modes that a spliced kernel will have under ZLUDA, and how its call sites ask for them."""

import re
from collections.abc import Iterable, Iterator

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.plan.cut import surviving_instructions
from splicer.plan.float_modes import (
    FLUSHED,
    ROUNDING_MODES,
    Demand,
    FloatMode,
    demands_of,
    disputed_modes,
    ieee_demand,
    modes_of_body,
    modes_used,
)
from splicer.plan.plan import Plan
from splicer.plan.rewrites import Expansion
from splicer.ptx import Form, Function, Instruction, is_float
from splicer.support.errors import SpliceError

_UNUSUAL_MODE = re.compile(r"\.(?:r[zmp]|ftz)\b")

# Each demand, with the first instruction of each form that makes it.
Demanders = dict[Demand, dict[Form, Instruction]]


class KernelModes:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._replacements = {m.instruction: m.replacement for rewrite in plan.rewrites for m in rewrite.matches}
        self._instructions = self._reached(plan.kernel, surviving_instructions(plan.kernel, plan.cuts))
        self._demanders = self._collect(self._instructions)
        # ZLUDA flushes even where it should not if nothing asks, so under `upstream` the PTX itself has needs.
        self.needed_by_ptx: set[FloatMode] = set()
        if plan.is_for_stock:
            for form in {instruction.form for instruction in self._instructions}:
                self.needed_by_ptx |= set() if "ftz" in form else modes_used(form)
        self._needed = set(self.needed_by_ptx)
        for cut in (*plan.cuts, *plan.helpers):
            self._needed |= modes_of_body(cut)
        if plan.zluda.ignores_ftz and not plan.is_for_stock:  # no request can be met
            self._needed.discard(FloatMode.F32_SUBNORMALS)

    def requests(self, wanted: Iterable[FloatMode]) -> list[str]:
        """The forms of dead instructions that ask for IEEE's value of these modes, as far as they may."""
        modes = set(filter(self._may_ask_for, wanted))
        forms = []
        if {FloatMode.OTHER_SUBNORMALS, FloatMode.OTHER_ROUNDING} <= modes:
            forms.append("add.rn.f16x2")
        if FloatMode.F32_ROUNDING in modes:
            forms.append("add.rn.f32" if FloatMode.F32_SUBNORMALS in modes else "cvt.rn.f32.u32")
        return forms

    @property
    def wants_rewrite(self) -> bool:
        """Whether `float-modes` is to be applied unasked.

        For stock ZLUDA that is whenever a mode is disputed. For d4r's it is where our calls alone would dispute one.
        """
        own = set(self._heeded(self._demanders))
        with_calls = own | set(map(ieee_demand, self._needed))
        if self._plan.is_for_stock:
            return bool(disputed_modes(self._demanders.keys() | with_calls)) or any(map(_is_directed, own))
        return not self._causes(self._demanders, ()) and bool(disputed_modes(with_calls))

    def strict_causes(self) -> list[Instruction]:
        """The first use of each form that makes the module strict-FP."""
        if not self._plan.goes_through_zluda:
            return []
        causes = self._causes(self._demanders, self._needed)
        if not self._plan.zluda.is_stock:  # which is given nothing but the entry and what it calls
            for function in self._plan.kernel.module.functions.values():
                if function is not self._plan.kernel.function:
                    causes += self._causes(self._demanders_in(function), ())
        first: dict[Form, Instruction] = {}
        for instruction in causes:
            first.setdefault(instruction.form, instruction)
        return list(first.values())

    def subnormals(self) -> str | None:
        """What becomes of them on the GPU, if the kernel has floats."""
        plan = self._plan
        forms = {instruction.form for instruction in (*plan.kernel.body.instructions, *self._instructions)}
        if not any(is_float(name) for form in forms for name in form.types):
            return None
        if not plan.goes_through_zluda or not plan.zluda.ignores_ftz:
            return "subnormals are kept or flushed as the PTX says, in the bodies too"
        flushed = "without --accuracy d4r's ZLUDA flushes every f32 subnormal, in the bodies too"
        if any("ftz" in form for form in forms):
            return f"{flushed}; this run flushed only where `.ftz` says, so such values may differ on the GPU"
        return f"{flushed}; this run kept them, so such values may differ on the GPU"

    def _may_ask_for(self, mode: FloatMode) -> bool:
        """A call site starts no dispute that no code needs."""
        is_taken = any(demand.mode is mode and not demand.is_ieee for demand in self._demanders)
        return not is_taken or mode in self._needed or mode in disputed_modes(self._demanders)

    def _causes(self, demanders: Demanders, needed: Iterable[FloatMode]) -> list[Instruction]:
        heeded = list(self._heeded(demanders))
        disputed = disputed_modes([*heeded, *map(ieee_demand, needed)])
        causes: list[Instruction] = []
        for demand in heeded:
            # d4r's fork goes strict for a directed rounding even if nothing disputes it.
            is_enough = _is_directed(demand) and not self._plan.zluda.is_stock
            if is_enough or (demand.mode in disputed and not demand.is_ieee):
                causes += demanders[demand].values()
        return sorted(causes, key=lambda instruction: instruction.start)

    def _heeded(self, demands: Iterable[Demand]) -> Iterator[Demand]:
        ignored = Demand(FloatMode.F32_SUBNORMALS, FLUSHED) if self._plan.zluda.ignores_ftz else None
        return (demand for demand in demands if demand != ignored)

    def _demanders_in(self, function: Function) -> Demanders:
        """Another function is parsed only if its text has an unusual mode, and a fault in it is not the entry's."""
        if not function.body_span or not _UNUSUAL_MODE.search(function.span.text):
            return {}
        try:
            return self._collect(self._reached(Kernel(function), function.body.instructions))
        except SpliceError:
            return {}

    def _reached(self, kernel: Kernel, instructions: list[Instruction]) -> list[Instruction]:
        """Those that can run, and all in the functions that they call."""
        dead: set[Instruction] = set()
        for block in set(kernel.flow.blocks) - kernel.flow.reachable:
            dead.update(block.instructions)
        live = [instruction for instruction in instructions if instruction not in dead]
        for function in called_functions(kernel.module, live):
            live += function.body.instructions
        return live

    def _collect(self, instructions: Iterable[Instruction]) -> Demanders:
        demanders: Demanders = {}
        for instruction in instructions:
            replacement = self._replacements.get(instruction)
            form = instruction.form if replacement is None else None
            if isinstance(replacement, Expansion):
                form = replacement.float_form
            for demand in demands_of(form) if form else ():
                demanders.setdefault(demand, {}).setdefault(instruction.form, instruction)
        return demanders


def _is_directed(demand: Demand) -> bool:
    return demand.mode in ROUNDING_MODES and not demand.is_ieee
