"""Standard output and error that can fail without taking the command with them."""

import errno
import io
import os
import sys
from pathlib import Path
from typing import Any, TextIO

_READER_LEFT = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


class _ForgivingFile(io.FileIO):
    """Keeps the first failure to write, and drops all that follows it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return memoryview(data).nbytes


def guard_streams() -> None:
    sys.stdout = _guarded(sys.stdout, line_buffering=False)
    sys.stderr = _guarded(sys.stderr, line_buffering=True)


def output_failure() -> OSError | None:
    """Why standard output no longer takes what is printed."""
    sys.stdout.flush()
    sink = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return sink.failure if isinstance(sink, _ForgivingFile) else None


def is_closed_pipe(failure: OSError) -> bool:
    """As in `splice diff dec4 | head`. The reader has all that it wants, so nothing is lost."""
    return failure.errno in _READER_LEFT


def _guarded(stream: TextIO | None, *, line_buffering: bool) -> TextIO:
    if stream is None:  # the caller closed it
        return Path(os.devnull).open("w", encoding="utf-8", errors="replace")
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="replace")  # a name or a comment need not fit the terminal's encoding
    try:
        if stream.isatty():
            return stream
        sink = _ForgivingFile(stream.fileno(), "w", closefd=False)
    except OSError:  # it is no file, as when a test captures it
        return stream
    by_line = line_buffering or stream.write_through
    return io.TextIOWrapper(io.BufferedWriter(sink), stream.encoding, "replace", line_buffering=by_line)
