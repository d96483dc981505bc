"""The sources that become `extra.bc`: each cut's header, and its body unless the user wrote one."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from splicer.emit.swin import template_assumptions, template_exports, template_source
from splicer.lift.pipeline import Tuning, lift
from splicer.plan import Cut, Plan, Signature
from splicer.plan.exports import PREP_BLOCKS, prep_name, weights_name
from splicer.plan.probes.records import FACTOR, SHIFT
from splicer.recipe.bodies import D4rSource, Generated, HandWritten, KeptPtx, SwinShader, SwinTemplate
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.file_names import header_name, prep_source_name, source_name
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
    prep: str | None = None  # the name of one of `files`, which is a translation unit of its own
    arithmetic: str | None = None  # of a generated body
    flushes_f32: bool = False  # it counts on its kernel to flush f32 subnormals
    unordered_atomics: tuple[int, ...] = ()  # the lines of those that its lanes do in another order than the threads


@dataclass(frozen=True)
class SourceOptions:
    """`arithmetic` replaces each generated cut's. A kernel that ZLUDA compiles gets no prep kernel and no mode."""

    gpu: Gpu
    accuracy: bool = False
    arithmetic: str | None = None
    is_for_zluda: bool = False

    def tuning(self, cut: Cut) -> Tuning:
        body = cut.spec.body if isinstance(cut.spec.body, Generated) else Generated()
        is_whole_kernel = cut.spec.whole and not self.is_for_zluda and not cut.records
        return Tuning(self.gpu, self.arithmetic or body.arithmetic, is_whole_kernel, body.prepares)


def cut_header(cut: Cut) -> str:
    probes = {"stages": cut.known_stages, "records": cut.records, "factor": FACTOR, "shift": SHIFT}
    template = "hip/scalars.h.j2" if cut.signature.is_scalar else "hip/cut.h.j2"
    return render(template, signature=cut.signature, lines=cut.range.lines, **probes)


def body_sources(plan: Plan, options: SourceOptions) -> dict[str, BodySource]:
    """By name, for each native cut and each helper of a rewrite."""
    sources = {cut.name: body_source(cut, options) for cut in plan.cuts if cut.spec.body.is_native}
    return sources | {helper.name: _lifted_source(helper, Tuning(options.gpu)) for helper in plan.helpers}


def body_source(cut: Cut, options: SourceOptions) -> BodySource:
    match cut.spec.body:
        case Generated():
            return _lifted_source(cut, options.tuning(cut))
        case D4rSource() as body:
            return _written_source(cut, body, _d4r_defines(cut, options.gpu, options.accuracy) | body.defines)
        case HandWritten() as body:
            return _written_source(cut, body, body.defines)
        case SwinShader():
            message = f"`{cut.name}` is a Vulkan shader, which has no HIP source and no bitcode"
            hint = "use `splice build` or `splice verify`; from Python, `build_shader` or `verify_shader`"
            raise SpliceError(message, cut.spec.table.span("language"), code="is-shader", hint=hint)
        case SwinTemplate() as body:
            return _swin_source(cut, body, options.gpu)
        case KeptPtx():
            raise ValueError(f"`{cut.name}` stays PTX, and has no source")


def _lifted_source(cut: Cut, tuning: Tuning) -> BodySource:
    header = header_name(cut.name)
    main = source_name(cut.name)
    lifted = lift(cut, tuning)
    source = BodySource(
        cut.signature,
        header,
        main,
        files={header: cut_header(cut), main: lifted.text},
        lanes=lifted.lanes,
        notes=lifted.notes,
        assumptions=lifted.assumptions,
        arithmetic=tuning.arithmetic,
        flushes_f32=lifted.flushes_f32,
        unordered_atomics=lifted.unordered_atomics,
    )
    if lifted.prep is None:
        return source
    entry = cut.range.kernel.name
    prep = prep_source_name(cut.name)
    return replace(
        source,
        files=source.files | {prep: lifted.prep.text},
        prep=prep,
        kernels=(prep_name(entry),),
        buffers=(weights_name(entry),),
        exports={PREP_BLOCKS: lifted.prep.blocks},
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
