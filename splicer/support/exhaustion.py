"""Running out of memory: needing less address space, and one error for all the ways in which it shows."""

import errno
import mmap
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from splicer.support.errors import SpliceError
from splicer.support.limits import MIB

# What Python, the dynamic loader, LLVM and the C++ library say.
_SYMPTOMS = re.compile(
    r"MemoryError|can't start new thread|failed to map segment|cannot map zero-fill pages|[Cc]annot allocate memory"
    r"|LLVM ERROR: out of memory|std::bad_alloc|OutOfMemory|pthread_create failed|thread constructor failed"
)
_M_ARENA_MAX = -8  # from glibc's malloc.h


class OutOfMemory(SpliceError):
    default_code = "out-of-memory"

    @classmethod
    def during(cls, work: str = "") -> "OutOfMemory":
        cap = address_space_cap()
        message = f"out of memory {work}".strip()
        if cap is None:
            return cls(message, hint="free some memory, or use a smaller input")
        hint = "raise the cap (`ulimit -v`), or use a smaller input"
        return cls(f"{message}; the address space is capped at {cap // MIB:,} MiB", hint=hint)


def address_space_cap() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else cap


def spare_address_space() -> None:
    """Keep libraries from reserving room for each core, here and in child processes. Call it before NumPy loads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux" and address_space_cap() is not None:
        import ctypes

        os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # glibc reserves 64 MiB for each thread
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)


def require_room(size: int) -> None:
    """For use before native code that would abort the process if it could not allocate."""
    try:
        mmap.mmap(-1, size).close()
    except OSError:
        raise MemoryError from None


def tells_of_exhaustion(text: str) -> bool:
    return _SYMPTOMS.search(text) is not None


@contextmanager
def reporting_exhaustion(work: str = "") -> Iterator[None]:
    """Turn a failure for want of memory into OutOfMemory. `work` says when, as in "for the buffer `a`"."""
    try:
        yield
    except SpliceError:
        raise
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # they hold the memory that a message needs
        if not _is_exhaustion(error):
            raise
        raise OutOfMemory.during(work) from None


def _is_exhaustion(error: BaseException | None) -> bool:
    """Libraries that fail to load wrap the reason in an error of their own."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    if isinstance(error, ImportError | OSError | RuntimeError) and tells_of_exhaustion(str(error)):
        return True
    return _is_exhaustion(error.__cause__ or error.__context__)
