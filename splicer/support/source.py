"""A file's text, and spans that point into it."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count
from operator import add
from pathlib import Path


@dataclass(frozen=True, eq=False)
class Source:
    """Text with a name to show in messages. Lines are worked out only when asked for."""

    text: str
    name: str = "<text>"
    path: Path | None = None

    @cached_property
    def _line_starts(self) -> list[int]:
        # The lengths so far, plus a newline for each line. In this form no Python code runs for a line.
        return [0, *map(add, accumulate(map(len, self.text.split("\n"))), count(1))]

    @property
    def line_count(self) -> int:
        return self.line_of(len(self.text) - 1) if self.text else 0

    @cached_property
    def newline(self) -> str:
        return "\r\n" if self.text[: self.text.find("\n") + 1].endswith("\r\n") else "\n"

    def line_of(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def line_start(self, line: int) -> int:
        """Offset of a line's first character; past the last line, the end of the text."""
        starts = self._line_starts
        return min(starts[min(line, len(starts)) - 1], len(self.text))

    def line_text(self, line: int) -> str:
        return self.text[self.line_start(line) : self.line_start(line + 1)].rstrip("\r\n")

    def line_span(self, line: int) -> "Span":
        text = self.line_text(line)
        start = self.line_start(line)
        return Span(self, start + len(text) - len(text.lstrip()), start + len(text))

    def as_written(self, span: "Span") -> "Span":
        """The same place in the text that the user can open, which differs only for text that we have edited."""
        return span


@dataclass(frozen=True, slots=True)
class Span:
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.line_of(self.start)

    @property
    def last_line(self) -> int:
        return self.source.line_of(max(self.start, self.end - 1))

    @property
    def column(self) -> int:
        return self.start - self.source.line_start(self.line) + 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"
