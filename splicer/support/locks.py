"""One process at a time in a folder. The system frees the lock of a process that is killed."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from splicer.support.errors import SpliceError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The folder is made if need be."""
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _acquire(folder, held)
        except OSError as error:
            message = f"cannot write {folder}: {error.strerror}"
            raise SpliceError(message, code="unwritable", hint="choose another output") from None
        yield


def _acquire(folder: Path, held: ExitStack) -> None:
    if sys.platform == "win32":  # which cannot lock a folder itself
        from filelock import FileLock

        held.enter_context(FileLock(folder / ".splice.lock"))
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        held.callback(os.close, descriptor)
        with suppress(OSError):  # some network file systems have no locks; each file is still replaced whole
            fcntl.flock(descriptor, fcntl.LOCK_EX)
