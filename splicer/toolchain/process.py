"""Running tools in child processes, so that a crash in one becomes an error message."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import ParamSpec, TypeVar

from splicer.support.bundled import PACKAGE
from splicer.support.errors import SpliceError
from splicer.support.exhaustion import OutOfMemory, reporting_exhaustion, tells_of_exhaustion

P = ParamSpec("P")
T = TypeVar("T")

_SHOWN_LINES = 40


class ToolError(SpliceError):
    default_code = "tool-failed"


def run_tool(
    name: str,
    command: Sequence[str | Path],
    *,
    folder: Path | None = None,
    stdin: bytes = b"",
    environment: Mapping[str, str] | None = None,
    hint: str | None = None,
) -> bytes:
    """The tool's standard output. No shell is involved, so a user's names stay text."""
    try:
        with reporting_exhaustion(f"for {name}"):
            done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, env=environment, check=False)
    except OSError as error:
        raise ToolError(f"cannot run {name}: {error.strerror}", hint="run `splice doctor`") from None
    if done.returncode != 0:
        raise _failure(name, done.returncode, done.stderr, hint)
    return done.stdout


def run_tool_until(name: str, command: Sequence[str | Path], ending: bytes, *, hint: str | None = None) -> None:
    """For a tool whose later work is of no use: it is stopped once it prints a line with this ending."""
    with TemporaryFile() as errors:
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors)
        except OSError as error:
            raise ToolError(f"cannot run {name}: {error.strerror}", hint="run `splice doctor`") from None
        with process:
            if any(line.rstrip().endswith(ending) for line in process.stdout or ()):
                process.kill()
                return
        if process.returncode != 0:
            errors.seek(0)
            raise _failure(name, process.returncode, errors.read(), hint)


def _failure(name: str, status: int, errors: bytes, hint: str | None) -> SpliceError:
    text = errors.decode(errors="replace")
    if tells_of_exhaustion(text):
        return OutOfMemory.during(f"in {name}")
    said = text.strip().splitlines()[:_SHOWN_LINES]
    outcome = "failed" if 0 < status < 128 else f"crashed (status {status})"
    return ToolError("\n".join([f"{name} {outcome}:" if said else f"{name} {outcome}", *said]), hint=hint)


def isolated(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Call a module-level function in a fresh Python. LLVM aborts its whole process on code it cannot compile."""
    hint = "check that the body uses only instructions that the target has"
    return call_in_child("LLVM", hint, function, *arguments, **keywords)


def call_in_child(name: str, hint: str, function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    """`name` and `hint` are for the error that a crash becomes."""
    search_path = os.pathsep.join([str(PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    reply = run_tool(
        name,
        [sys.executable, "-P", "-m", __name__],
        stdin=pickle.dumps((function, arguments, keywords)),
        environment={**os.environ, "PYTHONPATH": search_path},
        hint=hint,
    )
    result: T = pickle.loads(reply)
    return result


def _serve() -> None:
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    try:
        result = function(*arguments, **keywords)
    except RuntimeError as error:  # how llvmlite reports invalid IR
        sys.exit(str(error))
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
