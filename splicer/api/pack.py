"""`splice pack`: a layer's weight file, laid out as its template's prep kernel lays it out."""

import hashlib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from splicer.api.options import BuildOptions
from splicer.launch import Pointer
from splicer.launch.catalogue import find_launches
from splicer.launch.contents import contents
from splicer.plan.swin.matching import PARAMETERS
from splicer.plan.swin.packed import pack_image
from splicer.plan.swin.packing import Packing, packing_of
from splicer.recipe import find_recipe, read_recipe
from splicer.recipe.template import TemplateSpec
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import PathLike, read_bytes
from splicer.support.outputs import Inputs, write_output
from splicer.support.source import Span


@dataclass(frozen=True)
class Weights:
    data: bytes
    files: list[Path]  # that they were read from


@dataclass(frozen=True)
class Packed:
    template: str
    packing: Packing
    output: Path
    sha256: str
    warnings: list[Diagnostic]

    def to_json(self) -> dict[str, object]:
        fields = [
            {"name": f.name, "element": f.element.name, "count": f.count, "source": f.source, "offset": f.target}
            for f in self.packing.fields
        ]
        return {
            "ok": True,
            "template": self.template,
            "target": self.packing.gpu.name,
            "fp8": self.packing.gpu.fp8,
            "file": str(self.output),
            "bytes": self.packing.size,
            "sha256": self.sha256,
            "fields": fields,
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def pack_weights(recipe: PathLike, weights: PathLike, output: PathLike, options: BuildOptions | None = None) -> Packed:
    """`weights` holds the bytes that the layer's weight pointer points at, or is a launch. No PTX is needed."""
    read = read_recipe(find_recipe(recipe))
    if read.template is None:
        raise SpliceError(f"{read.path} has no `template`", code="no-template", hint="other bodies need no packing")
    packing = packing_of(read.template, read.template.gpu_for((options or BuildOptions()).gpu))
    source = read_weights(Path(weights), read.template, packing, read.entry, read.cuts[0].table.span("template"))
    image = pack_image(packing, source.data)
    headers = [header for folder in read.cuts[0].include for header in folder.glob("swin/*")]  # copies of ours
    backups = write_output(Path(output), image, Inputs([*read.inputs, *headers, *source.files]))
    return Packed(read.template.name, packing, Path(output), hashlib.sha256(image).hexdigest(), backups)


def read_weights(
    path: Path, template: TemplateSpec, packing: Packing, entry: str, described_at: Span | None = None
) -> Weights:
    """From a file of them, or from the launch of `entry`, a name or a pattern, in a capture or a launch file."""
    if path.is_dir() or path.suffix.lower() == ".toml":
        weights = _launched_weights(path, template, packing, entry)
    else:
        weights = Weights(read_bytes(path), [path])
    if len(weights.data) != packing.source_size:
        raise SpliceError(
            f"{path} has {len(weights.data):,} bytes, and this layer's weights have {packing.source_size:,}",
            described_at,
            code="wrong-size",
            hint="give one layer's weights, not yet packed, and check the recipe's `defines`",
        )
    return weights


def _launched_weights(path: Path, template: TemplateSpec, packing: Packing, pattern: str) -> Weights:
    catalogue = find_launches(path)
    entries = [entry for entry in catalogue.by_entry if fnmatchcase(entry, pattern)]
    if not entries:
        raise catalogue.lacks(f"`{pattern}`")
    if len(entries) > 1:
        message = f"{path} has launches of {len(entries)} entries that `{pattern}` matches"
        raise SpliceError(message, code="ambiguous-entry", hint="name one launch's folder or file")
    chosen = catalogue.choose(entries[0])
    offset = PARAMETERS[template.name]["weights"].offset
    pointer = chosen.first_parameter_field(offset)
    if not isinstance(pointer, Pointer):
        message = f"in {chosen.path}, byte {offset} of the arguments points at no buffer"
        raise SpliceError(message, hint="the template takes its weights from there; give a launch of its layer")
    launch = chosen.outline
    data = contents(launch.buffers[pointer.buffer])[pointer.offset :][: packing.source_size]
    return Weights(data.tobytes(), launch.files)
