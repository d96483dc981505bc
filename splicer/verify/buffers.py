"""Comparing every buffer and image, and telling when their agreement proves nothing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.analysis.calls import called_functions
from splicer.launch import Buffer, Image, Launch
from splicer.launch.contents import contents
from splicer.numerics.formats import FORMATS, is_nan
from splicer.plan.signature import hoisted_name, identifier_for
from splicer.ptx import Form, Function
from splicer.run.interface import Outcome, VariableBytes
from splicer.support.errors import Diagnostic
from splicer.support.limits import MIB
from splicer.verify.bit_patterns import contrast, hexadecimal, ulps_apart
from splicer.verify.verdict import Difference, Verdict

Bytes = NDArray[np.uint8]
MemoryContents = Mapping[str, Bytes]


def memory_differences(launch: Launch, expected: MemoryContents, found: MemoryContents) -> Iterator[Difference]:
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
        count = int(np.count_nonzero(differs))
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


def variable_pairs(entry: Function, original: Outcome, spliced: Outcome) -> Iterator[tuple[str, Bytes, Bytes, Bytes]]:
    """Each `.global` variable that a side changed: its name, its first bytes, and its last on each side."""
    if original.variables is None or spliced.variables is None:
        return
    declared = [*entry.module.variables.values()]
    for function in (entry, *called_functions(entry.module, entry.body.instructions)):
        declared += function.body.variables
    for variable in (variable for variable in declared if variable.space == "global"):
        before = original.variables.get(variable.name)
        names = [hoisted_name(variable), variable.name]
        names += [identifier_for(name) for name in names]
        after = next((spliced.variables[name] for name in names if name in spliced.variables), None)
        if (known := before or after) is None or known.final.size != variable.size:
            continue
        initial = known.initial
        # An address in an initializer depends on where a side put things, so only changes count.
        expected, found = (_changes_on(initial, side) for side in (before, after))
        if not (np.array_equal(expected, initial) and np.array_equal(found, initial)):
            yield variable.name, initial, expected, found


def _changes_on(initial: Bytes, side: VariableBytes | None) -> Bytes:
    if side is None or side.final.size != initial.size:
        return initial
    return np.where(side.final == side.initial, initial, side.final)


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


def weigh_outputs(verdict: Verdict, launch: Launch, final: MemoryContents, forms: Iterable[Form]) -> None:
    """Count what the original wrote, and doubt a run in which that was nothing, or only NaN."""
    named = float_types(forms)
    written = []
    only_nan = []
    for name, item in launch.memory.items():
        first = contents(item)
        changed = np.not_equal(final[name], first, out=first.view(np.bool_))
        verdict.memory_bytes += item.size
        verdict.written_bytes += int(np.count_nonzero(changed))
        if changed.any():
            written.append(name)
            types = [f"f{item.pixel.bits}"] if isinstance(item, Image) and item.pixel.kind == "f" else named
            if _is_all_nan(final[name], changed, FORMATS.keys() & types):
                only_nan.append(name)
    span = launch.spans.get("params")
    if not verdict.written_bytes:
        message = "the original changed no byte of any buffer or image, so there are no outputs to compare"
        verdict.doubts.append(Diagnostic("untouched", message, span, "check the launch's sizes and inputs"))
    if only_nan:
        message = f"all that the original wrote to {', '.join(f'`{name}`' for name in only_nan)} is NaN"
        found = verdict.doubts if only_nan == written else verdict.warnings
        found.append(Diagnostic("all-nan", message, span, "use inputs that stay finite"))


def float_types(forms: Iterable[Form]) -> set[str]:
    named: set[str] = set()
    for form in forms:
        named.update(name.removesuffix("x2").replace("tf32", "f32") for name in form.types)
    return named & FORMATS.keys()


def _is_all_nan(data: Bytes, changed: NDArray[np.bool_], types: Collection[str]) -> bool:
    """A buffer has no type, so this asks whether one of the kernel's reads every changed element as NaN.

    An infinity of one type can look like a NaN of another, so a reading as infinities comes first.
    """
    if any(_holds_for_all(_is_infinite, data, changed, name) for name in types):
        return False
    return any(_holds_for_all(is_nan, data, changed, name) for name in types)


def _is_infinite(codes: NDArray[Any], type_name: str) -> NDArray[np.bool_]:
    form = FORMATS[type_name]
    return np.asarray((codes & form.nan == form.largest + 1) & form.has_infinity)


def _holds_for_all(
    test: Callable[[NDArray[Any], str], NDArray[np.bool_]], data: Bytes, changed: NDArray[np.bool_], type_name: str
) -> bool:
    """Of the changed elements, of which there must be one."""
    dtype = FORMATS[type_name].dtype
    has_any = False
    for piece in pieces(len(data) // dtype.itemsize * dtype.itemsize):
        codes = data[piece].view(dtype)[changed[piece].view(dtype) != 0]
        if not test(codes, type_name).all():
            return False
        has_any = has_any or len(codes) > 0
    return has_any


def pieces(size: int) -> Iterator[slice]:
    """For going through a buffer without temporaries of its size. No piece parts an aligned element."""
    return (slice(start, min(size, start + MIB)) for start in range(0, size, MIB))


def _place(item: Buffer | Image, offset: int) -> str:
    if isinstance(item, Buffer):
        return f"byte {offset:,}"
    y, x = divmod(offset // item.pixel.size, item.width)
    return f"pixel ({x}, {y}), byte {offset:,}"
