"""A stretch of PTX as the units that are compared: statements, braces and comments. Nothing need resolve."""

import re
from dataclasses import dataclass

from splicer.ptx.syntax import COMMENT, NAME, STRING, without_comments
from splicer.support.source import Span

_QUOTED = rf"{COMMENT}|{STRING}|/"
_UNIT = re.compile(
    rf"""{COMMENT} | [{{}}] | {NAME}\s*+:(?!:)
      | (?:\.(?:version|target|address_size|loc|file|b\d+)\b|@@DWARF)(?:[^\r\n/"]++|{STRING}|/(?![/*]))*+
      | \.(?:[^;{{}}=/"]++|{_QUOTED})*+(?:=(?:[^;/"]++|{_QUOTED})*+)?;?
      | \S(?:[^;/"]++|{_QUOTED})*+;?""",
    re.VERBOSE | re.ASCII,
)
# After spacing has shrunk to single spaces, only one between two words means anything.
_NEEDLESS_SPACE = re.compile(r" (?:(?![\w%$.])|(?<![\w%$] ))", re.ASCII)


@dataclass(frozen=True)
class Units:
    """`keys` are the units' texts with standard spacing."""

    span: Span
    bounds: list[tuple[int, int]]
    keys: list[str]

    @classmethod
    def of(cls, span: Span, *, keep_comments: bool = True) -> "Units":
        text = span.source.text
        bounds = [found.span() for found in _UNIT.finditer(text, span.start, span.end)]
        if not keep_comments:
            bounds = [(start, end) for start, end in bounds if not text.startswith(("//", "/*"), start)]
        texts = (text[start:end] for start, end in bounds)
        spaced = [" ".join(unit.split()) for unit in (texts if keep_comments else map(without_comments, texts))]
        return cls(span, bounds, _NEEDLESS_SPACE.sub("", "\n".join(spaced)).split("\n") if spaced else [])

    def span_of(self, units: range) -> Span:
        source = self.span.source
        if not units:
            at = self.bounds[units.start][0] if units.start < len(self.bounds) else self.span.end
            return Span(source, at, at)
        start = self.bounds[units[0]][0]
        end = self.bounds[units[-1]][1]
        return Span(source, start, start + len(source.text[start:end].rstrip()))


def is_filler(key: str) -> bool:
    """Braces and comments occur everywhere, so that two are equal says nothing."""
    return key in ("{", "}") or key.startswith("/")
