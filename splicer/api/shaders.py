"""`splice build` and `splice verify`, for a recipe whose template is a Vulkan shader."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from splicer.api.build import NO_COST, default_folder
from splicer.api.check import describe_cut, load_plan
from splicer.api.options import BuildOptions
from splicer.api.verify import VerifyOptions, what_was_judged, write_verdict
from splicer.emit.swin import WAVES
from splicer.install.builds import as_json, write_build
from splicer.launch.capture import LaunchSource
from splicer.plan import Plan
from splicer.run import ComputeShader, Options
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.file_names import REPORT_FILE, STAGE_FILE
from splicer.support.files import PathLike
from splicer.support.outputs import Inputs, sha256_of, told_on_failure
from splicer.verify.verdict import Verdict
from splicer.vulkan.engine import SUBGROUP_LANES, stage_line
from splicer.vulkan.shader import make_shader
from splicer.vulkan.source import ShaderSource
from splicer.vulkan.verdict import judge_shader


@dataclass(frozen=True, eq=False)
class ShaderBuild:
    plan: Plan
    source: ShaderSource = field(repr=False)
    shader: ComputeShader
    warnings: list[Diagnostic]
    backups: list[Diagnostic] = field(default_factory=list)

    @property
    def stage(self) -> str:
        return self.plan.cuts[0].name

    @property
    def line(self) -> str:
        """For the model's `rr.txt`."""
        return stage_line(self.stage, self.shader.template)

    @property
    def inputs(self) -> Inputs:
        return Inputs([*self.plan.inputs, *self.source.parts])

    @property
    def files(self) -> dict[str, str | bytes]:
        """All but the report."""
        return {self.source.name: self.source.text, self.shader.name: self.shader.spirv, STAGE_FILE: self.line + "\n"}

    def write(self, folder: Path) -> None:
        files = {**self.files, REPORT_FILE: as_json(self.to_json())}
        self.backups.extend(write_build(folder, files, self.plan.kernel.name, self.inputs))

    def to_json(self) -> dict[str, Any]:
        """With the keys of any build. Costs are null, because the driver makes the machine code."""
        plan = self.plan
        cut = {**describe_cut(plan.cuts[0]), "words_in": 0, "words_out": 0, "waves": WAVES, **NO_COST}
        cut |= {"lanes": None, "arithmetic": None, "prepared": False}
        return {
            "ok": True,
            "recipe": str(plan.recipe.path),
            "kernel": {**plan.origin.to_json(), "sha256": plan.kernel.module.sha256},
            "target": self.shader.gpu.name,
            "fp8": self.shader.gpu.fp8,
            "accuracy": False,
            "max_threads": SUBGROUP_LANES * WAVES,
            "cuts": [cut],
            "rewrites": [],
            "hsaco": None,
            "final": None,
            "shader": {"stage": self.stage, "line": self.line, "template": asdict(self.shader.template)},
            "files": {name: sha256_of(content) for name, content in self.files.items()},
            "assumptions": [],
            "warnings": [warning.to_json() for warning in self.warnings],
        }


@dataclass(frozen=True)
class VerifiedShader:
    build: ShaderBuild
    options: VerifyOptions
    verdict: Verdict
    folder: Path

    def to_json(self) -> dict[str, Any]:
        shader = self.build.shader
        judged = what_was_judged(self.build.plan, shader.gpu, self.options, {shader.name: shader.spirv})
        return {**self.verdict.to_json(), **judged, "level": "SPIR-V", "accuracy": False}


def build_shader(
    recipe: PathLike,
    output: PathLike | None = None,
    options: BuildOptions | None = None,
    *,
    entry: str | None = None,
    launch: LaunchSource | None = None,
) -> ShaderBuild:
    """Build a recipe with `language = "glsl"` into the folder `output`, by default build/RECIPE."""
    made = _prepare(load_plan(recipe, entry=entry, launch=launch), options or BuildOptions())
    made.write(Path(output) if output else default_folder(made.plan))
    return made


def verify_shader(
    recipe: PathLike,
    output: PathLike | None = None,
    build_options: BuildOptions | None = None,
    options: VerifyOptions | None = None,
    *,
    launch: LaunchSource | None = None,
    entry: str | None = None,
) -> VerifiedShader:
    """Build into `output` and leave the verdict there. `launch` replaces the recipe's."""
    plan = load_plan(recipe, entry=entry, launch=launch)
    options = options or VerifyOptions()
    options.check(plan.launch, ComputeShader)
    made = _prepare(plan, build_options or BuildOptions())
    folder = Path(output) if output else default_folder(plan)
    made.write(folder)
    with told_on_failure(made.backups):
        verdict = judge_shader(plan, made.shader, Options(options.numerics, options.device, blocks=options.blocks))
        verified = VerifiedShader(made, options, verdict, folder)
        made.backups.extend(write_verdict(folder, verified.to_json(), made.inputs))
    return verified


def _prepare(plan: Plan, options: BuildOptions) -> ShaderBuild:
    template = plan.recipe.template
    if template is None or not template.is_shader:
        hint = 'give its cut a `template` and `language = "glsl"`'
        raise SpliceError(f"{plan.recipe.path} has no shader", code="no-template", hint=hint)
    plan.require_safe()
    cut = plan.cuts[0].spec
    if template.is_portable and options.fp8 and options.gpu.native_fp8:
        message = "products in shared memory are of f16, so they have no native FP8"
        raise SpliceError(message, cut.table.span("defines"), hint="leave out `--fp8`")
    source, shader = make_shader(cut, options.gpu)
    return ShaderBuild(plan, source, shader, [*plan.warnings, *_unused_flags(options)])


def _unused_flags(options: BuildOptions) -> Iterator[Diagnostic]:
    """They are no error, since other recipes of the same command may need them."""
    given = {"--zluda": options.zluda, "--accuracy": options.accuracy, "--arithmetic": options.arithmetic}
    for flag, value in given.items():
        if value:
            hint = "a template's rounding is chosen in its `defines`" if flag == "--arithmetic" else None
            yield Diagnostic("unused-flag", f"`{flag}` does nothing to a shader", hint=hint)
