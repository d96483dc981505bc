"""The sources that become `extra.bc`: each cut's header, and its body unless the user wrote one."""

from dataclasses import dataclass, field
from pathlib import Path

from splicer.emit.swin import template_assumptions, template_exports, template_source
from splicer.lift.pipeline import lift
from splicer.plan import Cut, Plan, Signature
from splicer.plan.exports import prep_name, weights_name
from splicer.plan.probes.records import FACTOR, SHIFT
from splicer.recipe.bodies import D4rSource, Generated, HandWritten, KeptPtx, SwinTemplate
from splicer.support.errors import Diagnostic
from splicer.support.file_names import header_name, source_name
from splicer.support.files import read_source
from splicer.support.gpus import Gpu
from splicer.support.templates import render


@dataclass(frozen=True)
class BodySource:
    """One translation unit. `main` is the name of one of `files`, or the path of the user's source."""

    signature: Signature
    header: str
    main: str | Path
    files: dict[str, str]
    include: tuple[Path, ...] = ()
    defines: dict[str, str] = field(default_factory=dict)
    lanes: str | None = None  # of a generated body: "renamed", "gathered", or "unchanged" when it has no mma
    notes: tuple[Diagnostic, ...] = ()
    assumptions: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()  # those that it defines
    buffers: tuple[str, ...] = ()  # the globals through which they pass data
    exports: dict[str, int] = field(default_factory=dict)  # by the names in `plan.exports`
    has_line_table: bool = False  # only in a copy that is compiled for a report


def cut_header(cut: Cut) -> str:
    probes = {"stages": cut.known_stages, "records": cut.records, "factor": FACTOR, "shift": SHIFT}
    template = "hip/scalars.h.j2" if cut.signature.is_scalar else "hip/cut.h.j2"
    return render(template, signature=cut.signature, lines=cut.range.lines, **probes)


def body_sources(plan: Plan, gpu: Gpu, *, accuracy: bool = False) -> dict[str, BodySource]:
    """By name, for each native cut and each helper of a rewrite."""
    native = [cut for cut in (*plan.cuts, *plan.helpers) if cut.spec.body.is_native]
    return {cut.name: body_source(cut, gpu, accuracy=accuracy) for cut in native}


def body_source(cut: Cut, gpu: Gpu, *, accuracy: bool = False) -> BodySource:
    match cut.spec.body:
        case Generated():
            return _lifted_source(cut, gpu)
        case D4rSource() as body:
            return _written_source(cut, body, _d4r_defines(cut, gpu, accuracy) | body.defines)
        case HandWritten() as body:
            return _written_source(cut, body, body.defines)
        case SwinTemplate() as body:
            return _swin_source(cut, body, gpu)
        case KeptPtx():
            raise ValueError(f"`{cut.name}` stays PTX, and has no source")


def _lifted_source(cut: Cut, gpu: Gpu) -> BodySource:
    header = header_name(cut.name)
    main = source_name(cut.name)
    files = {header: cut_header(cut)}
    lifted = lift(cut, gpu)
    files[main] = lifted.text
    return BodySource(
        cut.signature, header, main, files, lanes=lifted.lanes, notes=lifted.notes, assumptions=lifted.assumptions
    )


def _written_source(cut: Cut, body: HandWritten, defines: dict[str, str]) -> BodySource:
    header = header_name(cut.name)
    files = {header: cut_header(cut)}
    read_source(body.path, named_at=cut.spec.table.span("source"))
    return BodySource(cut.signature, header, body.path.resolve(), files, body.include, defines)


def _swin_source(cut: Cut, body: SwinTemplate, gpu: Gpu) -> BodySource:
    main = source_name(cut.name)
    entry = cut.range.kernel.name
    return BodySource(
        cut.signature,
        header="",
        main=main,
        files={main: template_source(body.template, entry, gpu)},
        include=body.include,
        assumptions=template_assumptions(body.template),
        kernels=(entry, prep_name(entry)),
        buffers=(weights_name(entry),),
        exports=template_exports(body.template),
    )


def _d4r_defines(cut: Cut, gpu: Gpu, accuracy: bool) -> dict[str, str]:
    """What d4r's own build defines for a body."""
    switches = {"D4R_TEX_FP8": gpu.native_fp8, "D4R_ACCURACY": accuracy}
    return {"D4R_KERNEL_NAME": cut.range.kernel.name} | {name: "1" for name, is_on in switches.items() if is_on}
