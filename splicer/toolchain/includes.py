"""The files that the preprocessor read for a user's body."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from splicer.support import reads
from splicer.support.bundled import TEMPLATES
from splicer.toolchain.zig import zig_folder

_LINE_MARKER = re.compile(rb'^# \d+ "((?:[^"\\\n]|\\.)*)".*\n', re.MULTILINE)


def without_markers(preprocessed: bytes) -> bytes:
    """What is left does not depend on where the files are."""
    return _LINE_MARKER.sub(b"", preprocessed)


def note_includes(preprocessed: bytes, include: Sequence[Path]) -> None:
    """Record each of the user's files, and each place where a new file would be found before one of them."""
    names = {_unescaped(name) for name in _LINE_MARKER.findall(preprocessed)}
    paths = [Path(name) for name in names if not name.startswith("<")]
    ours = (TEMPLATES, zig_folder())
    users = [path for path in paths if path.is_absolute() and not any(map(path.is_relative_to, ours))]
    folders = {*(path.parent for path in users), *(folder.resolve() for folder in include)} if users else set()
    # A header may have been asked for by any tail of its path.
    tails = {Path(*path.parts[-n:]) for path in paths for n in range(1, len(path.parts) + (not path.is_absolute()))}
    for path in {*users, *(folder / tail for folder in folders for tail in tails)}:
        reads.note_file(path)
    if any(b"__has_include" in path.read_bytes() for path in users if path.is_file()):
        reads.note_unknown()


def note_headers_in(folders: Sequence[Path]) -> None:
    """When the preprocessor fails it lists nothing, and `--watch` must still see the fix."""
    for path in (path for folder in folders for path in folder.glob("*.h*")):
        if path.suffix != ".html":
            reads.note_file(path)


def _unescaped(name: bytes) -> str:
    return os.fsdecode(name.decode("unicode_escape").encode("latin-1"))
