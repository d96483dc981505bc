"""Comparing every buffer and image, and telling when their agreement proves nothing."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Buffer, Image, Launch
from splicer.launch.contents import contents
from splicer.numerics.formats import FORMATS, is_nan
from splicer.support.errors import Diagnostic
from splicer.verify.values import contrast, hexadecimal, ulps_apart
from splicer.verify.verdict import Difference, Verdict

Bytes = NDArray[np.uint8]
Memory = Mapping[str, Bytes]


def memory_differences(launch: Launch, expected: Memory, found: Memory) -> Iterator[Difference]:
    """The first difference in each buffer or image."""
    for name, item in launch.memory.items():
        differs = expected[name] != found[name]
        if not differs.any():
            continue
        type_name = element_type(item, int(differs.argmax()))
        size = FORMATS[type_name].bits // 8 if type_name else 4
        offset = int(differs.argmax()) // size * size
        wanted, got = (
            int.from_bytes(side[name][offset : offset + size].tobytes(), "little") for side in (expected, found)
        )
        count = int(differs.sum())
        yield Difference(
            "memory",
            f"`{name}` holds {contrast(wanted, got, 8 * size, type_name)}, at {_place(item, offset)}; "
            f"{count:,} of its {item.size:,} bytes differ",
            buffer=name,
            offset=offset,
            expected=hexadecimal(wanted, 8 * size),
            found=hexadecimal(got, 8 * size),
            ulps=ulps_apart(wanted, got, 8 * size, type_name),
            count=count,
        )


def element_type(item: Buffer | Image, offset: int) -> str | None:
    """The float type at a byte, if the image's format or one of the buffer's fills tells."""
    if isinstance(item, Image):
        return f"f{item.pixel.bits}" if item.pixel.kind == "f" else None
    for fill in reversed(item.fills):
        size = FORMATS[fill.type].bits // 8 if fill.type in FORMATS else 0
        end = item.size if fill.count is None else fill.offset + size * fill.count
        if size and fill.offset <= offset < end and fill.offset % size == 0:
            return fill.type
    return None


def weigh_outputs(verdict: Verdict, launch: Launch, final: Memory, *, has_floats: bool) -> None:
    """Count what the original wrote, and doubt a run in which that was nothing, or only NaN."""
    changes = {name: final[name] != contents(item) for name, item in launch.memory.items()}
    written = [name for name, changed in changes.items() if changed.any()]
    verdict.memory_bytes += sum(item.size for item in launch.memory.values())
    verdict.written_bytes += sum(int(changes[name].sum()) for name in written)
    span = launch.spans.get("params")
    if not written:
        message = "the original changed no byte of any buffer or image, so there are no outputs to compare"
        verdict.doubts.append(Diagnostic("untouched", message, span, "check the launch's sizes and inputs"))
    only_nan = [name for name in written if has_floats and _is_all_nan(final[name], changes[name])]
    if only_nan:
        message = f"all that the original wrote to {', '.join(f'`{name}`' for name in only_nan)} is NaN"
        found = verdict.doubts if only_nan == written else verdict.warnings
        found.append(Diagnostic("all-nan", message, span, "use inputs that stay finite"))


def _is_all_nan(data: Bytes, changed: NDArray[np.bool_]) -> bool:
    """A buffer has no type, so this asks whether any float type reads every changed element as NaN."""
    for name in ("e4m3", "f16", "f32", "f64"):  # a NaN of bf16 is one of f16 too
        dtype = FORMATS[name].dtype
        whole = len(data) // dtype.itemsize * dtype.itemsize
        codes = data[:whole].view(dtype)[changed[:whole].view(dtype) != 0]
        if len(codes) and is_nan(codes, name).all():
            return True
    return False


def _place(item: Buffer | Image, offset: int) -> str:
    if isinstance(item, Buffer):
        return f"byte {offset:,}"
    y, x = divmod(offset // item.pixel.size, item.width)
    return f"pixel ({x}, {y}), byte {offset:,}"
