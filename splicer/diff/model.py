"""What a comparison finds."""

from dataclasses import asdict, dataclass

from splicer.support.source import Source, Span


@dataclass(frozen=True)
class Ignore:
    """Spacing and line ends are always ignored."""

    comments: bool = False
    renumbering: bool = False  # of registers and compiler-made labels


@dataclass(frozen=True)
class Summary:
    """Stands for a long stretch. Only a stretch that could be cut out has registers that cross its ends."""

    mma: int
    calls: tuple[str, ...]
    phases: tuple[int, int] | None = None
    live_in: tuple[str, ...] | None = None
    live_out: tuple[str, ...] | None = None


@dataclass
class Excerpt:
    """What one module has at a change. With no statements, `span` is the empty place where the other's would go."""

    span: Span
    statements: int
    summary: Summary | None = None

    @property
    def lines(self) -> range:
        return range(self.span.line, self.span.last_line + 1 if self.statements else self.span.line)

    def to_json(self) -> dict[str, object]:
        return {
            "lines": [self.lines[0], self.lines[-1]] if self.lines else None,
            "at": self.span.line,
            "statements": self.statements,
            "summary": self.summary and asdict(self.summary),
            "text": None if self.summary else self.span.text,
        }


@dataclass
class Replacement:
    before: Excerpt
    after: Excerpt
    function: str | None = None
    cut: str | None = None

    @property
    def kind(self) -> str:
        if not self.before.statements:
            return "added"
        return "changed" if self.after.statements else "removed"

    def to_json(self) -> dict[str, object]:
        sides = {"before": self.before.to_json(), "after": self.after.to_json()}
        return {"kind": self.kind, "function": self.function, "cut": self.cut, **sides}


@dataclass(frozen=True)
class Diff:
    before: Source
    after: Source
    changes: list[Replacement]

    @property
    def removed(self) -> int:
        return sum(change.before.statements for change in self.changes)

    @property
    def added(self) -> int:
        return sum(change.after.statements for change in self.changes)

    def to_json(self) -> dict[str, object]:
        return {
            "before": self.before.name,
            "after": self.after.name,
            "identical": not self.changes,
            "removed": self.removed,
            "added": self.added,
            "changes": [change.to_json() for change in self.changes],
        }
