"""Running both sides a few blocks at a time, so that live-outs are compared and dropped whatever the grid's size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from splicer.launch import Launch
from splicer.run import Fault, Options, Outcome, begin, execute
from splicer.run.served import served_launches
from splicer.support.limits import MIB
from splicer.verify.live_outs import LiveOuts
from splicer.verify.sides import MachineSide, TrialSide

if TYPE_CHECKING:
    from splicer.run.cpu.device import CpuRun

PART_BYTES = 2 * MIB  # of what the watches see, between two comparisons


class SpliceFault(Exception):
    """The splice faults, and the original does not."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def run_together(
    original: TrialSide,
    spliced: TrialSide | MachineSide,
    launch: Launch,
    options: Options,
    comparisons: Sequence[LiveOuts],
) -> tuple[Outcome, Outcome]:
    """`comparisons` has one for each watch. Raises Fault if the original faults in any block, or else SpliceFault."""
    if isinstance(spliced, MachineSide):
        return _run_in_turn(original, spliced, launch, options)
    leader = _begin(original, launch, options)
    try:
        follower = _begin(spliced, launch, options)
    except Fault as fault:  # of a prep kernel
        raise _blame(leader, fault) from None
    while leader.has_blocks_left:
        expected = leader.advance(PART_BYTES)
        while follower.blocks_done < leader.blocks_done:  # more than once only if it makes many more calls
            first = follower.next_block
            try:
                found = follower.advance(4 * PART_BYTES, until=leader.blocks_done)
            except Fault as fault:
                raise _blame(leader, fault) from None
            blocks = range(first, follower.next_block)
            for comparison, wanted, got in zip(comparisons, expected, found, strict=True):
                comparison.add(wanted.in_blocks(blocks), got)
    return leader.finish(), follower.finish()


def _run_in_turn(
    original: TrialSide, spliced: MachineSide, launch: Launch, options: Options
) -> tuple[Outcome, Outcome]:
    expected = execute(original.module, launch, options)
    try:
        return expected, execute(spliced.code, launch, options)
    except Fault as fault:
        raise SpliceFault(fault) from None


def _begin(side: TrialSide, launch: Launch, options: Options) -> "CpuRun":
    before, main = served_launches(side.module, launch) if side.is_served else ([], launch)
    return begin(side.module, main, replace(options, watches=side.watches), before=before)


def _blame(original: "CpuRun", fault: Fault) -> SpliceFault:
    """A launch on which the original faults says nothing of the splice, so the original runs to its end first."""
    while original.has_blocks_left:
        original.advance(PART_BYTES)
    return SpliceFault(fault)
