"""Typed access to a TOML file, with errors that point at the key's line."""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, TypeVar

from splicer.support.errors import SpliceError, suggest
from splicer.support.files import read_source, resolve
from splicer.support.limits import Limit
from splicer.support.source import Source, Span

T = TypeVar("T")

_KEY = re.compile(r"""(?:^|(?<=[\[{,.]))[ \t]*+([\w-]++|"[^"\n]*+"|'[^'\n]*+')(?=[ \t]*+[=.\]])""", re.MULTILINE)
_KIND_NAMES = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
# A quoted Windows path: a backslash, and none that is already doubled or escapes a quote.
_WINDOWS_PATH = re.compile(r'"(?:[^"\\\n\']+\\(?![\\"]))+[^"\\\n\']*"')
# Backslashes that all begin the escape of a printable character, as programs write a name that is not ASCII.
_ONLY_ESCAPES = re.compile(r"(?:[^\\]|\\u(?!00[01])[0-9A-Fa-f]{4}|\\U00[0-9A-Fa-f]{6})*")
_CURLY_QUOTE = re.compile("[\u2018-\u201f]")
_PATH_LINE = re.compile(r"^.*\b(?:file|launch|source|include)\s*=.*$", re.MULTILINE)


@dataclass(frozen=True)
class Table:
    """One TOML table. `start` is where its text begins, which is as much as tomllib lets us know."""

    values: dict[str, Any]
    source: Source
    start: int = 0
    title: str = "the file"

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def span(self, key: str | None = None) -> Span:
        if key is not None:
            for found in _KEY.finditer(self.source.text, self.start):
                if found[1].strip("\"'") == key:
                    return Span(self.source, *found.span(1))
        return self.source.line_span(self.source.line_of(self.start))

    def error(self, key: str | None, message: str, hint: str | None = None) -> SpliceError:
        return SpliceError(message, self.span(key), hint=hint)

    def allow(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(key, f"unknown key `{key}` in {self.title}", suggest(key, keys))

    def optional(self, key: str, kind: type[T]) -> T | None:
        return self.require(key, kind) if key in self.values else None

    def get(self, key: str, kind: type[T], default: T) -> T:
        return self.require(key, kind) if key in self.values else default

    def require(self, key: str, kind: type[T]) -> T:
        if key not in self.values:
            raise self.error(None, f"{self.title} has no `{key}`", f"add `{key}`, {_KIND_NAMES[kind]}")
        return self._checked(key, self.values[key], kind, f"`{key}`")

    def list_of(self, key: str, kind: type[T]) -> list[T]:
        return [self._checked(key, item, kind, f"each item of `{key}`") for item in self.require(key, list)]

    def extent(self, key: str, limit: Limit) -> tuple[int, int, int]:
        """The size of a grid or a block."""
        sizes = self.list_of(key, int)
        if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
            raise self.error(key, f"`{key}` must hold one to three positive numbers", f"write `{key} = [x, y, z]`")
        limit.check(prod(sizes), self.span(key))
        x, y, z = (*sizes, 1, 1)[:3]
        return x, y, z

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        value = self.require(key, str) if default is None else self.get(key, str, default)
        for choice in choices:
            if choice.lower() == value.strip().lower():
                return choice
        raise self.error(key, f"unknown {key} `{value}`", suggest(value, choices))

    def path(self, written: str) -> Path:
        """A path relative to this file."""
        if not written.strip() and (key := self._key_of(written)):
            raise self.error(key, f"`{key}` is empty", "name a file, or remove the key")
        return resolve(self.source.path.parent if self.source.path else Path(), written)

    def table(self, key: str) -> "Table":
        """A sub-table; an absent one is empty."""
        return Table(self.get(key, dict, {}), self.source, self._line_start(self.span(key)), f"`{key}`")

    def tables(self, key: str) -> list["Table"]:
        """An array of tables; an absent one is empty."""
        if key not in self.values:
            return []
        if isinstance(self.values[key], dict):
            raise self.error(key, f"`{key}` must be a list of tables", f"write [[{key}]], with two brackets")
        first = self._line_start(self.span(key))
        header = re.compile(rf"^[ \t]*\[\[[^\]\n]*\b{re.escape(key)}[ \t]*\]\]", re.MULTILINE)
        starts = (found.start() for found in header.finditer(self.source.text, first))
        return [Table(item, self.source, next(starts, first), f"[[{key}]]") for item in self.list_of(key, dict)]

    def _key_of(self, value: str) -> str | None:
        return next((key for key in ("file", "launch", "source") if self.values.get(key) == value), None)

    def _line_start(self, span: Span) -> int:
        return self.source.line_start(span.line)

    def _checked(self, key: str, value: Any, kind: type[T], subject: str) -> T:
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise self.error(key, f"{subject} must be {_KIND_NAMES[kind]}, not {value!r:.60}")
        return value


def read_table(path: Path, *, named_at: Span | None = None) -> Table:
    source = read_source(path, named_at=named_at)
    if not source.text.strip():
        raise SpliceError(f"{path} is empty", named_at, code="empty", hint="check that it was saved whole")
    try:
        return Table(tomllib.loads(with_literal_paths(source.text)), source)
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(source, str(error), is_other_kind=path.suffix.lower() != ".toml") from None
    except (RecursionError, ValueError):
        raise SpliceError(f"{path} nests too deeply or holds too long a number", code="limit") from None


def with_literal_paths(text: str) -> str:
    r"""Requote "..\new\a.ptx" as a literal string. In a path, \n is a folder's first letter and never a newline."""
    return _PATH_LINE.sub(lambda line: _WINDOWS_PATH.sub(_as_literal, line[0]), text)


def _as_literal(quoted: re.Match[str]) -> str:
    return quoted[0] if _ONLY_ESCAPES.fullmatch(quoted[0]) else f"'{quoted[0][1:-1]}'"


def _syntax_error(source: Source, said: str, *, is_other_kind: bool) -> SpliceError:
    place = re.search(r" \(at (?:line (\d+), column (\d+)|end of document)\)", said)
    line = int(place[1]) if place and place[1] else source.line_count
    column = int(place[2]) if place and place[2] else 1
    reason = said[: place.start() if place else None]
    span = source.line_span(line)
    hint = None
    if "\r" in span.text:
        reason = "its lines end in CR alone"
        hint = "save it with LF or CRLF line endings"
    elif span.text.startswith("```"):
        reason = "this line is a Markdown fence"
        hint = "remove it, and the one that closes it"
    elif is_other_kind:
        hint = "give a TOML file here; `splice new` writes a recipe for a PTX module"
    elif pasted := _pasted_character(source, line, column):
        span = pasted
        name = unicodedata.name(pasted.text, "character").lower()
        reason = f"the {name} (U+{ord(pasted.text):04X}) is not part of its syntax"
        hint = "text pasted from a page or a word processor has these; retype it with plain spaces, quotes and dashes"
    return SpliceError(f"not valid TOML: {reason}", span, code="syntax", hint=hint)


def _pasted_character(source: Source, line: int, column: int) -> Span | None:
    """A lookalike of plain punctuation: where the parser stopped, or a quote that failed to end a string."""
    text = source.line_text(line)
    at = column - 1
    if text[at : at + 1].isascii():
        quote = _CURLY_QUOTE.search(text)
        if quote is None or "#" in text[: quote.start()]:
            return None
        at = quote.start()
    start = source.line_start(line) + at
    return Span(source, start, start + 1)
