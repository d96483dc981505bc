"""The lifter's passes, in order."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from splicer.ir.check import check
from splicer.ir.graph import Graph, Program
from splicer.ir.text import program_text
from splicer.lift.hip import print_hip, print_prep
from splicer.lift.passes.add_hints import add_hints
from splicer.lift.passes.bound_sums import bound_sums
from splicer.lift.passes.carry_offsets import carry_offsets
from splicer.lift.passes.carry_spares import carry_spares
from splicer.lift.passes.carry_sums import carry_sums
from splicer.lift.passes.choose_tile_form import choose_tile_form
from splicer.lift.passes.delay_copies import delay_copies
from splicer.lift.passes.drop_flushes import drop_flushes
from splicer.lift.passes.expand_products import expand_products
from splicer.lift.passes.fence_stretches import fence_stretches
from splicer.lift.passes.fold_first_trips import fold_first_trips
from splicer.lift.passes.fuse_codes import fuse_codes
from splicer.lift.passes.halve_clamps import halve_clamps
from splicer.lift.passes.load_again import load_again
from splicer.lift.passes.merge_loads import merge_loads
from splicer.lift.passes.order_atomics import lines_left_unordered, order_atomics
from splicer.lift.passes.pair_tiles import pair_tiles
from splicer.lift.passes.place import place
from splicer.lift.passes.prepare_weights import prepare_weights
from splicer.lift.passes.relax_halves import relax_halves
from splicer.lift.passes.round_in_halves import round_in_halves
from splicer.lift.passes.schedule import schedule
from splicer.lift.passes.schedule_probes import schedule_probes
from splicer.lift.passes.share_addresses import share_addresses
from splicer.lift.passes.sink import sink
from splicer.lift.passes.split_loop_exits import split_loop_exits
from splicer.lift.passes.split_operands import split_operands
from splicer.lift.passes.stack_products import stack_products
from splicer.lift.passes.turn_tiles import turn_tiles
from splicer.lift.reading import read
from splicer.lift.renaming import LaneChoice, choose_lanes
from splicer.plan import Cut
from splicer.ptx.body import collector_paused
from splicer.support.arithmetic import EXACT, arithmetic_assumptions
from splicer.support.errors import Diagnostic
from splicer.support.gpus import Gpu

PASSES: tuple[Callable[[Graph, Gpu], None], ...] = (
    share_addresses,
    order_atomics,
    fuse_codes,
    drop_flushes,
    halve_clamps,
    fold_first_trips,
    delay_copies,
    split_loop_exits,
    expand_products,
    stack_products,
    pair_tiles,
    carry_spares,
    turn_tiles,
    choose_tile_form,
    place,
    bound_sums,
    round_in_halves,
    relax_halves,
    prepare_weights,
    carry_offsets,
    merge_loads,
    sink,
    schedule,
    load_again,
    split_operands,
    carry_sums,
    fence_stretches,
    schedule_probes,
    add_hints,
)
STEP_NAMES = (read.__name__, *(each.__name__ for each in PASSES))


@dataclass(frozen=True)
class PrepSource:
    text: str
    blocks: int


@dataclass(frozen=True)
class Lifted:
    """`lanes` is "renamed", "gathered", or "unchanged" for a body with no mma."""

    text: str
    lanes: str
    notes: tuple[Diagnostic, ...]
    assumptions: tuple[str, ...]
    prep: PrepSource | None
    flushes_f32: bool
    unordered_atomics: tuple[int, ...]  # their lines


@dataclass(frozen=True)
class Tuning:
    """The source builds for any target, and `gpu` only tunes it.

    Where it `is_whole_kernel`, in a code object of our own, it chooses the float mode and may get a prep kernel.
    """

    gpu: Gpu
    arithmetic: str = EXACT
    is_whole_kernel: bool = False
    prepares: bool = True


def lift(cut: Cut, tuning: Tuning) -> Lifted:
    lanes = choose_lanes(cut)
    program = program_after(STEP_NAMES[-1], cut, lanes, tuning)
    text = print_hip(program, cut, lanes.name)
    assumptions = arithmetic_assumptions(cut.name, tuning.arithmetic)
    if block := cut.facts.shape:  # even with lanes unchanged, it tells which words are the same in all of them
        assumptions.append("`{}` is launched in blocks of {} x {} x {} threads".format(cut.name, *block))
    prep = None
    if preparation := program.body.preparation:
        prep = PrepSource(print_prep(preparation, cut), preparation.blocks)
        assumptions.append(f"on other launches too, `{cut.name}` writes none of the weights that are prepared for it")
    unordered = tuple(sorted(set().union(*map(lines_left_unordered, program.graphs))))
    return Lifted(text, lanes.name, lanes.notes, tuple(assumptions), prep, program.body.flushes_f32, unordered)


def dump(cut: Cut, tuning: Tuning, last_step: str) -> str:
    """The IR as text, after one of `STEP_NAMES`, with the probes that lifted source has."""
    probed = replace(cut, stages=cut.known_stages)
    return program_text(program_after(last_step, probed, choose_lanes(cut), tuning))


def program_after(last_step: str, cut: Cut, lanes: LaneChoice, tuning: Tuning) -> Program:
    may_prepare = tuning.is_whole_kernel and tuning.prepares
    with collector_paused(), _deep_recursion(cut):
        program = read(cut, renames_lanes=lanes.name == "renamed", may_prepare=may_prepare)
        program.body.is_whole_kernel = tuning.is_whole_kernel and not program.callees
        for graph in program.graphs:
            graph.arithmetic = tuning.arithmetic
        _check_if_asked(program)
        for run_pass in PASSES[: STEP_NAMES.index(last_step)]:
            for graph in program.graphs:
                run_pass(graph, tuning.gpu)
            _check_if_asked(program)
    return program


def _check_if_asked(program: Program) -> None:
    if os.environ.get("SPLICE_CHECK_IR"):
        for graph in program.graphs:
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
