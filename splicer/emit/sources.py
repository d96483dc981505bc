"""The sources that become `extra.bc`: each cut's header, and its body unless the user wrote one."""

from dataclasses import dataclass, field
from pathlib import Path

from splicer.lift import lift
from splicer.plan import Cut, Signature
from splicer.plan.records import FACTOR, SHIFT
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
    return render("hip/cut.h.j2", signature=cut.signature, lines=cut.range.lines, **probes)


def body_source(cut: Cut, gpu: Gpu) -> BodySource:
    header, spec = f"{cut.name}.h", cut.spec
    files = {header: cut_header(cut)}
    if spec.source:
        read_source(spec.source, named_at=spec.table.span("source"))
        return BodySource(cut.signature, header, spec.source.resolve(), files, spec.include, spec.defines)
    lifted = lift(cut, gpu)
    main = f"{cut.name}.hip"
    files[main] = lifted.text
    return BodySource(
        cut.signature, header, main, files, lanes=lifted.lanes, notes=lifted.notes, assumptions=lifted.assumptions
    )
