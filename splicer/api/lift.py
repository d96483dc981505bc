"""`splice lift`: a recipe's cuts as source to keep working on, with a recipe that builds from it."""

from dataclasses import dataclass
from pathlib import Path

from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.emit.lifted import lifted_files
from splicer.lift.support import cut_problems
from splicer.recipe import KernelFile
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import PathLike, encode, write_files


@dataclass(frozen=True)
class LiftedSources:
    origin: KernelFile
    recipe: Path
    sources: dict[str, Path]
    warnings: list[Diagnostic]

    def to_json(self) -> dict[str, object]:
        return {
            "ok": True,
            "kernel": self.origin.to_json(),
            "recipe": str(self.recipe),
            "cuts": [{"name": name, "source": str(path)} for name, path in self.sources.items()],
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def lift(
    recipe: PathLike,
    output: PathLike,
    options: BuildOptions | None = None,
    *,
    entry: str | None = None,
    force: bool = False,
) -> LiftedSources:
    """Write NAME.hip for each cut, and a recipe that names them. Only `force` replaces a file that has been edited."""
    plan, folder = load_plan(recipe, entry=entry), Path(output)
    if not plan.recipe.cuts:
        raise plan.recipe.table.error(None, "the recipe has no cut to lift")
    plan.problems += (problem for cut in plan.cuts if not cut.spec.is_generated for problem in cut_problems(cut))
    files, warnings = lifted_files(plan.require_safe(), (options or BuildOptions()).gpu, folder)
    for name, text in files.items():
        path = folder / name
        if not force and path.suffix != ".h" and path.is_file() and path.read_bytes() != encode(text):
            hint = "choose another folder, or give --force to replace it"
            raise SpliceError(f"{path} exists and may hold your edits", code="exists", hint=hint)
    write_files(folder, files, inputs=[*plan.recipe.inputs, plan.origin.path])
    sources = {cut.name: folder / f"{cut.name}.hip" for cut in plan.cuts}
    return LiftedSources(plan.origin, folder / plan.recipe.path.name, sources, warnings)
