"""A record of the files that some work read, and of what was in them. It tells a cache or a watcher when to act."""

import hashlib
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

_LARGE_BYTES = 1 << 20
_SETTLED_SECONDS = 2  # the coarsest clock of a file system; within it a file can change and keep its stamp


@dataclass(eq=False)
class Reads:
    """`hashes` has None for a file that was looked for and not found. `is_complete` is whether they tell all.

    A large file that still has its stamp is taken to have its hash, and is not read again.
    """

    hashes: dict[str, str | None] = field(default_factory=dict)
    is_complete: bool = True
    included: set[Path] = field(default_factory=set)  # what a body really includes, of all the places looked in
    stamps: dict[str, str] = field(default_factory=dict)

    def are_unchanged(self) -> bool:
        if not self.is_complete:
            return False
        doubtful = [path for path in self.hashes if not self.has_stamp(path, _stamp(Path(path)))]
        return all(_hash(Path(path), _contents(Path(path))) == self.hashes[path] for path in doubtful)

    def has_stamp(self, path: str, stamp: str | None) -> bool:
        return stamp is not None and self.stamps.get(path) == stamp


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
    name = str(path.absolute())
    stamp = _stamp(path) if _open_records and data is not None else None
    for record in list(_open_records):
        if record.has_stamp(name, stamp):
            continue
        found = _hash(path, data)
        if record.hashes.setdefault(name, found) != found:
            record.is_complete = False
        elif stamp:
            record.stamps[name] = stamp


def note_file(path: Path) -> None:
    """For a file that another program reads."""
    if _open_records:
        note(path, _contents(path))


def note_listing(folder: Path) -> None:
    """For work that rests on which files a folder holds, and on their sizes."""
    note_file(folder)


def note_included(paths: Collection[Path]) -> None:
    for record in list(_open_records):
        record.included.update(paths)


def note_unknown() -> None:
    """The work rests on something that cannot be recorded."""
    for record in list(_open_records):
        record.is_complete = False


def _contents(path: Path) -> bytes | None:
    try:
        return _listing(path) if path.is_dir() else path.read_bytes()
    except (OSError, ValueError):
        return None


def _listing(folder: Path) -> bytes:
    with os.scandir(folder) as entries:
        sizes = {entry.name: entry.stat().st_size if entry.is_file() else None for entry in entries}
    return repr(sorted(sizes.items())).encode()


def _stamp(path: Path) -> str | None:
    """None for a file that is quick to read, or too new for its times to tell of a further change."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    age = time.time() - max(status.st_mtime, status.st_ctime)
    if status.st_size < _LARGE_BYTES or age < _SETTLED_SECONDS or not path.is_file():
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {os.path.realpath(path)}"


def _hash(path: Path, data: bytes | None) -> str | None:
    """Where a link leads counts too, since a file's neighbours are found from there."""
    if data is None:
        return None
    state = hashlib.sha256(os.fsencode(os.path.realpath(path)) + b"\0")
    state.update(data)
    return state.hexdigest()
