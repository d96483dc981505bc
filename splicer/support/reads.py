"""A record of the files that some work read, and of what was in them. It tells a cache or a watcher when to act."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class Reads:
    """`hashes` has None for a file that was looked for and not found. `is_complete` is whether they tell all."""

    hashes: dict[str, str | None] = field(default_factory=dict)
    is_complete: bool = True
    included: set[Path] = field(default_factory=set)  # what a body really includes, of all the places looked in

    def are_unchanged(self) -> bool:
        if not self.is_complete:
            return False
        return all(_hash(Path(path), _contents(Path(path))) == known for path, known in self.hashes.items())


_open_records: list[Reads] = []


@contextmanager
def recording() -> Iterator[Reads]:
    """Reads by every thread are recorded, which can only make the record too long."""
    _open_records.append(record := Reads())
    try:
        yield record
    finally:
        _open_records.remove(record)


def paths() -> list[Path]:
    """The files that the work in hand has read so far."""
    return [Path(path) for record in list(_open_records) for path in record.hashes]


def note(path: Path, data: bytes | None) -> None:
    for record in list(_open_records):
        found = _hash(path, data)
        if record.hashes.setdefault(str(path.absolute()), found) != found:
            record.is_complete = False


def note_file(path: Path) -> None:
    """For a file that another program reads."""
    if _open_records:
        note(path, _contents(path))


def note_included(paths: Collection[Path]) -> None:
    for record in list(_open_records):
        record.included.update(paths)


def note_unknown() -> None:
    """The work rests on something that cannot be recorded."""
    for record in list(_open_records):
        record.is_complete = False


def _contents(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (OSError, ValueError):
        return None


def _hash(path: Path, data: bytes | None) -> str | None:
    """Where a link leads counts too, since a file's neighbours are found from there."""
    if data is None:
        return None
    state = hashlib.sha256(os.fsencode(os.path.realpath(path)) + b"\0")
    state.update(data)
    return state.hexdigest()
