"""The one way in which a command changes a user's folder, so that none destroys bytes that `splice` did not write.

An input is never replaced. A file that we wrote and nobody changed is. Any other is first renamed to a backup.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import Content, encode, refuse_inputs, remove_leftovers, staged, writing
from splicer.support.locks import locked

# It lies beside the files that it lists, so it moves with them and owes nothing to the cache.
RECORD_FILE = ".splice-written"
_RECORD_KEY = "sha256 of each file as splice wrote it"
_LONGEST_STEM = 230  # in bytes; with a suffix it stays within a file system's 255

IsOurs = Callable[[Path, str], bool]  # whether we wrote the file there, given the SHA-256 of what it holds now


@dataclass(frozen=True)
class Inputs:
    """What a command may not replace. Finding `headers` takes a compiler, so it waits until a file is in the way."""

    files: Sequence[Path] = ()
    headers: Callable[[], Iterable[Path]] = tuple

    def including(self, *files: Path) -> "Inputs":
        return Inputs([*self.files, *files], self.headers)


def write_output(path: Path, content: str | bytes, inputs: Inputs) -> list[Diagnostic]:
    """Write one file. The result has a warning for each backup."""
    if not path.name or path.name == RECORD_FILE:
        raise SpliceError(f"cannot write a file as {path}", code="unwritable", hint="choose another output")
    return write_outputs(path.parent, {path.name: content}, inputs)


def write_outputs(
    folder: Path,
    files: Mapping[str, str | bytes],
    inputs: Inputs,
    *,
    removing: Sequence[str] = (),
    listed: Callable[[Path], Mapping[str, str]] = lambda folder: {},
) -> list[Diagnostic]:
    """Remove, then write in order. `listed` gives the hashes that the folder's own report has for its files."""
    with locked(folder):
        known = {**listed(folder), **read_record(folder)}
        record = updated_record(folder, files, removing)
        return replace_files(
            [(folder / name, content) for name, content in (*files.items(), (RECORD_FILE, record))],
            lambda path, digest: known.get(path.name) == digest or is_record(path),
            inputs,
            removing=[folder / name for name in removing],
        )


def replace_files(
    steps: Sequence[tuple[Path, Content]],
    is_ours: IsOurs,
    inputs: Inputs,
    *,
    removing: Sequence[Path] = (),
    suffix: str = ".bak",
) -> list[Diagnostic]:
    """For a folder whose manifest says what is ours. Nothing changes until all is checked and staged.

    `steps` may name a file twice.
    """
    final: dict[Path, Content | None] = {**dict.fromkeys(removing), **dict(steps)}
    refuse_inputs(final, inputs.files)
    for folder in {path.parent for path in final}:
        remove_leftovers(folder)
    with staged(steps) as parts:
        in_the_way = [path for path, content in final.items() if _needs_backup(path, content, is_ours)]
        if in_the_way:
            refuse_inputs(in_the_way, list(inputs.headers()))
        backups: list[Diagnostic] = []
        with told_on_failure(backups):
            for path in filter(os.path.lexists, in_the_way):  # where case is ignored, two names may be one file
                backups.append(_back_up(path, suffix))
            for path in removing:
                with writing(path):
                    path.unlink(missing_ok=True)
            for part, path in parts:
                with writing(path):
                    part.replace(path)
    return backups


@contextmanager
def told_on_failure(backups: Sequence[Diagnostic]) -> Iterator[None]:
    """A command that fails after it has moved a file must still say where that went."""
    try:
        yield
    except SpliceError as error:
        error.diagnostics += [backup for backup in backups if backup not in error.diagnostics]
        raise


def read_record(folder: Path) -> dict[str, str]:
    """By name, the SHA-256 of what we last wrote in a folder. Without the record, more files get a backup."""
    return _parse_record(folder / RECORD_FILE) or {}


def updated_record(folder: Path, files: Mapping[str, str | bytes], removing: Collection[str] = ()) -> str:
    earlier = read_record(folder)
    hashes = {name: earlier[name] for name in earlier if name not in removing and os.path.lexists(folder / name)}
    hashes |= {name: sha256_of(content) for name, content in files.items()}
    return json.dumps({_RECORD_KEY: hashes}, indent=1, sort_keys=True) + "\n"


def is_record(path: Path) -> bool:
    return path.name == RECORD_FILE and _parse_record(path) is not None


def sha256_of(content: Content) -> str:
    if isinstance(content, Path):
        with content.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    return hashlib.sha256(encode(content)).hexdigest()


def _parse_record(path: Path) -> dict[str, str] | None:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if path.is_file():  # read directly, as it is no input for a cache or a watcher to note
            return dict(json.loads(path.read_bytes())[_RECORD_KEY])
    return None


def _needs_backup(path: Path, content: Content | None, is_ours: IsOurs) -> bool:
    with writing(path):
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "a device or a pipe"
            raise SpliceError(f"cannot write {path}: it is {kind}", code="unwritable", hint="choose another output")
        if path.is_symlink():  # we make none, and what it points at is left alone
            return True
        if not path.exists():
            return False
    try:
        digest = sha256_of(path)
    except OSError:
        return True
    return not is_ours(path, digest) and (content is None or digest != sha256_of(content))


def _back_up(path: Path, suffix: str) -> Diagnostic:
    stem = os.fsencode(path.name)[:_LONGEST_STEM].decode(errors="ignore")
    with writing(path):
        for number in count():
            backup = path.with_name(f"{stem}{suffix}{number or ''}")
            with suppress(FileExistsError):
                if not os.path.lexists(backup):
                    backup.touch(exist_ok=False)  # claims the name, since a rename would replace whatever is there
                    break
        try:
            path.replace(backup)
        except OSError:
            backup.unlink()
            raise
    message = f"{path} was not as splice wrote it, so it is kept as {backup}"
    return Diagnostic("kept-backup", message, hint="delete the backup if you do not need it")
