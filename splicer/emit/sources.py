"""The sources that become `extra.bc`: each cut's header, and its body unless the user wrote one."""

from dataclasses import dataclass, field
from pathlib import Path

from splicer.emit.swin import template_assumptions, template_source
from splicer.lift.pipeline import lift
from splicer.plan import Cut, Signature
from splicer.plan.probes.records import FACTOR, SHIFT
from splicer.support.errors import Diagnostic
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


def cut_header(cut: Cut) -> str:
    probes = {"stages": cut.known_stages, "records": cut.records, "factor": FACTOR, "shift": SHIFT}
    template = "hip/scalars.h.j2" if cut.signature.is_scalar else "hip/cut.h.j2"
    return render(template, signature=cut.signature, lines=cut.range.lines, **probes)


def body_source(cut: Cut, gpu: Gpu, *, accuracy: bool = False) -> BodySource:
    header, spec = f"{cut.name}.h", cut.spec
    if spec.template:
        main, text = f"{cut.name}.hip", template_source(spec.template, cut.range.kernel.name, gpu)
        assumed = template_assumptions(spec.template)
        return BodySource(cut.signature, "", main, {main: text}, spec.include, assumptions=assumed)
    files = {header: cut_header(cut)}
    if spec.source:
        read_source(spec.source, named_at=spec.table.span("source"))
        defines = (_d4r_defines(cut, gpu, accuracy) if spec.scalars else {}) | spec.defines
        return BodySource(cut.signature, header, spec.source.resolve(), files, spec.include, defines)
    lifted = lift(cut, gpu)
    main = f"{cut.name}.hip"
    files[main] = lifted.text
    return BodySource(
        cut.signature, header, main, files, lanes=lifted.lanes, notes=lifted.notes, assumptions=lifted.assumptions
    )


def _d4r_defines(cut: Cut, gpu: Gpu, accuracy: bool) -> dict[str, str]:
    """What d4r's own build defines for a body."""
    switches = {"D4R_TEX_FP8": gpu.native_fp8, "D4R_ACCURACY": accuracy}
    return {"D4R_KERNEL_NAME": cut.range.kernel.name} | {name: "1" for name, is_on in switches.items() if is_on}
