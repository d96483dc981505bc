"""The `manifest.txt` of d4r's replay capture."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from splicer.support import reads
from splicer.support.errors import SpliceError, suggest
from splicer.support.files import read_source
from splicer.support.source import Span

MANIFEST = "manifest.txt"
HANDLE_BYTES = 8  # of a pointer, a texture or a surface among the arguments
_FORMS = {
    "kernel": "NAME",
    "launch": "GX GY GZ BX BY BZ SHARED",
    "args": "BYTES",
    "alloc": "N 0xBASE SIZE",
    "pointer": "ARG N DELTA",
    "surface": "ARG",
    "texture": "ARG",
}
_ONCE = ("kernel", "launch", "args")
_NUMBER = re.compile(r"[0-9]{1,20}|0[xX][0-9a-fA-F]{1,16}")


@dataclass(frozen=True)
class ManifestLine:
    keyword: str
    words: list[str]
    span: Span

    @property
    def numbers(self) -> list[int]:
        return [int(word, 16 if word[:2].lower() == "0x" else 10) for word in self.words]

    def error(self, message: str, hint: str = "capture the launch again") -> SpliceError:
        return SpliceError(message, self.span, code="bad-capture", hint=hint)


@dataclass
class CaptureManifest:
    path: Path
    lines: list[ManifestLine] = field(default_factory=list)

    @property
    def kernel(self) -> str:
        return self.one("kernel").words[0]

    def every(self, *keywords: str) -> list[ManifestLine]:
        return [line for line in self.lines if line.keyword in keywords]

    def one(self, keyword: str) -> ManifestLine:
        return self.every(keyword)[0]


def read_manifest(folder: Path) -> CaptureManifest:
    """Every line has its keyword's form, and `kernel`, `launch` and `args` are there once each."""
    manifest = CaptureManifest(folder / MANIFEST)
    if not manifest.path.exists():
        reads.note(manifest.path, None)
        hint = "the run may have ended while it was written; capture the launch again"
        raise SpliceError(f"{folder} has no {MANIFEST}", code="bad-capture", hint=hint)
    source = read_source(manifest.path)
    for number in range(1, source.line_count + 1):
        if words := source.line_text(number).split():
            manifest.lines.append(_checked(ManifestLine(words[0], words[1:], source.line_span(number))))
    for keyword in _ONCE:
        found = manifest.every(keyword)
        if not found:
            message = f"{manifest.path} has no `{keyword}` line"
            raise SpliceError(message, code="bad-capture", hint="it may be cut off; capture the launch again")
        if len(found) > 1:
            raise found[1].error(f"a second `{keyword}` line")
    return manifest


def _checked(line: ManifestLine) -> ManifestLine:
    if line.keyword not in _FORMS:
        raise line.error(
            f"unknown line {line.keyword!r:.40} in a capture's manifest", suggest(line.keyword[:40], _FORMS)
        )
    form = _FORMS[line.keyword]
    is_numeric = line.keyword == "kernel" or all(map(_NUMBER.fullmatch, line.words))
    if len(line.words) != len(form.split()) or not is_numeric:
        raise line.error(f"this line should read `{line.keyword} {form}`")
    return line
