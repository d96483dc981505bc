"""`splice diff`: a recipe's original against its spliced module, or any two PTX files."""

from dataclasses import dataclass
from pathlib import Path

from splicer.api.check import load_plan
from splicer.diff import Diff, Ignore, compare_edited, compare_modules, unified_patch
from splicer.emit.spliced import Spliced, splice_module
from splicer.launch.capture import LaunchSource
from splicer.plan import Plan
from splicer.ptx import parse_module, read_module
from splicer.recipe import KernelFile
from splicer.support.errors import SpliceError
from splicer.support.file_names import SPLICED_FILE
from splicer.support.files import PathLike, encode, read_bytes
from splicer.support.source import Source


@dataclass(frozen=True)
class Diffed:
    diff: Diff
    origin: KernelFile | None = None  # of a recipe's kernel

    def to_json(self) -> dict[str, object]:
        return {"ok": True, "kernel": self.origin and self.origin.to_json(), **self.diff.to_json()}


@dataclass(frozen=True)
class Patch:
    data: bytes

    def to_json(self) -> dict[str, object]:
        return {"ok": True, "identical": not self.data, "patch": self.data.decode("utf-8", "surrogateescape")}


def diff(
    first: PathLike,
    second: PathLike | None = None,
    *,
    entry: str | None = None,
    ignore_comments: bool = False,
    ignore_renumbering: bool = False,
    fold: bool = True,
    launch: LaunchSource | None = None,
) -> Diffed:
    """Compare by statement two PTX files, or a recipe's kernel with what the recipe makes of it."""
    ignore = Ignore(ignore_comments, ignore_renumbering)
    if second is not None:
        return Diffed(compare_modules(read_module(Path(first)), read_module(Path(second)), ignore, fold=fold))
    plan = _safe_plan(first, entry, launch)
    return Diffed(diff_spliced(plan, splice_module(plan), ignore, fold=fold), plan.origin)


def diff_spliced(plan: Plan, spliced: Spliced, ignore: Ignore | None = None, *, fold: bool = True) -> Diff:
    after = parse_module(Source(spliced.text, SPLICED_FILE))
    cuts = {site: name for name, site in spliced.sites.items()}
    return compare_edited(plan.kernel.module, after, spliced.edits, cuts, ignore or Ignore(), fold=fold)


def patch(
    first: PathLike,
    second: PathLike | None = None,
    *,
    entry: str | None = None,
    context: int = 3,
    launch: LaunchSource | None = None,
) -> Patch:
    """A unified diff that turns the first file's bytes into the second's, or a recipe's kernel into its spliced.ptx."""
    if second is None:
        plan = _safe_plan(first, entry, launch)
        before = plan.origin.path
        after = encode(splice_module(plan).text)
        name = SPLICED_FILE
    else:
        for path in (first, second):
            read_module(Path(path))
        before = Path(first)
        after = read_bytes(Path(second))
        name = str(second)
    return Patch(unified_patch(read_bytes(before), after, (str(before), name), context))


def _safe_plan(recipe: PathLike, entry: str | None, launch: LaunchSource | None) -> Plan:
    if Path(recipe).suffix.lower() == ".ptx":
        raise SpliceError(f"{recipe} needs a second file to be compared with", code="usage", hint="or name a recipe")
    return load_plan(recipe, entry=entry, launch=launch).require_safe()
