"""Constant indexes past a body's `in` or `out`. They are undefined behaviour, which LLVM answers by deleting code."""

import re
from collections.abc import Iterator

from splicer.emit.sources import BodySource
from splicer.support.errors import SpliceError

_STEP = re.compile(r"(%\w+) = getelementptr [a-z ]*i8, ptr (%\w+), i64 (-?\d+)")
_ACCESS = re.compile(r"(?:load|store) (?:volatile )?(?:<(\d+) x )?(\w+).*, ptr (%\w+), align")
_COPY = re.compile(r"@llvm\.mem(?:set|cpy|move)\.[\w.]+\((.*), i\d+ (\d+), i1 ")
_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64}


def check_word_bounds(body: BodySource, definition: str) -> None:
    """`definition` is the body's optimised IR."""
    sizes = {"in": body.signature.words_in, "out": body.signature.words_out}
    places = {"%0": ("in", 0), "%1": ("out", 0)}
    for name, base, offset in _STEP.findall(definition):
        if base in places:
            places[name] = (places[base][0], places[base][1] + int(offset))
    for pointer, width in _accesses(definition):
        array, start = places.get(pointer, ("", 0))
        if array and (start < 0 or start + width > 4 * sizes[array]):
            word = (start if start < 0 else start + width - 1) // 4
            raise SpliceError(
                f"{body.main} uses {array}[{word}], but `{body.signature.function}` has {sizes[array]} words {array}",
                code="bad-body",
                hint=f"index it with the names in {body.header}",
            )


def _accesses(definition: str) -> Iterator[tuple[str, int]]:
    for count, element, pointer in _ACCESS.findall(definition):
        bits = int(element[1:]) if element[1:].isdigit() else _BITS.get(element, 8)
        yield pointer, int(count or 1) * bits // 8
    for operands, length in _COPY.findall(definition):
        yield from ((pointer, int(length)) for pointer in re.findall(r"%\w+", operands))
