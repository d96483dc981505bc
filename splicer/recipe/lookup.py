"""Finding a recipe by its layer's name, and the kernel that a recipe is about."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from splicer.extract.index import find_entries
from splicer.ptx import read_module
from splicer.recipe.model import Recipe
from splicer.support import bundled
from splicer.support.errors import SpliceError, suggest
from splicer.support.files import PathLike

# d4r keeps the denoiser's PTX apart from the upscaler's. Both have some entries of one name, and the layers are the
# denoiser's, so it comes first.
_PTX_VARIABLES = ("D4R_DLSSD_PTX_DIR", "D4R_DLSS_PTX_DIR")


@dataclass(frozen=True)
class KernelFile:
    path: Path
    entry: str

    @property
    def is_sample(self) -> bool:
        return self.path.resolve().is_relative_to(bundled.SAMPLES.resolve())

    def describe(self) -> str:
        whose = "our sample kernel, not NVIDIA's" if self.is_sample else "your kernel"
        return f"{self.entry} from {self.path.name if self.is_sample else self.path} ({whose})"

    def to_json(self) -> dict[str, object]:
        return {"file": str(self.path), "entry": self.entry, "sample": self.is_sample}


def named_recipes() -> dict[str, Path]:
    """Every recipe that can be asked for by name. One in ./recipes hides a bundled one."""
    paths = [*sorted(bundled.RECIPES.glob("*.toml")), *sorted(Path("recipes").glob("*.toml"))]
    return {path.stem: path for path in paths if not path.stem.endswith("launch")}


def find_recipe(name: PathLike) -> Path:
    path = Path(name)
    named = named_recipes()
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return path
    if str(name) in named:
        return named[str(name)]
    hint = "check the path" if path.suffix or len(path.parts) > 1 else suggest(str(name), named)
    raise SpliceError(f"there is no recipe `{name}`", code="unknown-recipe", hint=hint)


def find_kernels(recipe: Recipe) -> list[KernelFile]:
    """Every entry that the recipe's name or pattern matches, in the first place that has any."""
    table = recipe.table.table("kernel")
    if recipe.file:
        module = read_module(recipe.file, named_at=table.span("file"))
        names = [entry.name for entry in module.entries if fnmatchcase(entry.name, recipe.entry)]
        names = names or [module.entry(recipe.entry, named_at=table.span("entry")).name]
        return [KernelFile(recipe.file, name) for name in names]
    folders = _kernel_folders(recipe)
    for folder in folders:
        if found := find_entries(folder, recipe.entry):
            return [KernelFile(path, name) for path, name in found]
    near = suggest(recipe.entry, (name for folder in folders[:-1] for _, name in find_entries(folder, "*")))
    hint = "run `splice extract` on the DLL that holds it, or name a `file`"
    message = f"no extracted module has `{recipe.entry}`"
    raise SpliceError(message, table.span("entry"), hint=near if "did you" in near else hint, code="no-kernel")


def find_kernel(recipe: Recipe, entry: str | None = None) -> KernelFile:
    """The one kernel meant; `entry` chooses among a pattern's variants."""
    variants = find_kernels(recipe)
    found = [kernel for kernel in variants if entry in (None, kernel.entry)]
    if not found:
        hint = suggest(str(entry), (kernel.entry for kernel in variants))
        raise SpliceError(f"{recipe.path} does not cover `{entry}`", code="unknown-entry", hint=hint)
    if len(found) > 1 and len({(kernel.entry, kernel.path.read_bytes()) for kernel in found}) > 1:
        listed = ", ".join(f"{kernel.entry} in {kernel.path.name}" for kernel in found[:4])
        message = f"`{recipe.entry}` matches {len(found)} kernels, among them {listed}"
        raise recipe.table.table("kernel").error("entry", message, "choose with `--entry`, or name a `file`")
    return found[0]


def named_ptx_folders() -> dict[str, Path]:
    """The folders that the environment names, by variable, in the order in which they are searched."""
    return {variable: Path(os.environ[variable]) for variable in _PTX_VARIABLES if os.environ.get(variable)}


def _kernel_folders(recipe: Recipe) -> list[Path]:
    own = [*named_ptx_folders().values(), Path("extracted")]
    if not recipe.is_bundled:
        own += [recipe.path.parent / "extracted", recipe.path.parent / ".." / "extracted"]
    return [*(folder for folder in own if folder.is_dir()), bundled.SAMPLES]
