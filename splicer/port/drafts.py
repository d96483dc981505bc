"""The recipes that port writes, and the folder in which it keeps them beside those that the user has edited."""

import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from splicer.recipe import Recipe
from splicer.recipe.model import FORMAT
from splicer.recipe.reader import recipe_of
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import read_source
from splicer.support.outputs import Inputs, read_record, sha256_of, write_outputs
from splicer.support.source import Source
from splicer.support.tables import Table
from splicer.support.templates import render


@dataclass(frozen=True)
class Draft:
    """A recipe that lifts an entry whole. Its paths are as written in it. `block` is None if none is known."""

    entry: str
    file: str
    sha256: str
    launch: str | None
    block: list[int] | str | None
    arithmetic: str
    psnr: float | None

    def text(self, *, forbids_prep: bool = False) -> str:
        return render("recipe/port.toml.j2", format=FORMAT, draft=self, forbids_prep=forbids_prep)

    def recipe(self, path: Path) -> Recipe:
        text = self.text()
        return recipe_of(Table(tomllib.loads(text), Source(text, str(path), path)), path)

    def knows_less_than(self, path: Path) -> bool:
        """Whether it has no launch, and the recipe there was made from one for the same module."""
        with suppress(SpliceError, ValueError, LookupError, TypeError):
            if self.launch is None:
                kept = tomllib.loads(read_source(path).text)
                return "launch" in kept and (kept["kernel"]["file"], kept["kernel"]["sha256"]) == (
                    self.file,
                    self.sha256,
                )
        return False


def keep_recipes(folder: Path, texts: Mapping[str, str], obsolete: Collection[str]) -> list[Diagnostic]:
    """Write and remove files by name. An edited one is left as it is, even if it was saved while the work ran."""
    edited = {path.name for path in edited_files(folder)}
    files = {name: text for name, text in texts.items() if name not in edited}
    changed = {name: text for name, text in files.items() if file_digest(folder / name) != sha256_of(text)}
    removing = [name for name in obsolete if name not in edited]
    return write_outputs(folder, changed, Inputs(), removing=removing) if changed or removing else []


def recipe_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*.toml")) if not path.is_dir() and not _is_launch_file(path)]


def _is_launch_file(path: Path) -> bool:
    """The name alone does not tell, as a recipe may be named for an entry that ends so."""
    with suppress(SpliceError):
        return path.stem.endswith("launch") and "[kernel]" not in read_source(path).text
    return True


def edited_files(folder: Path) -> list[Path]:
    record = read_record(folder)
    return [path for path in recipe_files(folder) if path.is_symlink() or file_digest(path) != record.get(path.name)]


def file_digest(path: Path) -> str:
    with suppress(OSError):
        return sha256_of(path) if path.is_file() else ""
    return ""
