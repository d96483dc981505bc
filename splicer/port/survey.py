"""The entries of an extracted binary, with the matrix work of each and a name for its files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splicer.extract.index import IndexedModule
from splicer.ptx import Function, parse_module
from splicer.ptx.syntax import NAME, count_mma, without_comments
from splicer.support.cache import digest
from splicer.support.files import read_source

_DLSS_ARCHITECTURE = 89
_LONGEST_NAME = 80
# Windows' devices, and what would pass for a launch file.
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d|.*launch", re.IGNORECASE)


@dataclass(frozen=True)
class SurveyedEntry:
    """`mma` and `text_bytes` include the functions that it calls. `name` is its own in the binary, and fits a file."""

    entry: str
    file: str
    sha256: str
    target: str
    mma: int
    text_bytes: int
    name: str = ""

    @property
    def preference(self) -> tuple[bool, int]:
        """Among modules with one entry, the newest that an Ada GPU could load sorts first."""
        found = re.search(r"sm_([0-9]{1,4})", self.target)
        architecture = int(found[1]) if found else 0
        return architecture > _DLSS_ARCHITECTURE, abs(architecture - _DLSS_ARCHITECTURE)


def survey(folder: Path, modules: Sequence[IndexedModule]) -> list[SurveyedEntry]:
    """In the binary's order. A module that it holds twice is listed once."""
    distinct: dict[str, IndexedModule] = {}
    for module in modules:
        distinct.setdefault(module.sha256, module)
    entries = [entry for module in distinct.values() for entry in _entries(folder, module)]
    uses = Counter(_file_name(entry.entry).lower() for entry in entries)  # Windows ignores case
    return [replace(entry, name=_own_name(entry, uses)) for entry in entries]


def _own_name(entry: SurveyedEntry, uses: Counter[str]) -> str:
    name = _file_name(entry.entry)
    return name if uses[name.lower()] == 1 else f"{name}-{digest(entry.entry, entry.sha256)[:8]}"


def _file_name(entry: str) -> str:
    name = re.sub(r"\W", "_", entry[:_LONGEST_NAME], flags=re.ASCII)
    return name if name == entry and not _RESERVED.fullmatch(name) else f"{name}-{digest(entry)[:8]}"


def _entries(folder: Path, indexed: IndexedModule) -> Iterator[SurveyedEntry]:
    def surveyed(name: str, mma: int, text_bytes: int) -> SurveyedEntry:
        return SurveyedEntry(name, indexed.file, indexed.sha256, indexed.target, mma, text_bytes)

    source = read_source(folder / indexed.file)
    if not indexed.entries or not count_mma(source.text):
        yield from (surveyed(entry.name, 0, indexed.bytes // len(indexed.entries)) for entry in indexed.entries)
        return
    for entry in parse_module(source).entries:
        texts = [function.span.text for function in _with_callees(entry)]
        yield surveyed(entry.name, sum(map(count_mma, texts)), sum(map(len, texts)))


def _with_callees(entry: Function) -> list[Function]:
    """By the names in their text, since parsing every body of a library would take minutes."""
    unreached = {name: each for name, each in entry.module.functions.items() if each.body_span and not each.is_entry}
    functions = [entry]
    for function in functions:  # which grows
        if unreached and "call" in function.span.text:
            names = set(re.findall(NAME, without_comments(function.span.text)))
            functions += [unreached.pop(name) for name in sorted(names.intersection(unreached))]
    return functions
