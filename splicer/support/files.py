"""Reading users' files, and writing ours so that nothing is lost or left half-written."""

import json
import os
import re
import secrets
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from splicer.support import limits, reads
from splicer.support.errors import SpliceError
from splicer.support.source import Source, Span

PathLike = str | os.PathLike[str]
_STALE_SECONDS = 60


def read_bytes(path: Path, limit: limits.Limit = limits.BINARY_BYTES, *, named_at: Span | None = None) -> bytes:
    try:
        limit.check(path.stat().st_size, named_at, of=str(path))
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        reads.note(path, None)
        reason = getattr(error, "strerror", None) or error
        raise SpliceError(f"cannot read {path}: {reason}", named_at, code="unreadable", hint="check the path") from None
    reads.note(path, data)
    return data


def read_source(path: Path, *, named_at: Span | None = None) -> Source:
    """A text file in any Unicode encoding. Bytes that are not UTF-8, as in a Latin-1 comment, survive `encode`."""
    data = read_bytes(path, limits.TEXT_BYTES, named_at=named_at)
    try:
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError:
        raise SpliceError(f"{path} is not text, or is cut off", code="not-text", hint="save it as UTF-8") from None
    return Source(text.rstrip("\0"), str(path), path)


def encode(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode("utf-8", "surrogateescape")


def resolve(folder: Path, written: str) -> Path:
    """A path as written in a user's file, with either kind of slash. After a link, `..` leaves the link's target."""
    path = folder / written.replace("\\", "/")
    shortened = Path(os.path.normpath(path))
    if shortened == path or not any(map(os.path.islink, path.parents)):
        return shortened
    if os.path.lexists(shortened) and not os.path.lexists(path):  # it was written as a shell's `cd` reads it
        reads.note(path, None)
        return shortened
    return path


def relative(path: Path, folder: Path) -> str:
    """A path as it is best written in a file of `folder`."""
    try:
        written = os.path.relpath(path, folder)
        if os.path.realpath(folder / written) != os.path.realpath(path):  # a `..` follows a link
            written = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
        return Path(written).as_posix()
    except ValueError:  # on another Windows drive
        return path.absolute().as_posix()


def write_file(path: Path, content: str | bytes, *, inputs: Iterable[Path] = ()) -> None:
    write_files(path.parent, {path.name: content}, inputs=inputs)


def write_files(
    folder: Path,
    files: Mapping[str, str | bytes] | Iterable[tuple[str, str | bytes]],
    *,
    inputs: Iterable[Path] = (),
    after_removing: Iterable[str] = (),
) -> None:
    """Write every file beside its place first, then rename them in, in order. An input is never replaced.

    As pairs, `files` may name one twice. Nothing is removed until all are written.
    """
    steps = [(folder / name, content) for name, content in (files.items() if isinstance(files, Mapping) else files)]
    inputs, removed = [path for path in inputs if path.exists()], [folder / name for name in after_removing]
    for target in (*removed, *(target for target, _ in steps)):
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise SpliceError(
                f"writing {target} would overwrite an input", code="overwrites-input", hint="choose another output"
            )
    staged: dict[Path, Path] = {}
    try:
        for target, content in steps:
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[part := target.with_name(f".{secrets.token_hex(8)}.part")] = target
            part.write_bytes(encode(content))
        for target in removed:
            target.unlink(missing_ok=True)
        for part, target in staged.items():
            part.replace(target)
    except OSError as error:
        raise SpliceError(
            f"cannot write {target}: {error.strerror}", code="unwritable", hint="choose another output"
        ) from None
    finally:
        for part in staged:
            part.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the staged files of a killed process. A recent one may belong to a process that is still writing."""
    for path in folder.glob(".*.part"):
        with suppress(OSError):
            if re.fullmatch(r"\.[0-9a-f]{16}\.part", path.name) and time.time() - path.stat().st_mtime > _STALE_SECONDS:
                path.unlink()
