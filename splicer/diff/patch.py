"""A unified diff of two files' bytes, which `patch` applies exactly."""

import io
import os
import re
from collections.abc import Iterator

from splicer.diff.sequences import common_runs, gaps


def unified_patch(before: bytes, after: bytes, names: tuple[str, str], context: int = 3) -> bytes:
    # a lone CR ends no line
    old = io.BytesIO(before).readlines()
    new = io.BytesIO(after).readlines()
    groups: list[list[tuple[range, range]]] = []
    for removed, added in gaps(common_runs(old, new)):
        if not groups or removed.start - groups[-1][-1][0].stop > 2 * context:
            groups.append([])
        groups[-1].append((removed, added))
    header = b"--- %s\n+++ %s\n" % tuple(map(_quoted, names))
    return (
        b"".join([header, *(line for group in groups for line in _hunk(group, old, new, context))]) if groups else b""
    )


def _hunk(changes: list[tuple[range, range]], old: list[bytes], new: list[bytes], context: int) -> Iterator[bytes]:
    lead = min(context, changes[0][0].start)
    trail = min(context, len(old) - changes[-1][0].stop)
    a = range(changes[0][0].start - lead, changes[-1][0].stop + trail)
    b = range(changes[0][1].start - lead, changes[-1][1].stop + trail)
    yield b"@@ -%s +%s @@\n" % (_place(a), _place(b))
    shown = a.start
    for removed, added in changes:
        yield from _marked(b" ", old[shown : removed.start])
        yield from _marked(b"-", old[removed.start : removed.stop])
        yield from _marked(b"+", new[added.start : added.stop])
        shown = removed.stop
    yield from _marked(b" ", old[shown : a.stop])


def _place(lines: range) -> bytes:
    """Lines count from 1, and an empty stretch goes by the line before it."""
    return b"%d,%d" % (lines.start + 1 if lines else lines.start, len(lines))


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    return (mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n") for line in lines)


def _quoted(name: str) -> bytes:
    raw = os.fsencode(name.replace(os.sep, "/"))
    escaped = re.sub(rb'[\0-\x1f"\\]', lambda found: b"\\%03o" % found[0][0], raw)
    return b'"%s"' % escaped if escaped != raw or b" " in raw else raw
