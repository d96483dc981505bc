"""Keeping the cache within its size, by dropping the entries that were used longest ago.

Listing every entry is too slow to do at each store. So each store appends to a tally, one byte for each block that it
filled, and the folder is listed only when the tally passes the size. Processes can append at once without a lock.
"""

import hashlib
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from splicer.support.errors import SpliceError

SIZE_VARIABLE = "SPLICE_CACHE_SIZE"
DEFAULT_SIZE = 1 << 30
CHECKSUM_BYTES = hashlib.sha256().digest_size

_BLOCK = 4096  # what a small file takes on disk
_TALLY = ".splice-tally"
_FULLNESS_AFTER_PRUNING = 0.8
_ABANDONED_SECONDS = 3600
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)
_ENTRY_NAME = re.compile(r"(?:[0-9a-f]{64}|loop_[0-9a-f]{24})(?P<staged>\.[0-9a-f]{16}\.part)?")


@dataclass(frozen=True, order=True)
class CacheFile:
    used_at: float
    size: int
    path: Path
    is_staged: bool


def size_limit() -> int:
    written = os.environ.get(SIZE_VARIABLE, "").strip()
    if not written:
        return DEFAULT_SIZE
    found = _SIZE.fullmatch(written)
    if found is None:
        hint = "write bytes with an optional K, M, G or T, as in 500M; 0 stores nothing"
        raise SpliceError(f"{SIZE_VARIABLE} is {written!r:.60}, which is not a size", hint=hint)
    return int(float(found[1]) * _UNITS[(found[2] or "").lower()])


def size_on_disk(length: int) -> int:
    return -(-length // _BLOCK) * _BLOCK


def count_stored(folder: Path, length: int) -> None:
    """Add a new entry to the tally, and prune if the cache may now be too large."""
    with (folder / _TALLY).open("ab", buffering=0) as tally:
        is_uncounted = tally.tell() == 0  # the folder may be older than its tally
        tally.write(bytes(size_on_disk(length) // _BLOCK))
        counted = tally.tell()
        if is_uncounted or counted * _BLOCK > size_limit():
            kept = _prune(folder, size_limit())
            added_meanwhile = max(0, tally.seek(0, os.SEEK_END) - counted)
            tally.truncate(kept // _BLOCK + added_meanwhile)


def list_files(folder: Path) -> list[CacheFile]:
    """The files that are named and placed as entries are. Links are never followed."""
    files = []
    for kind in _children(folder):
        if not kind.is_dir(follow_symlinks=False):
            continue
        for child in _children(kind.path):
            name = _ENTRY_NAME.fullmatch(child.name)
            if name and child.is_file(follow_symlinks=False):
                with suppress(OSError):  # another process has pruned it
                    status = child.stat()
                    size = size_on_disk(status.st_size)
                    files.append(CacheFile(status.st_mtime, size, Path(child.path), bool(name["staged"])))
    return files


def _prune(folder: Path, limit: int) -> int:
    """Returns the size of what is left. Some room is made, so that the next stores need not prune again."""
    files = sorted(list_files(folder))
    total = sum(file.size for file in files)
    for file in files:
        if total <= limit * _FULLNESS_AFTER_PRUNING:
            break
        total -= file.size
        with suppress(OSError):
            if _may_delete(file):
                file.path.unlink()
    return total


def _may_delete(file: CacheFile) -> bool:
    """The folder may be one that holds a user's files too. Only ours begin with the checksum of the rest."""
    if file.is_staged:
        return time.time() - file.used_at > _ABANDONED_SECONDS
    with file.path.open("rb") as opened:
        return opened.read(CHECKSUM_BYTES) == hashlib.file_digest(opened, "sha256").digest()


def _children(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
