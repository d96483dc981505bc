"""The lifter's passes, in order."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from splicer.ir.check import check
from splicer.ir.graph import Graph, Program
from splicer.ir.text import program_text
from splicer.lift.hip import print_hip
from splicer.lift.passes.add_hints import add_hints
from splicer.lift.passes.choose_tile_form import choose_tile_form
from splicer.lift.passes.fence_stretches import fence_stretches
from splicer.lift.passes.fuse_codes import fuse_codes
from splicer.lift.passes.merge_loads import merge_loads
from splicer.lift.passes.pair_tiles import pair_tiles
from splicer.lift.passes.place import place
from splicer.lift.passes.round_in_halves import round_in_halves
from splicer.lift.passes.schedule import schedule
from splicer.lift.passes.schedule_probes import schedule_probes
from splicer.lift.passes.sink import sink
from splicer.lift.passes.turn_tiles import turn_tiles
from splicer.lift.reading import read
from splicer.lift.renaming import LaneChoice, choose_lanes
from splicer.plan import Cut
from splicer.ptx.body import collector_paused
from splicer.support.errors import Diagnostic
from splicer.support.gpus import Gpu

PASSES: tuple[Callable[[Graph, Gpu], None], ...] = (
    fuse_codes,
    pair_tiles,
    turn_tiles,
    choose_tile_form,
    place,
    round_in_halves,
    merge_loads,
    sink,
    schedule,
    fence_stretches,
    schedule_probes,
    add_hints,
)
STEP_NAMES = (read.__name__, *(each.__name__ for each in PASSES))


@dataclass(frozen=True)
class Lifted:
    """`lanes` is "renamed", "gathered", or "unchanged" for a body with no mma."""

    text: str
    lanes: str
    notes: tuple[Diagnostic, ...]
    assumptions: tuple[str, ...]


def lift(cut: Cut, gpu: Gpu) -> Lifted:
    """The cut as HIP source. It builds for any target; `gpu` only tunes it."""
    lanes = choose_lanes(cut)
    text = print_hip(program_after(STEP_NAMES[-1], cut, lanes, gpu), cut, lanes.name)
    assumptions = []
    if block := cut.facts.shape:  # even with lanes unchanged, it tells which words are the same in all of them
        assumptions.append("`{}` is launched in blocks of {} x {} x {} threads".format(cut.name, *block))
    return Lifted(text, lanes.name, lanes.notes, tuple(assumptions))


def dump(cut: Cut, gpu: Gpu, last_step: str) -> str:
    """The IR as text, after one of `STEP_NAMES`, with the probes that lifted source has."""
    probed = replace(cut, stages=cut.known_stages)
    return program_text(program_after(last_step, probed, choose_lanes(cut), gpu))


def program_after(last_step: str, cut: Cut, lanes: LaneChoice, gpu: Gpu) -> Program:
    with collector_paused(), _deep_recursion(cut):
        program = read(cut, renames_lanes=lanes.name == "renamed")
        for graph in program.graphs:
            _check_if_asked(graph)
            for run_pass in PASSES[: STEP_NAMES.index(last_step)]:
                run_pass(graph, gpu)
                _check_if_asked(graph)
    return program


def _check_if_asked(graph: Graph) -> None:
    if os.environ.get("SPLICE_CHECK_IR"):
        check(graph)


@contextmanager
def _deep_recursion(cut: Cut) -> Iterator[None]:
    """Values are made on demand, and a chain of them may be as long as the cut. Python's own calls need no C stack."""
    instructions = len(cut.range.instructions) + sum(len(callee.body.instructions) for callee in cut.range.functions)
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + 40 * instructions)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
