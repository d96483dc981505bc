"""`splice install` of shaders: each one, its packed weights and its line, to a model's folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splicer.api.pack import read_weights
from splicer.install.builds import damaged, read_json, unproven, verdict_on
from splicer.plan.swin.packed import pack_image
from splicer.plan.swin.packing import packing_of
from splicer.recipe.names import IDENTIFIER
from splicer.recipe.template import TemplateSpec
from splicer.support.errors import Diagnostic, Refused, SpliceError
from splicer.support.file_names import REPORT_FILE
from splicer.support.files import PathLike, read_bytes
from splicer.support.gpus import Gpu
from splicer.support.locks import locked
from splicer.support.outputs import Inputs, sha256_of
from splicer.vulkan.engine import shader_name, stage_line, weights_name
from splicer.vulkan.model import ModelStage, place_stages


@dataclass(frozen=True)
class FinishedShader:
    folder: Path
    stage: ModelStage
    verdict: str
    warnings: list[Diagnostic]
    inputs: list[Path]


@dataclass(frozen=True)
class InstalledShaders:
    folder: Path
    shaders: list[FinishedShader]
    warnings: list[Diagnostic]

    def to_json(self) -> dict[str, object]:
        stages = [
            {
                "build": str(shader.folder),
                "stage": shader.stage.name,
                "line": shader.stage.line,
                "files": [str(self.folder / name) for name in shader.stage.files],
                "verdict": shader.verdict,
            }
            for shader in self.shaders
        ]
        return {"ok": True, "stages": stages, "warnings": [warning.to_json() for warning in self.warnings]}


def install_shaders(builds: Sequence[PathLike], weights: Sequence[PathLike], to: PathLike) -> InstalledShaders:
    """Each build's folder goes with one layer's weights, not yet packed. If any is refused, nothing is installed."""
    if len(builds) != len(weights):
        hint = "give `--weights` once for each build, in the same order"
        raise SpliceError(f"{len(builds)} builds have {len(weights)} files of weights", code="usage", hint=hint)
    shaders = [_finished(Path(folder), Path(file)) for folder, file in zip(builds, weights, strict=True)]
    inputs = []
    warnings = []
    for shader in shaders:
        inputs += shader.inputs
        warnings += shader.warnings
    warnings += place_stages([shader.stage for shader in shaders], Path(to), Inputs(inputs))
    return InstalledShaders(Path(to), shaders, warnings)


def _finished(folder: Path, weights: Path) -> FinishedShader:
    if not (folder / REPORT_FILE).is_file():
        raise SpliceError(f"{folder} is no finished build", code="no-build", hint="name each shader's own folder")
    with locked(folder):
        report = read_json(folder / REPORT_FILE)
        if "shader" not in report:
            hint = "leave out `--weights`: a code object packs its own"
            raise SpliceError(f"{folder} is not the build of a shader", code="no-template", hint=hint)
        try:
            return _read(folder, report, weights)
        except (LookupError, TypeError, AttributeError):
            raise damaged(folder / REPORT_FILE) from None


def _read(folder: Path, report: dict[str, Any], weights: Path) -> FinishedShader:
    stage = report["shader"]["stage"]
    if not IDENTIFIER.fullmatch(stage):
        raise damaged(folder / REPORT_FILE)
    name = shader_name(stage)
    spirv = read_bytes(folder / name)
    if sha256_of(spirv) != report["files"][name]:
        raise Refused(f"{folder / name} has changed since it was built", code="changed-build", hint="build again")
    verdict = verdict_on(folder, report, [name])
    warnings = [] if verdict == "identical" else [unproven(folder, verdict)]
    if report["kernel"]["sample"]:
        message = f"{folder} was built against our sample kernel, so nothing shows that it is NVIDIA's layer"
        warnings.append(Diagnostic("sample-kernel", message, hint="run `splice extract` on your DLL, and verify again"))
    template = TemplateSpec(**report["shader"]["template"])
    packing = packing_of(template, Gpu.named(report["target"], report["fp8"]))
    source = read_weights(weights, template, packing, report["kernel"]["entry"])
    files = {name: spirv, weights_name(stage): pack_image(packing, source.data)}
    placed = ModelStage(stage, stage_line(stage, template), files)
    return FinishedShader(folder, placed, verdict, warnings, [folder / name, *source.files])
