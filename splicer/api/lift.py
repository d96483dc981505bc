"""`splice lift`: a recipe's cuts as source to keep working on, with a recipe that builds from it."""

from dataclasses import dataclass, field
from pathlib import Path

from splicer.api.check import load_plan
from splicer.api.inputs import inputs_of
from splicer.api.options import BuildOptions
from splicer.emit.lifted import lifted_files
from splicer.emit.sources import SourceOptions
from splicer.install.builds import listed_files
from splicer.launch.capture import LaunchSource
from splicer.lift.pipeline import STEP_NAMES, dump
from splicer.recipe import KernelFile
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.file_names import source_name
from splicer.support.files import PathLike, read_bytes
from splicer.support.outputs import read_record, sha256_of, write_outputs


@dataclass(frozen=True)
class LiftedSources:
    origin: KernelFile
    recipe: Path
    sources: dict[str, Path]
    warnings: list[Diagnostic]
    dumps: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, object]:
        cuts = [{"name": name, "source": str(path)} for name, path in self.sources.items()]
        for cut in cuts:
            if self.dumps:
                cut["ir"] = self.dumps[cut["name"]]
        return {
            "ok": True,
            "kernel": self.origin.to_json(),
            "recipe": str(self.recipe),
            "cuts": cuts,
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def lift(
    recipe: PathLike,
    output: PathLike,
    options: BuildOptions | None = None,
    *,
    entry: str | None = None,
    force: bool = False,
    dump_after: str | None = None,
    launch: LaunchSource | None = None,
) -> LiftedSources:
    """Write NAME.hip for each cut, and a recipe that names them. An edited one needs `force`, and gets a backup.

    `dump_after` names a pass of the lifter, after which to keep each cut's IR as text, in NAME.PASS.ir as well.
    """
    dump_after = dump_after and dump_after.strip().lower()
    if dump_after not in (None, *STEP_NAMES):
        raise SpliceError(f"the lifter has no pass `{dump_after}`", hint="the passes are " + ", ".join(STEP_NAMES))
    plan = load_plan(recipe, entry=entry, launch=launch)
    folder = Path(output)
    if not plan.recipe.cuts:
        raise plan.recipe.table.error(None, "the recipe has no cut to lift")
    for cut in plan.cuts:
        if not cut.spec.is_generated:
            plan.problems += cut.lifting_problems()
    options = options or BuildOptions()
    wanted = SourceOptions(options.gpu, arithmetic=options.arithmetic)
    files, warnings = lifted_files(plan.require_safe(), wanted, folder)
    dumps = {cut.name: dump(cut, wanted.tuning(cut), dump_after) for cut in plan.cuts} if dump_after else {}
    files |= {f"{name}.{dump_after}.ir": text for name, text in dumps.items()}
    if not force:
        _refuse_edits(folder, files)
    warnings += write_outputs(folder, files, inputs_of(plan, options), listed=listed_files)
    sources = {cut.name: folder / source_name(cut.name) for cut in plan.cuts}
    return LiftedSources(plan.origin, folder / plan.recipe.path.name, sources, warnings, dumps)


def _refuse_edits(folder: Path, files: dict[str, str]) -> None:
    """A lifted body and its recipe are there to be worked on, so they are not even moved aside unasked."""
    written = {**listed_files(folder), **read_record(folder)}
    for name, text in files.items():
        path = folder / name
        if path.suffix in (".h", ".ir") or not path.is_file():
            continue
        if sha256_of(read_bytes(path)) not in (sha256_of(text), written.get(name)):
            hint = "choose another folder, or give --force to replace it and keep a backup"
            raise SpliceError(f"{path} exists and may hold your edits", code="exists", hint=hint)
