"""`splice pack`: a layer's weight file, laid out as its template's prep kernel lays it out."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from splicer.api.options import BuildOptions
from splicer.plan.swin.packed import pack_image
from splicer.plan.swin.packing import Packing, packing_of
from splicer.recipe import find_recipe, read_recipe
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import PathLike, read_bytes
from splicer.support.outputs import Inputs, write_output
from splicer.support.source import Span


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
    """`weights` holds the bytes that the layer's weight pointer points at. The kernel itself is not needed."""
    read = read_recipe(find_recipe(recipe))
    if read.template is None:
        raise SpliceError(f"{read.path} has no `template`", code="no-template", hint="other bodies need no packing")
    packing = packing_of(read.template, read.template.gpu_for((options or BuildOptions()).gpu))
    image = packed_file(Path(weights), packing, read.cuts[0].table.span("template"))
    headers = [header for folder in read.cuts[0].include for header in folder.glob("swin/*")]  # copies of ours
    backups = write_output(Path(output), image, Inputs([*read.inputs, *headers, Path(weights)]))
    return Packed(read.template.name, packing, Path(output), hashlib.sha256(image).hexdigest(), backups)


def packed_file(weights: Path, packing: Packing, described_at: Span | None = None) -> bytes:
    source = read_bytes(weights)
    if len(source) != packing.source_size:
        raise SpliceError(
            f"{weights} has {len(source):,} bytes, and this layer's weights have {packing.source_size:,}",
            described_at,
            code="wrong-size",
            hint="give one layer's weights, not yet packed, and check the recipe's `defines`",
        )
    return pack_image(packing, source)
