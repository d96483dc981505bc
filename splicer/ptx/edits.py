"""Changing PTX by replacing spans, so that every untouched byte survives."""

from collections.abc import Iterable
from dataclasses import dataclass

from splicer.support.source import Source, Span


@dataclass(frozen=True)
class Edit:
    """Replace the text from `start` to `end`; when they are equal, insert. `text` has plain newlines."""

    start: int
    end: int
    text: str

    def written_in(self, source: Source) -> str:
        return self.text.replace("\r\n", "\n").replace("\n", source.newline)


def apply_edits(source: Source, edits: Iterable[Edit]) -> str:
    """Insertions at one offset keep their order, and come before a replacement that starts there."""
    pieces = []
    copied = 0
    for edit in _in_order(edits):
        if edit.start < copied:
            raise ValueError(f"edits overlap at line {source.line_of(edit.start)}")
        pieces += [source.text[copied : edit.start], edit.written_in(source)]
        copied = edit.end
    return "".join([*pieces, source.text[copied:]])


@dataclass(frozen=True, eq=False, kw_only=True)
class _EditedSource(Source):
    original: Source
    edits: list[Edit]

    def as_written(self, span: Span) -> Span:
        return Span(self.original, self._original_offset(span.start), self._original_offset(span.end - 1) + 1)

    def _original_offset(self, offset: int) -> int:
        """A character that an edit wrote stands for the start of that edit."""
        growth = 0
        for edit in self.edits:
            if offset < edit.start + growth:
                break
            length = len(edit.written_in(self.original))
            if offset < edit.start + growth + length:
                return edit.start
            growth += length - (edit.end - edit.start)
        return offset - growth


def privately_edited(source: Source, edits: Iterable[Edit]) -> Source:
    """For edits that no file will hold. Messages about the result quote the text as it was."""
    ordered = _in_order(edits)
    return _EditedSource(apply_edits(source, ordered), source.name, source.path, original=source, edits=ordered)


def _in_order(edits: Iterable[Edit]) -> list[Edit]:
    return sorted(edits, key=lambda edit: (edit.start, edit.end))
