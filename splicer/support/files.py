"""Reading users' files, and writing ours so that nothing is lost or left half-written."""

import json
import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.source import Source, Span

PathLike = str | os.PathLike[str]


def read_bytes(path: Path, limit: limits.Limit = limits.BINARY_BYTES, *, named_at: Span | None = None) -> bytes:
    try:
        limit.check(path.stat().st_size, named_at, of=str(path))
        return path.read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SpliceError(f"cannot read {path}: {reason}", named_at, code="unreadable", hint="check the path") from None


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
    """A path as written in a user's file, with either kind of slash."""
    return Path(os.path.normpath(folder / written.replace("\\", "/")))


def write_file(path: Path, content: str | bytes, *, inputs: Iterable[Path] = ()) -> None:
    write_files(path.parent, {path.name: content}, inputs=inputs)


def write_files(folder: Path, files: Mapping[str, str | bytes], *, inputs: Iterable[Path] = ()) -> None:
    """Write every file beside its place first, then rename them in, in order. An input is never replaced."""
    inputs = [path for path in inputs if path.exists()]
    for target in (folder / name for name in files):
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise SpliceError(
                f"writing {target} would overwrite an input", code="overwrites-input", hint="choose another output"
            )
    staged: dict[Path, Path] = {}
    try:
        for name, content in files.items():
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[target] = target.with_name(f".{secrets.token_hex(8)}.part")
            staged[target].write_bytes(encode(content))
        for target, part in staged.items():
            part.replace(target)
    except OSError as error:
        raise SpliceError(
            f"cannot write {target}: {error.strerror}", code="unwritable", hint="choose another output"
        ) from None
    finally:
        for part in staged.values():
            part.unlink(missing_ok=True)
