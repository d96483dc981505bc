"""Putting stages into a model's folder, which d4r's Vulkan engine reads through its `rr.txt`."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splicer.support import limits
from splicer.support.errors import Diagnostic, SpliceError, suggest
from splicer.support.files import Content, read_bytes
from splicer.support.locks import locked
from splicer.support.outputs import RECORD_FILE, Inputs, is_record, read_record, replace_files, updated_record

MANIFEST = "rr.txt"
_STAGE = re.compile(rb"[ \t]*stage[ \t]+(\S+)[^\r\n]*")


@dataclass(frozen=True)
class ModelStage:
    name: str
    line: str
    files: dict[str, bytes]  # by the names that its line has


def place_stages(stages: Sequence[ModelStage], folder: Path, inputs: Inputs) -> list[Diagnostic]:
    """Nothing changes until all is staged, and the manifest comes last. What we did not write gets a backup."""
    manifest = folder / MANIFEST
    if not manifest.is_file():
        raise SpliceError(f"{folder} has no {MANIFEST}", code="no-model", hint="give the folder of a d4r model")
    with locked(folder):
        text = read_bytes(manifest, limits.TEXT_BYTES)
        if b"\0" in text:
            raise SpliceError(f"{manifest} is not in UTF-8 or ASCII", code="not-text", hint="save it as UTF-8")
        mark = codecs.BOM_UTF8 if text.startswith(codecs.BOM_UTF8) else b""
        lines = text.removeprefix(mark).splitlines(keepends=True)
        warnings = []
        files: dict[str, bytes] = {}
        for stage in stages:
            _require_own_files(stage, lines, files, manifest)
            warnings += _set_line(lines, stage, manifest)
            files |= stage.files
        files[MANIFEST] = mark + b"".join(lines)
        known = read_record(folder)
        steps: list[tuple[Path, Content]] = [(folder / RECORD_FILE, updated_record(folder, files))]
        steps += [(folder / name, content) for name, content in files.items()]
        backups = replace_files(steps, lambda path, digest: known.get(path.name) == digest or is_record(path), inputs)
    return [*warnings, *backups]


def _stage_of(line: bytes) -> str | None:
    found = _STAGE.match(line)
    return found[1].decode(errors="replace") if found else None


def _require_own_files(stage: ModelStage, lines: list[bytes], taken: dict[str, bytes], manifest: Path) -> None:
    """Windows ignores case."""
    others = {name.lower().encode() for name in taken}
    for line in lines:
        if _stage_of(line) != stage.name and not line.lstrip().startswith(b"#"):
            others.update(line.lower().split())
    for name in stage.files:
        if name.lower().encode() in others:
            message = f"the stage `{stage.name}` would replace {name}, which another stage of {manifest} uses"
            raise SpliceError(message, code="shared-file", hint="a stage's files are named after its cut")


def _set_line(lines: list[bytes], stage: ModelStage, manifest: Path) -> list[Diagnostic]:
    own = [index for index, line in enumerate(lines) if _stage_of(line) == stage.name]
    for index in own:
        lines[index] = stage.line.encode() + lines[index][len(lines[index].rstrip(b"\r\n")) :]
    if own:
        return []
    hint = f"a stage has its cut's name; {suggest(stage.name, filter(None, map(_stage_of, lines)))}"
    newline = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
    if lines and not lines[-1].endswith(b"\n"):
        lines[-1] += newline
    lines.append(stage.line.encode() + newline)
    return [Diagnostic("new-stage", f"{manifest} had no stage `{stage.name}`, so its line was added", hint=hint)]
