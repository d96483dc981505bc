"""d4r's convention: one scalar argument a register, then pointers, and results through a shared array."""

import re
from collections.abc import Iterator
from dataclasses import replace

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.plan.declared import PARAMETERS, named_variables
from splicer.plan.signature import ResultRegion, Signature, Slot, lay_out
from splicer.ptx import Register, Variable
from splicer.recipe import CutSpec
from splicer.recipe.scalars import ScratchSpec
from splicer.support.errors import suggest

_LOADED = re.compile(r"\[\s*([^\s+\]]+)\s*(?:\+\s*(\d{1,9})\s*)?\]")


def scalar_signature(
    spec: CutSpec, cut: Range, inputs: list[Register], outputs: list[Register], windows: dict[Register, str | None]
) -> Signature:
    """The arguments are exactly the recipe's, since the body fixes them. The scratch is last unless it is listed."""
    for register in (*inputs, *outputs):
        if register.bits > 64:
            raise spec.table.error("convention", f"{register} is wider than any argument of d4r's convention")
    scratch = spec.scalars and spec.scalars.scratch
    if outputs and not scratch:
        message = f"`{spec.name}` has results ({', '.join(map(str, outputs[:4]))}), but no array to return them through"
        raise spec.table.error("convention", message, 'add scratch = { array = "NAME" }')
    results = lay_out(outputs, windows)
    region = _region(scratch, cut, sum(slot.words for slot in results)) if scratch else None
    pointers = list(_pointers(spec, cut.kernel, region))
    slots = lay_out([*inputs, *(variable for variable, _ in pointers)], windows)
    loaded = [replace(slot, loaded_at=at) for slot, (_, at) in zip(slots[len(inputs) :], pointers, strict=True)]
    arguments: tuple[Slot, ...] = (*slots[: len(inputs)], *loaded)
    return Signature(spec.name, arguments, results, is_scalar=True, region=region)


def _region(scratch: ScratchSpec, cut: Range, words: int) -> ResultRegion:
    table = scratch.table
    known = named_variables(cut.kernel)
    if scratch.size:
        if scratch.array in known:
            raise table.error("size", f"the kernel already has `{scratch.array}`", "remove `size`, or rename `array`")
        array = Variable(scratch.array, "shared", "b8", scratch.size, 16, table.span("array"))
    else:
        shared = {name: found[0] for name, found in known.items() if found and found[0].space == "shared"}
        if scratch.array not in shared:
            hint = f"give `size` to declare a new one; otherwise, {suggest(scratch.array, shared)}"
            raise table.error("array", f"{cut.kernel.name} has no shared array `{scratch.array}`", hint)
        array = shared[scratch.array]
    stride = 4 * words if scratch.stride is None else scratch.stride
    return ResultRegion(array, bool(scratch.size), scratch.offset, stride, scratch.warp_stride)


def _pointers(spec: CutSpec, kernel: Kernel, region: ResultRegion | None) -> Iterator[tuple[Variable, int | None]]:
    """Each is a variable's address, or with a byte offset the pointer that a parameter holds there."""
    scratch = {region.array.name: [region.array]} if region else {}
    known = named_variables(kernel) | scratch
    for written in dict.fromkeys([*spec.environment, *scratch]):
        loaded = _LOADED.fullmatch(written)
        name = loaded[1] if loaded else written
        if not known.get(name):
            message = f"{kernel.name} has no parameter or array `{name}`"
            raise spec.table.error("environment", message, suggest(name, known))
        if not loaded:
            yield known[name][0], None  # the block of parameters starts at the first
            continue
        offsets = kernel.function.parameter_offsets if name == PARAMETERS else {known[name][0]: 0}
        byte = int(loaded[2] or 0)
        holders = [v for v, start in offsets.items() if v.space == "param" and 0 <= byte - start <= v.size - 8]
        if not holders or byte % 8:
            hint = "give the offset of an aligned pointer in the parameters, as in `[params+40]`"
            raise spec.table.error("environment", f"there is no pointer at `{written}`", hint)
        yield holders[0], byte - offsets[holders[0]]
