"""Judging outputs against a stated tolerance, in ulps and PSNR."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Buffer, Image, Launch, Pointer
from splicer.launch.contents import contents
from splicer.numerics.formats import FORMATS, decode, ulp_distance
from splicer.plan import Plan
from splicer.plan.swin.matching import PARAMETERS
from splicer.recipe.template import TemplateSpec
from splicer.support.errors import Diagnostic
from splicer.verify.buffers import Bytes
from splicer.verify.verdict import Distance, Verdict

Numbers = NDArray[np.float64]


def apply_tolerance(verdict: Verdict, plan: Plan, template: TemplateSpec, launch: Launch | None) -> None:
    """Measure each output, and withdraw the differences that the recipe allows. Any other buffer must be equal."""
    tolerance = plan.recipe.tolerance
    if launch is None or verdict.outcomes is None or (template.is_exact and tolerance is None):
        return
    expected, found = (outcome.memory for outcome in verdict.outcomes)
    codes = _code_buffers(launch, template)
    for name, item in launch.memory.items():
        has_type = isinstance(item, Image) or name in codes
        if has_type and (measured := measure(name, item, expected[name], found[name])):
            verdict.distances.append(measured)
    verdict.tolerance = tolerance
    if tolerance is None:
        message = "`mix` rounds differently from the original, so equal bytes on these inputs prove nothing of others"
        hint = "state a [tolerance] in the recipe, with `ulps`, `psnr` or both"
        verdict.doubts.append(Diagnostic("needs-tolerance", message, plan.cuts[0].spec.table.span("defines"), hint))
        return
    distances = {distance.output: distance for distance in verdict.distances}
    kept = []
    for difference in verdict.differences:
        distance = distances.get(difference.buffer or "") if difference.kind == "memory" else None
        if distance is None:
            kept.append(difference)
        elif not distance.is_within(tolerance):
            message = f"{distance}, where the tolerance is {tolerance}; first, {difference.message}"
            kept.append(replace(difference, message=message))
    verdict.differences = kept


def _code_buffers(launch: Launch, template: TemplateSpec) -> set[str]:
    given = (launch.params[0].get(field.offset) for field in PARAMETERS[template.name].fields if field.holds_codes)
    return {pointer.buffer for pointer in given if isinstance(pointer, Pointer)}


def measure(name: str, item: Buffer | Image, expected: Bytes, found: Bytes) -> Distance | None:
    """Over the elements that either side changed, so that the inputs in an arena do not flatter the result.

    A buffer holds e4m3. What the original does not write is no output, and gives None.
    """
    bits = item.pixel.bits if isinstance(item, Image) else 8
    first, wanted, got = (data.view(f"<u{bits // 8}") for data in (contents(item), expected, found))
    if (wanted == first).all():
        return None
    is_changed = (wanted != first) | (got != first)
    wanted, got = wanted[is_changed], got[is_changed]
    kind = item.pixel.kind if isinstance(item, Image) else "e4m3"
    type_name = f"f{bits}" if kind == "f" else kind
    if type_name in FORMATS:
        a = decode(wanted, type_name)
        b = decode(got, type_name)
        ulps = ulp_distance(wanted, got, type_name)
    else:
        integer = f"<{'i' if kind in ('i', 'snorm') else 'u'}{bits // 8}"
        a, b = (side.view(integer).astype(np.float64) for side in (wanted, got))
        ulps = np.abs(a - b)
    return Distance(name, len(wanted), int((wanted != got).sum()), float(ulps.max()), _psnr(a, b, ulps))


def _psnr(expected: Numbers, found: Numbers, ulps: Numbers) -> float:
    """The peak is the original's largest finite magnitude."""
    error = found[ulps > 0] - expected[ulps > 0]
    peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    if not len(error):
        return math.inf
    if not np.isfinite(error).all() or not peak:
        return -math.inf
    return 10 * math.log10(peak**2 * len(expected) / (error**2).sum())
