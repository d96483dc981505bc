"""The index beside extracted modules, and finding entries in a folder of PTX."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from splicer.ptx.syntax import COMMENT, NAME, STRING
from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.files import read_bytes, read_source

INDEX_NAME = "index.json"

_NEXT_ENTRY = re.compile(rf'(?:[^./"]++|\.(?!entry\s)|{COMMENT}|{STRING}|/)*+\.entry\s++({NAME})?', re.ASCII)


@dataclass(frozen=True)
class IndexedEntry:
    name: str
    mma: int


@dataclass(frozen=True)
class IndexedModule:
    number: int
    file: str
    sha256: str
    bytes: int
    member: str | None  # the library inside a wheel
    packing: str
    version: str
    target: str
    entries: tuple[IndexedEntry, ...]

    @property
    def mma(self) -> int:
        return sum(entry.mma for entry in self.entries)


def index_json(source: str, modules: Sequence[IndexedModule]) -> dict[str, object]:
    return {"source": source, "modules": [asdict(module) for module in modules]}


def read_index(folder: Path) -> list[IndexedModule] | None:
    """None if there is no index, or it is not one that `splice extract` wrote."""
    try:
        listed = json.loads(read_bytes(folder / INDEX_NAME, limits.TEXT_BYTES))["modules"]
        modules = []
        for fields in listed:
            entries = tuple(IndexedEntry(**entry) for entry in fields["entries"])
            modules.append(IndexedModule(**{**fields, "entries": entries}))
    except (SpliceError, ValueError, LookupError, TypeError, RecursionError):
        return None
    names = [module.file for module in modules]
    for module in modules:
        names += [entry.name for entry in module.entries]
    return modules if all(isinstance(name, str) for name in names) else None


def find_entries(folder: Path, pattern: str, *, recursive: bool = False) -> list[tuple[Path, str]]:
    """The entries whose names match an fnmatch pattern, in file order. A folder that does not exist has none."""
    found = []
    for path, names in _entry_names(folder):
        found += [(path, name) for name in names if fnmatchcase(name, pattern)]
    for child in sorted(folder.glob("[!.]*")) if recursive else ():
        if child.is_dir() and not child.is_symlink():
            found += find_entries(child, pattern, recursive=True)
    return found


def ptx_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.[pP][tT][xX]") if path.is_file())


def _entry_names(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    indexed = {module.file: module for module in read_index(folder) or ()}
    indexed_at = (folder / INDEX_NAME).stat().st_mtime_ns if indexed else 0
    for path in ptx_files(folder):
        module = indexed.get(path.name)
        status = path.stat()
        if module and status.st_size == module.bytes and status.st_mtime_ns <= indexed_at:
            yield path, [entry.name for entry in module.entries]
        else:
            yield path, _scanned_names(path)


def _scanned_names(path: Path) -> list[str]:
    """Without parsing, so that a damaged file is still found and its fault reported by whoever reads it."""
    try:
        text = read_source(path).text
    except SpliceError:
        return []
    names = []
    offset = 0
    last = text.rfind(".entry")
    while offset <= last and (found := _NEXT_ENTRY.match(text, offset)):
        names.append(found[1])
        offset = found.end()
    return [name for name in dict.fromkeys(names) if name]
