"""A build's warnings: its plan's, its bodies', and those that only its machine code shows."""

from collections.abc import Iterator
from dataclasses import replace

from splicer.link.code_objects import FinalCode, GeneratedCode
from splicer.link.linked import Linked
from splicer.plan import Plan
from splicer.plan.shared_memory import launch_warnings
from splicer.support.errors import Diagnostic
from splicer.support.file_names import code_object_name
from splicer.support.gpus import TOO_MUCH_SHARED


def build_warnings(linked: Linked, code: GeneratedCode, final: FinalCode) -> list[Diagnostic]:
    warnings = list(linked.plan.warnings)
    for body in linked.bodies.values():
        warnings += body.notes
    warnings += _outlined(linked)
    if final.code_object is None:
        warnings += _missing_libraries(linked, code)
    if not linked.is_served:
        warnings += _dropped_shared(linked, code)
    warnings += _added_scratch(code, final)
    warnings += _too_much_lds(linked.plan, code)
    return warnings


def _outlined(linked: Linked) -> Iterator[Diagnostic]:
    for name in linked.outlined:
        message = f"`{name}` does not compile inside this strict-FP kernel, so it stays a call and may use scratch"
        yield Diagnostic("outlined", message, hint="remove the instructions that force strict-FP")


def _added_scratch(code: GeneratedCode, final: FinalCode) -> Iterator[Diagnostic]:
    alone = max((each.cost()["scratch_bytes"] for each in code.cuts.values()), default=None)
    together = final.translated.cost()["scratch_bytes"] if final.translated else 0
    if alone is not None and together > alone:
        message = f"the final kernel has {together:,} bytes of scratch, where no body alone has more than {alone:,}"
        yield Diagnostic("added-scratch", message, hint="what stays live across a cut takes registers; widen the cut")


def _missing_libraries(linked: Linked, code: GeneratedCode) -> Iterator[Diagnostic]:
    if not code.libraries.missing or not any(cut.spec.whole for cut in linked.native_cuts):
        return
    warning = code.libraries.explain(f"all is built but {code_object_name(linked.plan.kernel.name)}")
    if linked.is_served:  # so ZLUDA is no way out
        warning = replace(warning, hint="install rocm-device-libs or the HIP SDK, and set ROCM_PATH or HIP_PATH")
    yield warning


def _dropped_shared(linked: Linked, code: GeneratedCode) -> Iterator[Diagnostic]:
    for cut in linked.native_cuts:
        its_code = code.cuts[cut.name]
        arrays = [variable for variable in cut.signature.environment if variable.space == "shared" and variable.size]
        if arrays and its_code.touches_lds and not its_code.cost()["lds_bytes"]:
            message = f"`{cut.name}` uses shared memory but not the address of `{arrays[0]}`, which ZLUDA may drop"
            yield Diagnostic("dropped-shared", message, cut.spec.table.span("source"), "start from that word")


def _too_much_lds(plan: Plan, code: GeneratedCode) -> Iterator[Diagnostic]:
    """A template or a hand-written body has arrays of its own, which the plan cannot see."""
    if plan.launch and not any(warning.code == TOO_MUCH_SHARED for warning in plan.warnings):
        static = max((each.cost()["lds_bytes"] for each in code.cuts.values()), default=0)
        yield from launch_warnings(plan.launch, static)
