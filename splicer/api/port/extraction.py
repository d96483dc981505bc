"""A binary extracted and surveyed, or found to have been."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from splicer.api.extract import extract
from splicer.extract.index import INDEX_NAME, read_index
from splicer.extract.sources import Sources
from splicer.port.survey import SurveyedEntry, survey
from splicer.support import cache, limits
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.outputs import sha256_of

_ABOUT_THE_BINARY = ("unparsed", "skipped-file")  # other warnings are of what one run did to the folder


def extract_entries(binary: Path, folder: Path, member: str | None) -> tuple[list[SurveyedEntry], list[Diagnostic]]:
    """While the binary and the folder are as they were, nothing is unpacked, parsed or written."""
    key = _key(binary, member)
    stored = key and cache.load("surveys", key)
    known = json.loads(stored) if stored else None
    if known and _is_intact(folder, known["index"]):
        entries = [SurveyedEntry(**fields) for fields in known["entries"]]
        return entries, [Diagnostic(**fields) for fields in known["warnings"]]
    extracted = extract(binary, folder, member=member)
    entries = survey(folder, extracted.modules)
    if key and key == _key(binary, member):
        known = {
            "index": sha256_of(folder / INDEX_NAME),
            "entries": [asdict(entry) for entry in entries],
            "warnings": [asdict(warning) for warning in extracted.warnings if warning.code in _ABOUT_THE_BINARY],
        }
        cache.store("surveys", key, json.dumps(known).encode())
    return entries, extracted.warnings


def _key(binary: Path, member: str | None) -> str | None:
    """None for what extraction will refuse."""
    with suppress(OSError, ValueError, SpliceError):
        files = Sources([binary], member).files
        if (
            all(path.is_file() for path in files)
            and sum(path.stat().st_size for path in files) <= limits.BINARY_BYTES.most
        ):
            hashes = [f"{path.name} {sha256_of(path)}" for path in files]
            return cache.digest(cache.own_code(), repr(member), *hashes)
    return None


def _is_intact(folder: Path, index_sha256: str) -> bool:
    """The index is written last, so a module that is newer has been edited."""
    try:
        if sha256_of(folder / INDEX_NAME) != index_sha256:
            return False
        indexed_at = (folder / INDEX_NAME).stat().st_mtime_ns
        found = [((folder / module.file).stat(), module) for module in read_index(folder) or ()]
    except OSError:
        return False
    return all(status.st_size == module.bytes and status.st_mtime_ns <= indexed_at for status, module in found)
