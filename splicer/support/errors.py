"""Diagnostics: a message, the place it is about, and what to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from typing import ClassVar, Self

from splicer.support.source import Span

EXCERPT_WIDTH = 120


class Exit(IntEnum):
    DONE = 0
    FAILED = 1  # unsafe or different
    BAD_INPUT = 2
    INCONCLUSIVE = 3


@dataclass(frozen=True)
class Diagnostic:
    """An error, problem or warning. `related` holds further places, each with its own remark."""

    code: str
    message: str
    span: Span | None = None
    hint: str | None = None
    related: tuple[tuple[Span, str], ...] = ()

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    def render(self, severity: str = "error") -> str:
        lines = [f"{severity}[{self.code}]: {self.message}"]
        if self.span:
            lines += _excerpt(self.span, "")
        for span, remark in self.related:
            lines += _excerpt(span, remark)
        if self.hint:
            lines.append(f"  help: {self.hint}")
        return "\n".join(lines)

    def to_json(self) -> dict[str, object]:
        return {
            "code": self.code,
            "file": self.span.source.name if self.span else None,
            "line": self.line,
            "message": self.message,
            "hint": self.hint,
            "related": [{"file": s.source.name, "line": s.line, "message": remark} for s, remark in self.related],
        }


class SpliceError(Exception):
    """Something the user can act on. The command line prints it and exits with `exit_code`."""

    exit_code = Exit.BAD_INPUT
    default_code = "bad-input"
    json_keys: ClassVar[dict[str, str]] = {}  # added to what `--json` prints

    def __init__(
        self,
        message: str,
        span: Span | None = None,
        *,
        hint: str | None = None,
        code: str | None = None,
        related: Iterable[tuple[Span, str]] = (),
    ) -> None:
        super().__init__(message)
        self.diagnostics = [Diagnostic(code or self.default_code, message, span, hint, tuple(related))]

    @classmethod
    def because(cls, problems: Sequence[Diagnostic]) -> Self:
        error = cls(problems[0].message)
        error.diagnostics = list(problems)
        return error

    @property
    def diagnostic(self) -> Diagnostic:
        return self.diagnostics[0]

    def to_json(self) -> dict[str, object]:
        problems = [diagnostic.to_json() for diagnostic in self.diagnostics]
        return {"ok": False, "error": problems[0], "problems": problems, **self.json_keys}

    def __str__(self) -> str:
        return "\n\n".join(diagnostic.render() for diagnostic in self.diagnostics)


class Refused(SpliceError):
    """The input was understood, and what it asks for is unsafe or did not work."""

    exit_code = Exit.FAILED
    default_code = "refused"


class Inconclusive(SpliceError):
    """The tool cannot run or judge this input, and will not guess."""

    exit_code = Exit.INCONCLUSIVE
    default_code = "unsupported"
    json_keys: ClassVar[dict[str, str]] = {"verdict": "inconclusive"}


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A hint for a mistyped name: the nearest right one, or else the choices."""
    names = sorted(choices)
    folded = {name.lower(): name for name in names}
    nearest = get_close_matches(wrong.lower(), folded, 1) or [name for name in folded if wrong.lower() in name]
    if nearest:
        return f"did you mean `{folded[nearest[0]]}`?"
    if not names:
        return "there are none to choose from"
    return f"choose from {some_of(names)}"


def some_of(choices: Iterable[str]) -> str:
    names = sorted(choices)
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def _excerpt(span: Span, remark: str) -> list[str]:
    span = span.source.as_written(span)
    # PTX has lines of half a million characters, so only a window round the span is shown.
    column = span.column - 1
    left = column - EXCERPT_WIDTH // 4 if column > EXCERPT_WIDTH // 2 else 0
    window = span.source.line_text(span.line)[left : left + EXCERPT_WIDTH].replace("\t", " ")
    shown = "".join(c if c.isprintable() else "?" for c in window)
    carets = "^" * max(1, min(span.end - span.start, len(shown) - column + left))
    gutter = " " * len(str(span.line))
    return [
        f" {gutter}--> {span}",
        f" {span.line} | {shown}",
        f" {gutter} | {' ' * (column - left)}{carets} {remark}".rstrip(),
    ]
