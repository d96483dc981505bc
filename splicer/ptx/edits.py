"""Changing PTX by replacing spans, so that every untouched byte survives."""

from collections.abc import Iterable
from dataclasses import dataclass

from splicer.support.source import Source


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
    pieces, copied = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.start < copied:
            raise ValueError(f"edits overlap at line {source.line_of(edit.start)}")
        pieces += [source.text[copied : edit.start], edit.written_in(source)]
        copied = edit.end
    return "".join([*pieces, source.text[copied:]])
