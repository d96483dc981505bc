"""The lifter's passes, in order."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.lift.lanes import reason_not_to_rename
from splicer.lift.listing import make_listing
from splicer.lift.placement import place
from splicer.lift.reading import CutReader, FunctionReader
from splicer.plan import Cut
from splicer.ptx.body import Body, collector_paused
from splicer.support.errors import Diagnostic
from splicer.support.gpus import Gpu
from splicer.support.templates import render


@dataclass(frozen=True)
class Lifted:
    """`lanes` is "renamed", "gathered", or "unchanged" for a body with no mma."""

    text: str
    lanes: str
    notes: tuple[Diagnostic, ...]
    assumptions: tuple[str, ...]


def lift(cut: Cut, gpu: Gpu) -> Lifted:
    """The cut as HIP source. It builds for any target; `gpu` only tunes its order."""
    wants_renaming = bool(cut.range.mma_count) and cut.spec.body != "gather"
    doubt = reason_not_to_rename(cut) if wants_renaming else None
    is_renamed = wants_renaming and not doubt
    lanes = "renamed" if is_renamed else "gathered" if cut.range.mma_count else "unchanged"
    shape = cut.facts.shape if is_renamed else None
    code: list[Range | Body] = [cut.range, *(function.body for function in cut.range.functions)]
    with collector_paused(), _deep_recursion(sum(len(each.instructions) for each in code)):
        cut_reader = CutReader(cut, shape)
        placed = place(cut_reader.walk(), gpu, cut_reader.is_convergent if is_renamed else None)
        listing = make_listing(placed, cut.range.kernel, gpu)
        readers = [FunctionReader(cut, function) for function in cut.range.functions]
        routines = {
            reader: make_listing(place(reader.walk(), gpu, None), Kernel(reader.function), gpu) for reader in readers
        }
    text = render("hip/body.hip.j2", cut=cut, lanes=lanes, shape=shape, listing=listing, routines=routines)
    block = cut.facts.shape  # even with lanes unchanged, it tells which words are the same in all of them
    assumptions = ["`{}` is launched in blocks of {} x {} x {} threads".format(cut.name, *block)] if block else []
    return Lifted(text, lanes, (_fallback(cut, doubt),) if doubt else (), tuple(assumptions))


def _fallback(cut: Cut, doubt: str) -> Diagnostic:
    message = f"`{cut.name}` falls back to gathering fragments for each mma, which is slower: {doubt}"
    return Diagnostic("gathered", message, cut.range.instructions[0].span)


@contextmanager
def _deep_recursion(instructions: int) -> Iterator[None]:
    """Values are made on demand, and a chain of them may be as long as the cut. Python's own calls need no C stack."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + 40 * instructions)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
