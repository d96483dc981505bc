"""`splice pack`: a layer's weight file, laid out as its template's prep kernel lays it out."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from splicer.api.options import BuildOptions
from splicer.numerics.formats import decode, encode, is_nan
from splicer.plan.swin.packing import SUM, WIDENED, Packing, WeightField, packing_of
from splicer.recipe import find_recipe, read_recipe
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import PathLike, read_bytes
from splicer.support.outputs import Inputs, write_output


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
    packing = packing_of(read.template, (options or BuildOptions()).gpu)
    source = read_bytes(Path(weights))
    if len(source) != packing.source_size:
        raise SpliceError(
            f"{weights} has {len(source):,} bytes, and this layer's weights have {packing.source_size:,}",
            read.cuts[0].table.span("template"),
            code="wrong-size",
            hint="give one layer's weights, not yet packed, and check the recipe's `defines`",
        )
    image = b"".join(_pack_field(field, source, is_scaled=not packing.gpu.native_fp8) for field in packing.fields)
    headers = [header for folder in read.cuts[0].include for header in folder.glob("swin/*")]  # copies of ours
    backups = write_output(Path(output), image, Inputs([*read.inputs, *headers, Path(weights)]))
    return Packed(read.template.name, packing, Path(output), hashlib.sha256(image).hexdigest(), backups)


def _pack_field(field: WeightField, source: bytes, *, is_scaled: bool) -> bytes:
    places = np.zeros(1, np.int64)
    for axis in field.axes:
        places = np.add.outer(axis.stride * np.arange(axis.extent), places).ravel()
    elements = np.frombuffer(source, f"<u{field.element.source_bytes}", field.count, field.source)[places]
    if field.element is WIDENED:
        halves = encode(decode(elements, "e4m3") * 2.0**-8, "f16")
        kept_nan = elements.astype("<u2") << 8 | 0x80  # its sign and fraction, as `widen_scaled` leaves them
        return np.where(is_nan(elements, "e4m3"), kept_nan, halves).astype("<u2").tobytes()
    if field.element is SUM:
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return encode(decode(elements, "f16") * (2.0**-16 if is_scaled else 1), "f32").tobytes()
    return elements.tobytes()
