"""A disk cache keyed by content. Losing it, or any entry, costs only time."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from splicer.support.bundled import PACKAGE, TEMPLATES
from splicer.support.cache_space import CHECKSUM_BYTES, count_stored, size_limit, size_on_disk
from splicer.support.files import encode

_SOURCE_SUFFIXES = (".py", ".lark", ".c", ".cpp", ".h")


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
    sources = {path for path in PACKAGE.rglob("*.*") if path.suffix in _SOURCE_SUFFIXES}
    return digest_files(sorted(sources.union(TEMPLATES.rglob("*.*"))))


def digest_files(paths: Iterable[Path]) -> str:
    parts: list[str | bytes] = []
    for path in paths:
        if path.is_file():
            parts += [path.name, path.read_bytes()]
    return digest(*parts)


def load(kind: str, key: str) -> bytes | None:
    """The entry's bytes, or None if it is absent or damaged."""
    path = cache_folder() / kind / key
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):  # pruning goes by this time
        os.utime(path)
    checksum = stored[:CHECKSUM_BYTES]
    data = stored[CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == checksum else None


def store(kind: str, key: str, data: bytes) -> None:
    length = CHECKSUM_BYTES + len(data)
    if size_on_disk(length) > size_limit():
        return
    path = cache_folder() / kind / key
    staged = path.with_name(f"{key}.{secrets.token_hex(8)}.part")
    with suppress(OSError):  # a read-only or full cache must not fail the command
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_bytes(hashlib.sha256(data).digest() + data)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)
        count_stored(cache_folder(), length)


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    data = load(kind, key)
    if data is None:
        data = make()
        store(kind, key, data)
    return data
