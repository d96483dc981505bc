"""A disk cache keyed by content. Losing it, or any entry, costs only time."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from splicer.support.bundled import PACKAGE, TEMPLATES
from splicer.support.errors import SpliceError
from splicer.support.files import encode, write_file

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("SPLICE_CACHE_DIR") or user_cache_path("ptx-splicer", appauthor=False))


def digest(*parts: str | bytes) -> str:
    """A key for a sequence of parts. Lengths are hashed too, so parts cannot run into each other."""
    state = hashlib.sha256()
    for data in map(encode, parts):
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


@cache
def own_code() -> str:
    """A digest of this package's code and templates. A version number would miss an edit in a checkout."""
    paths = sorted({*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.lark"), *TEMPLATES.rglob("*.*")})
    return digest(*(part for path in paths if path.is_file() for part in (path.name, path.read_bytes())))


def load(kind: str, key: str) -> bytes | None:
    """The entry's bytes, or None if it is absent or damaged."""
    try:
        stored = (cache_folder() / kind / key).read_bytes()
    except OSError:
        return None
    checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == checksum else None


def store(kind: str, key: str, data: bytes) -> None:
    with suppress(SpliceError):  # a read-only or full cache must not fail the command
        write_file(cache_folder() / kind / key, hashlib.sha256(data).digest() + data)


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    data = load(kind, key)
    if data is None:
        data = make()
        store(kind, key, data)
    return data
