"""A layer's weights as the bytes that a packing describes."""

import numpy as np

from splicer.numerics.formats import decode, encode, is_nan
from splicer.plan.swin.packing import SUM, WIDENED, Packing, WeightField


def pack_image(packing: Packing, source: bytes) -> bytes:
    return b"".join(_pack_field(field, source, is_scaled=not packing.gpu.native_fp8) for field in packing.fields)


def _pack_field(field: WeightField, source: bytes, *, is_scaled: bool) -> bytes:
    places = np.zeros(1, np.int64)
    for axis in field.axes:
        places = np.add.outer(axis.stride * np.arange(axis.extent), places).ravel()
    elements = np.frombuffer(source, f"<u{field.element.source_bytes}", field.count, field.source)[places]
    if field.element is WIDENED:
        halves = encode(decode(elements, "e4m3") * 2.0**-8, "f16")
        kept_nan = elements.astype("<u2") << 8 | 0x80  # its sign and fraction, as `as_widened` leaves them
        return np.where(is_nan(elements, "e4m3"), kept_nan, halves).astype("<u2").tobytes()
    if field.element is SUM:
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return encode(decode(elements, "f16") * (2.0**-16 if is_scaled else 1), "f32").tobytes()
    return elements.tobytes()
