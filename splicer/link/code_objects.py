"""Linked bitcode to machine code, and to a code object where one can be made."""

from dataclasses import dataclass
from pathlib import Path

from splicer.analysis.uniformity import BlockShape
from splicer.link import d4r_emit, zoc
from splicer.link.bodies import undefined_in
from splicer.link.kernels import generate_callers, generate_kernels
from splicer.link.linked import Linked
from splicer.link.rocm import Libraries, libraries_for
from splicer.plan import Plan
from splicer.plan.traps import thread_bound
from splicer.support.errors import Refused
from splicer.toolchain.codegen import MachineCode, code_object
from splicer.toolchain.process import ToolError


@dataclass(frozen=True)
class GeneratedCode:
    """Each native cut's machine code, by name, and the libraries that went into it."""

    cuts: dict[str, MachineCode]
    libraries: Libraries


@dataclass(frozen=True)
class FinalCode:
    """`translated` is the code object's listing, if it came through ZLUDA."""

    code_object: bytes | None = None
    translated: MachineCode | None = None


def generate(linked: Linked) -> GeneratedCode:
    plan = linked.plan
    if linked.is_served:
        others = [name for name in linked.kernels if name != plan.kernel.name]
        code = generate_kernels(linked.bitcode, linked.gpu, uncounted=others)
        cuts = {cut.name: code for cut in linked.native_cuts}
    else:
        threads = thread_bound(plan)
        cuts = generate_callers(
            linked.native_cuts,
            linked.bitcode,
            linked.gpu,
            threads,
            is_strict=linked.is_strict,
            flushes_f32=linked.flushes_f32,
            block=_only_block(plan),
        )
    return GeneratedCode(cuts, libraries_for(undefined_in(linked.bitcode), linked.gpu))


def _only_block(plan: Plan) -> BlockShape | None:
    """Of a whole entry. A hand-written one may serve many shapes, unless its recipe names one."""
    is_bound = any(cut.spec.whole and (cut.spec.is_generated or plan.recipe.block) for cut in plan.cuts)
    return plan.block if is_bound else None


def finish(linked: Linked, code: GeneratedCode, zluda: Path | None) -> FinalCode:
    """The code object: ZLUDA's if there is one, or our own linker's where no PTX is left to translate."""
    if zluda and not linked.is_served:
        return _translated(linked, zluda)
    # Probes need the entry's PTX to start their records.
    whole = [cut for cut in linked.native_cuts if cut.spec.whole and not cut.records]
    if not whole or code.libraries.missing:
        return FinalCode()
    return FinalCode(code_object(code.cuts[whole[0].name], linked.gpu))


def _translated(linked: Linked, zluda: Path) -> FinalCode:
    plan = linked.plan
    gpu = linked.gpu
    entry = plan.kernel.name
    inlined = [body.signature.symbol for name, body in linked.bodies.items() if name not in linked.outlined]
    if not plan.zluda.is_stock:
        settings = d4r_emit.settings(gpu, plan.zluda.accuracy, thread_bound(plan))
        made = d4r_emit.translate(zluda, linked.spliced.text, linked.bitcode, gpu, settings, entry, inlined)
        return FinalCode(made.code_object, made.machine_code)
    try:
        ir = zoc.linked_ir(zluda, linked.spliced.text, gpu, entry)
    except ToolError:
        # zoc names no line, and for some faults no statement either.
        if foreseen := [warning for warning in plan.warnings if warning.code == "still-refused"]:
            raise Refused.because(foreseen) from None
        raise
    machine_code = zoc.finish(ir, linked.bitcode, gpu, entry, inlined)
    return FinalCode(code_object(machine_code, gpu), machine_code)
