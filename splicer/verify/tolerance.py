"""Judging outputs against a stated tolerance, in ulps and PSNR."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch, Pointer
from splicer.launch.contents import contents
from splicer.numerics.formats import FORMATS, decode, ulp_distance
from splicer.plan.swin.matching import PARAMETERS
from splicer.recipe.template import TemplateSpec
from splicer.support.arithmetic import RELAXED
from splicer.support.errors import Diagnostic
from splicer.verify.buffers import Bytes, MemoryContents
from splicer.verify.nans import NanTracer, TypedBytes
from splicer.verify.register_types import likely_stored_type
from splicer.verify.trial import Trial
from splicer.verify.verdict import Distance, Verdict

Numbers = NDArray[np.float64]


def apply_tolerance(verdict: Verdict, trial: Trial) -> None:
    """Measure each output, and withdraw the differences that the recipe allows. All other bytes must be equal.

    That is for a template, and for relaxed arithmetic. Any other splice must be identical, whatever its recipe states.
    """
    recipe = trial.plan.recipe
    template, tolerance = recipe.template, recipe.tolerance
    may_differ = trial.arithmetic == RELAXED or (
        template is not None and (not template.is_exact or tolerance is not None)
    )
    if verdict.outcomes is None or not may_differ:
        return
    expected, found = (outcome.memory for outcome in verdict.outcomes)
    measured: dict[str, list[Distance]] = {}
    for name, types in _output_types(trial, expected).items():
        distances = _distances(name, contents(trial.launch.memory[name]), expected[name], found[name], types)
        verdict.distances += distances
        is_typed = np.logical_or.reduce(list(types.values()))
        if distances and not ((expected[name] != found[name]) & ~is_typed).any():
            measured[name] = distances
    verdict.tolerance = tolerance
    if tolerance is None:
        _ask_for_tolerance(verdict, trial, measured)
        return
    kept = []
    for difference in verdict.differences:
        name = difference.buffer or ""
        if difference.kind != "memory" or name not in measured:
            kept.append(difference)
        elif far := [distance for distance in measured[name] if not distance.is_within(tolerance)]:
            message = f"{far[0]}, where the tolerance is {tolerance}; first, {difference.message}"
            kept.append(replace(difference, message=message))
    verdict.differences = kept


def _ask_for_tolerance(verdict: Verdict, trial: Trial, measured: Collection[str]) -> None:
    table = trial.plan.cuts[0].spec.table
    hint = "state a [tolerance] in the recipe, with `ulps`, `psnr` or both"
    if trial.arithmetic == RELAXED:
        message = (
            "`relaxed` arithmetic rounds differently from the original, and the recipe does not say how far it may"
        )
        verdict.differences = [
            each for each in verdict.differences if each.kind != "memory" or each.buffer not in measured
        ]
        verdict.doubts.append(Diagnostic("needs-tolerance", message, table.span("name"), hint))
    else:
        message = "`mix` rounds differently from the original, so equal bytes on these inputs prove nothing of others"
        verdict.doubts.append(Diagnostic("needs-tolerance", message, table.span("defines"), hint))


def _output_types(trial: Trial, expected: MemoryContents) -> dict[str, TypedBytes]:
    """An image's type is its format's. A buffer's is what the template, or else the original's stores, say."""
    launch = trial.launch
    types: dict[str, TypedBytes] = {}
    if template := trial.plan.recipe.template:
        types = {name: {"e4m3": np.ones(launch.buffers[name].size, bool)} for name in _code_buffers(launch, template)}
    else:
        written = [name for name, item in launch.buffers.items() if not np.array_equal(contents(item), expected[name])]
        types = NanTracer(trial.original.module, launch, trial.options, likely_stored_type).typed_bytes(written)
    for name, image in launch.images.items():
        types[name] = {f"{image.pixel.kind}{image.pixel.bits}": np.ones(image.size, bool)}
    return {name: types[name] for name in launch.memory if types.get(name)}


def _code_buffers(launch: Launch, template: TemplateSpec) -> set[str]:
    given = (launch.params[0].get(field.offset) for field in PARAMETERS[template.name].fields if field.holds_codes)
    return {pointer.buffer for pointer in given if isinstance(pointer, Pointer)}


def _distances(name: str, initial: Bytes, expected: Bytes, found: Bytes, types: TypedBytes) -> list[Distance]:
    measured = (measure(name, each, initial[where], expected[where], found[where]) for each, where in types.items())
    return [distance for distance in measured if distance]


def measure(name: str, type_name: str, initial: Bytes, expected: Bytes, found: Bytes) -> Distance | None:
    """Over the elements that either side changed, so that the inputs in an arena do not flatter the result.

    The type is a float format, or a kind of channel with its bits. What the original does not write gives None.
    """
    kind = type_name.rstrip("0123456789")
    size = (FORMATS[type_name].bits if type_name in FORMATS else int(type_name.removeprefix(kind))) // 8
    first, wanted, got = (data.view(f"<u{size}") for data in (initial, expected, found))
    if (wanted == first).all():
        return None
    is_changed = (wanted != first) | (got != first)
    wanted, got = wanted[is_changed], got[is_changed]
    if type_name in FORMATS:
        a = decode(wanted, type_name)
        b = decode(got, type_name)
        ulps = ulp_distance(wanted, got, type_name)
    else:
        integer = f"<{'i' if kind in ('i', 'snorm') else 'u'}{size}"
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
