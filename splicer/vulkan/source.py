"""A stage's GLSL: a generated head, then the parts in swin/, as one text that needs no include path."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from splicer.emit.swin import WAVES
from splicer.plan.swin.packing import KEYS, QUERIES, REPEATED, packing_of
from splicer.recipe.template import PLANE, TemplateSpec
from splicer.support.errors import SpliceError
from splicer.support.files import read_source
from splicer.support.gpus import Gpu
from splicer.support.source import Source, Span
from splicer.support.templates import render
from splicer.vulkan.engine import STORAGE_FORMATS, image_bindings, value_fields

_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
_PARTS = "swin"  # the folder that holds them, here and under a recipe's `include`


@dataclass(frozen=True)
class ShaderSource:
    """`origins` has, for each line of `text`, the file and line that it was written in."""

    name: str
    text: str
    origins: Sequence[tuple[Source, int]]

    def written_at(self, line: int) -> Span:
        source, own_line = self.origins[min(max(line, 1), len(self.origins)) - 1]
        return source.line_span(own_line)

    @property
    def parts(self) -> list[Path]:
        return list(dict.fromkeys(source.path for source, _ in self.origins if source.path))


def source_name(stage: str) -> str:
    return f"{stage}.comp"


def shader_source(stage: str, template: TemplateSpec, gpu: Gpu, include: Sequence[Path] = ()) -> ShaderSource:
    """A part in one of the folders of `include` replaces ours."""
    head = Source(_head(template, gpu), source_name(stage))
    folders = [folder / _PARTS for folder in (*include, Path(__file__).parent)]
    origins = list(_flattened(head, folders, set()))
    text = "".join(source.line_text(line) + "\n" for source, line in origins)
    return ShaderSource(head.name, text, origins)


def _head(template: TemplateSpec, gpu: Gpu) -> str:
    step_bytes = 16 * PLANE * (1 if gpu.native_fp8 else 2)
    switches = {
        "GENERATION": gpu.generation,
        "NATIVE_FP8": gpu.native_fp8,
        "BY_ELEMENTS": not template.is_portable,
        "MIX": not template.is_exact,
        "PRESET_D": template.preset == "D",
    }
    return render(
        "glsl/swin_stage.comp.j2",
        template=template,
        gpu=gpu,
        switches=switches,
        waves=WAVES,
        step_bytes=step_bytes,
        lds_bytes=_shared_bytes(template, step_bytes),
        images=image_bindings(template),
        formats=STORAGE_FORMATS,
        values=value_fields(template),
        packing=packing_of(template, gpu),
        repeated=REPEATED,
    )


def _shared_bytes(template: TemplateSpec, step_bytes: int) -> int:
    """The steps of a stage take turns in one array."""
    keys_and_values = 2 * (KEYS // 16) * step_bytes
    logits = QUERIES * 16 * 2
    if template.is_encoder:
        cells = 4 * (template.width // PLANE) * step_bytes
        return max(keys_and_values, cells + logits)
    patch = 10 * 10 * template.width
    return max(keys_and_values, patch, 2 * logits)


def _flattened(source: Source, folders: Sequence[Path], seen: set[str]) -> Iterator[tuple[Source, int]]:
    """Each part comes once, and after those that it includes, so that its heading stays with its code."""
    own = []
    for line in range(1, source.line_count + 1):
        included = _INCLUDE.match(source.line_text(line))
        if not included:
            own.append((source, line))
        elif included[1] not in seen:
            seen.add(included[1])
            if not all(_is_comment(source.line_text(earlier)) for _, earlier in own):
                yield from own
                own = []
            yield from _flattened(_part(included[1], folders, source.line_span(line)), folders, seen)
            yield _BLANK, 1
    yield from own


_BLANK = Source("\n")


def _is_comment(line: str) -> bool:
    return line.startswith("//")


def _part(name: str, folders: Sequence[Path], named_at: Span) -> Source:
    for folder in folders:
        try:
            return read_source(folder / name)  # a miss is noted too, so that a new copy outdates a cached build
        except SpliceError:
            if (folder / name).exists():
                raise
    hint = f"a part lies in `{_PARTS}/` under a folder of `include`"
    raise SpliceError(f"there is no part `{name}`", named_at, code="shader-error", hint=hint)
