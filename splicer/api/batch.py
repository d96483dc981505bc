"""Many builds at once: every recipe, in each of its variants, for each target."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from splicer.api.changes import CostChange, LastBuild
from splicer.api.jobs import BuildJob, Done, perform, recall
from splicer.api.options import BUILDS, BuildOptions
from splicer.api.pool import run_jobs
from splicer.launch.model import NOT_CAPTURED
from splicer.recipe import KernelFile, find_kernel, find_kernels, find_recipe, named_recipes, read_recipe
from splicer.support import bundled
from splicer.support.cache import digest
from splicer.support.errors import Diagnostic, Exit, SpliceError
from splicer.support.file_names import SHIPPED_FILES, source_name
from splicer.support.files import PathLike, refuse_inputs
from splicer.support.gpus import split_targets
from splicer.support.outputs import told_on_failure

if TYPE_CHECKING:
    from splicer.api.verify import VerifyOptions
    from splicer.launch.capture import LaunchSource

_PAGE = "report.html"


@dataclass(frozen=True)
class Request:
    """`targets` replace the target of `options`. `entry`, a name or a pattern, chooses among variants."""

    recipes: Sequence[PathLike] = ()
    targets: Sequence[str] = ()
    options: BuildOptions = BuildOptions()  # noqa: RUF009 (it is frozen)
    all_recipes: bool = False
    entry: str | None = None
    output: PathLike | None = None
    verify: "VerifyOptions | None" = None
    launch: "LaunchSource | None" = None
    html: PathLike | None = None
    workers: int | None = None


@dataclass
class BatchRow:
    """A job and how it ended. A recipe that gave no job has a row with only its failure."""

    name: str
    job: BuildJob | None
    done: Done | None = None
    is_skipped: bool = False
    is_named: bool = True  # and not merely one of `--all`
    changes: list[CostChange] | None = None  # since the last build in its folder; None if there was none

    @property
    def lacks_launch(self) -> bool:
        return self.done is not None and self.done.result.get("error", {}).get("code") == NOT_CAPTURED

    @property
    def result(self) -> dict[str, Any]:
        """The job's own, and what has changed, which is of this run alone and so in none of its files."""
        result = self.done.result if self.done else {}
        return {**result, "changes": list(map(asdict, self.changes))} if self.changes else result

    @property
    def status(self) -> str:
        if self.is_skipped or self.done is None:
            return "skipped"
        fallback = {Exit.DONE: "built", Exit.FAILED: "refused"}.get(Exit(self.done.exit_code), "error")
        return str(self.done.result.get("verdict", fallback))

    def to_json(self) -> dict[str, Any]:
        job = self.job
        done = self.done or Done(Exit.DONE, {})
        about = {"kernel": job.kernel.to_json(), "target": job.options.target, "folder": str(job.folder)} if job else {}
        outcome = {"status": self.status, "exit": 0 if self.is_skipped else done.exit_code, "cached": done.is_cached}
        return {"name": self.name, **about, **outcome, "seconds": round(done.seconds, 2), **self.result}


@dataclass(frozen=True)
class Batch:
    """`is_single` is whether one recipe and one target gave one job, which is then reported as itself."""

    rows: list[BatchRow]
    is_single: bool
    backups: list[Diagnostic] = field(default_factory=list)  # of what was in the index page's way

    @property
    def exit_code(self) -> Exit:
        codes = {row.done.exit_code for row in self.rows if row.done and not row.is_skipped}
        return next((code for code in (Exit.FAILED, Exit.BAD_INPUT, Exit.INCONCLUSIVE) if code in codes), Exit.DONE)

    @property
    def counts(self) -> Counter[str]:
        return Counter(row.status for row in self.rows)

    @property
    def inputs(self) -> list[Path]:
        return [Path(path) for done in self.finished for path in done.read]

    @property
    def finished(self) -> list[Done]:
        return [row.done for row in self.rows if row.done]

    def to_json(self) -> dict[str, Any]:
        if self.is_single and self.rows[0].done:
            return self.rows[0].result
        results = [row.to_json() for row in self.rows]
        warnings = [backup.to_json() for backup in self.backups]
        return {
            "ok": self.exit_code is Exit.DONE,
            "counts": dict(self.counts),
            "results": results,
            "warnings": warnings,
        }


def run_batch(request: Request, progress: Callable[[Batch], None] = lambda batch: None) -> Batch:
    """Go on past every failure. `progress` is called at the start and whenever a job ends."""
    batch = plan_batch(request)
    pending = [(row, row.job) for row in batch.rows if row.job]
    last_builds = [LastBuild.in_folder(job.folder) for _, job in pending]
    progress(batch)
    if len(pending) == 1:
        row, job = pending[0]
        row.done = recall(job) or perform(job)
    else:
        for index, done in run_jobs([job for _, job in pending], request.workers):
            row, _ = pending[index]
            row.done = done
            progress(batch)
    _skip_uncaptured(batch.rows)
    for (row, job), last in zip(pending, last_builds, strict=True):
        if row.done and row.done.report:
            row.changes = last.changes(row.done.report, row.done.result if job.verify else None)
    if request.html and not batch.is_single:
        from splicer.api.report import write_index

        pages = {str(job.folder): job.html for row, job in pending if job.html and row.done and row.done.report}
        with told_on_failure([backup for done in batch.finished for backup in done.backups]):
            batch.backups.extend(write_index(Path(request.html), batch.to_json(), pages, batch.inputs))
    return batch


def plan_batch(request: Request) -> Batch:
    targets = split_targets(request.targets or [request.options.target])
    if not request.recipes and not request.all_recipes:
        raise SpliceError("no recipe is named", code="usage", hint="give a recipe's path or a layer's name, or `--all`")
    _ = request.options.zluda_path  # a wrong one would fail every job alike
    asked = dict.fromkeys([*map(str, request.recipes), *(_all_recipes() if request.all_recipes else ())])
    rows: list[BatchRow] = []
    names: dict[Path, str] = {}
    for written in asked:
        try:
            path = find_recipe(written)
            if path.resolve() not in names:
                names[path.resolve()] = name = _unused(path.stem, names.values())
                is_named = written in map(str, request.recipes)
                rows += [replace(row, is_named=is_named) for row in _rows(request, name, path, targets)]
        except SpliceError as error:
            is_absent = error.diagnostic.code == "no-kernel" and written not in map(str, request.recipes)
            rows.append(
                BatchRow(Path(written).stem, None, Done.failed(error), is_absent and _is_bundled(Path(written)))
            )
    is_single = len(rows) == len(targets) == len(request.recipes) == 1 and not request.all_recipes
    if is_single and (job := rows[0].job):
        folder = Path(request.output) if request.output else BUILDS / job.recipe.stem
        rows[0].job = replace(job, folder=folder, html=Path(request.html) if request.html else None)
    if not is_single:
        _protect_inputs([row.job for row in rows if row.job], request)
    return Batch(rows, is_single)


def _skip_uncaptured(rows: Sequence[BatchRow]) -> None:
    """A frame runs one network, and one variant of each layer. A recipe that was named must have had a launch."""
    launched = {row.job.recipe for row in rows if row.job and not row.lacks_launch}
    for row in rows:
        if row.job and row.lacks_launch:
            row.is_skipped = row.job.recipe in launched if row.is_named else bool(launched)


def _protect_inputs(jobs: Sequence[BuildJob], request: Request) -> None:
    """A job knows only its own inputs, and one may lie in another's folder, as a body that was edited there does."""
    recipes = {job.recipe: read_recipe(job.recipe) for job in jobs}
    inputs = [*(path for recipe in recipes.values() for path in recipe.inputs), *(job.kernel.path for job in jobs)]
    outputs = [Path(request.html)] if request.html else []
    for job in jobs:
        cuts = recipes[job.recipe].cuts
        names = [*SHIPPED_FILES, *(source_name(cut.name) for cut in cuts if cut.is_generated or cut.template)]
        outputs += [job.folder / name for name in names]
    refuse_inputs(outputs, inputs)


def _rows(request: Request, name: str, path: Path, targets: list[str]) -> Iterator[BatchRow]:
    recipe = read_recipe(path)
    entries = list(dict.fromkeys(kernel.entry for kernel in find_kernels(recipe)))
    chosen = [entry for entry in entries if fnmatchcase(entry, request.entry or "*")] or [str(request.entry)]
    for kernel in [find_kernel(recipe, entry) for entry in chosen]:
        variant = f"{name}/{_folder_name(kernel)}" if len(entries) > 1 else name
        for target in targets:
            folder = Path(request.output or BUILDS) / variant / target
            options = replace(request.options, target=target)
            page = folder / _PAGE if request.html else None
            yield BatchRow(variant, BuildJob(path, kernel, folder, options, request.verify, request.launch, page))


def _all_recipes() -> list[str]:
    """A user with recipes of their own is not after our samples, but may want our recipes for their kernels."""
    paths = list(named_recipes().values())
    has_own = not all(map(_is_bundled, paths))
    return [str(path) for path in paths if not (has_own and _is_bundled(path) and not _has_users_kernel(path))]


def _has_users_kernel(path: Path) -> bool:
    try:
        return not find_kernels(read_recipe(path))[0].is_sample
    except SpliceError:
        return False


def _is_bundled(recipe: Path) -> bool:
    return recipe.resolve().parent == bundled.RECIPES.resolve()


def _unused(name: str, taken: Iterable[str]) -> str:
    folded = {other.lower() for other in taken}  # Windows ignores case
    candidate = name
    number = 1
    while candidate.lower() in folded:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def _folder_name(kernel: KernelFile) -> str:
    return kernel.entry if len(kernel.entry) <= 80 else f"{kernel.entry[:70]}-{digest(kernel.entry)[:8]}"
