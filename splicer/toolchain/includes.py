"""The files that the preprocessor read for a user's body, and the places where it looked for them."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from splicer.support import reads
from splicer.support.bundled import INCLUDE
from splicer.support.files import read_source
from splicer.toolchain.zig import zig_folder

# The variables that add to a C++ compiler's search path, each with the flag that does the same.
SEARCH_VARIABLES = {"CPATH": "-I", "CPLUS_INCLUDE_PATH": "-isystem"}

_LINE_MARKER = re.compile(rb'^# \d+ "((?:[^"\\\n]|\\.)*)"', re.MULTILINE)
_DIRECTIVE = re.compile(rb'^[ \t]*#(?:include|include_next|import|embed) [<"](.+?)[>"].* /\* clang -E -d[IE] \*/', re.M)
# What these give depends on the clock, or on files that the preprocessor does not list.
_UNRECORDABLE = re.compile(r"__has_include|__has_embed|__DATE__|__TIME__|__TIMESTAMP__")


def searched_by_environment() -> list[tuple[str, Path]]:
    """Each flag with its folder. clang runs in a folder of its own, so a relative one is made absolute here."""
    searched = []
    for variable, flag in SEARCH_VARIABLES.items():
        if value := os.environ.get(variable):
            searched += [(flag, Path(folder).absolute()) for folder in value.split(os.pathsep)]
    return searched


def note_includes(
    preprocessed: bytes, searched: Sequence[Path], flags: Sequence[str], with_embeds: Callable[[], bytes]
) -> None:
    """Record each of the user's files, and each place where a new file would be found before one of them.

    `preprocessed` lists its `#include` lines (-dI), and what `with_embeds` returns its `#embed` lines too (-dE).
    """
    names = {_unescaped(name) for name in _LINE_MARKER.findall(preprocessed)}
    users = [path for path in map(Path, names) if _is_users(path)]
    texts = [read_source(path).text for path in users if path.is_file()]
    if any(map(_UNRECORDABLE.search, [*texts, *flags])):
        reads.note_unknown()
    listing = with_embeds() if any("embed" in text for text in texts) else preprocessed
    asked_for = set(map(os.fsdecode, _DIRECTIVE.findall(listing)))
    embedded = asked_for - set(map(os.fsdecode, _DIRECTIVE.findall(preprocessed)))
    reads.note_included(users)
    for folder in {*(path.parent for path in users), *filter(_is_users, searched)}:
        reads.note_included([folder / name for name in embedded])
        for name in asked_for:
            reads.note_file(folder / name)


def note_headers_in(folders: Sequence[Path]) -> None:
    """When the preprocessor fails it lists nothing, and `--watch` must still see the fix."""
    for folder in folders:
        for path in folder.glob("*.h*"):
            if path.suffix != ".html":
                reads.note_file(path)


def _is_users(path: Path) -> bool:
    return path.is_absolute() and not path.is_relative_to(INCLUDE) and not path.is_relative_to(zig_folder())


def _unescaped(name: bytes) -> str:
    return os.fsdecode(name.decode("unicode_escape").encode("latin-1"))
