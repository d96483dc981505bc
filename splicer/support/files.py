"""Reading users' files, and writing files whole. What goes into a user's folder goes through `outputs`."""

import json
import os
import re
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from splicer.support import limits, reads
from splicer.support.errors import SpliceError
from splicer.support.source import Source, Span

PathLike = str | os.PathLike[str]
Content = str | bytes | Path  # a path is of a file that is already staged beside its place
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


def list_folder(folder: Path) -> list[Path]:
    reads.note_listing(folder)
    try:
        return sorted(folder.iterdir())
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SpliceError(f"cannot read {folder}: {reason}", code="unreadable", hint="check the path") from None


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


def write_file(path: Path, content: str | bytes) -> None:
    write_files(path.parent, {path.name: content})


def write_files(folder: Path, files: Mapping[str, str | bytes], *, inputs: Collection[Path] = ()) -> None:
    """For the cache and for temporary folders: it replaces whatever is there, except `inputs`."""
    refuse_inputs([folder / name for name in files], inputs)
    with staged([(folder / name, content) for name, content in files.items()]) as parts:
        for part, target in parts:
            with writing(target):
                part.replace(target)


@contextmanager
def staged(steps: Sequence[tuple[Path, Content]]) -> Iterator[list[tuple[Path, Path]]]:
    """Each file written beside its place, paired with that place. Those that are not renamed in are deleted."""
    parts: list[tuple[Path, Path]] = []
    try:
        for target, content in steps:
            if isinstance(content, Path):
                parts.append((content, target))
                continue
            with writing(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                part = target.with_name(f".{secrets.token_hex(8)}.part")
                parts.append((part, target))
                part.write_bytes(encode(content))
        yield parts
    finally:
        for part, _ in parts:
            with suppress(OSError):
                part.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}"
        raise SpliceError(message, code="unwritable", hint="choose another output") from None


def refuse_inputs(outputs: Iterable[Path], inputs: Collection[Path]) -> None:
    """Files are compared by identity, which sees through links and through a file system that ignores case."""
    protected = {_identity(path): path for path in inputs}
    for path in outputs:
        identity = _identity(path)
        if identity and identity in protected:
            message = f"writing {path} would overwrite an input, {protected[identity]}"
            raise SpliceError(message, code="overwrites-input", hint="choose another output")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def remove_leftovers(folder: Path) -> None:
    """Delete the staged files of a killed process. A recent one may belong to a process that is still writing."""
    for path in folder.glob(".*.part"):
        with suppress(OSError):
            if re.fullmatch(r"\.[0-9a-f]{16}\.part", path.name) and time.time() - path.stat().st_mtime > _STALE_SECONDS:
                path.unlink()
