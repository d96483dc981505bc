"""A cut alone as machine code: its live-outs go to memory, after the made-up registers, and are read back as visits."""

from dataclasses import replace
from math import prod

import numpy as np

from splicer.analysis.uniformity import WARP_LANES
from splicer.launch import Launch
from splicer.link.linked import Linked
from splicer.plan import Cut
from splicer.ptx import Edit, Variable
from splicer.run import Outcome, Visits
from splicer.support.templates import render
from splicer.verify.sides import compared_registers
from splicer.verify.without_launch import REGISTERS, isolating_edits

_CELL_BYTES = 8


def storing_edits(linked: Linked, cut: Cut, launch: Launch) -> list[Edit]:
    """For the spliced PTX. `launch` has no room for live-outs yet."""
    stores = render("ptx/live_outs.ptx.j2", registers=compared_registers(cut), offset=launch.buffers[REGISTERS].size)
    _, end = linked.spliced.sites[cut.name]
    return [*isolating_edits(linked, cut), Edit(end, end, " ".join(stores.split()))]


def with_room_for_live_outs(launch: Launch, cut: Cut) -> Launch:
    inputs = launch.buffers[REGISTERS]
    room = _CELL_BYTES * (1 + len(compared_registers(cut))) * launch.block_count * prod(launch.block)
    return replace(launch, buffers={REGISTERS: replace(inputs, size=inputs.size + room)})


def stored_visits(like: Visits, launch: Launch, outcome: Outcome) -> Visits:
    """What the watch of `like` would have seen: one row for each warp in which some thread stored."""
    cells = 1 + len(like.watch.registers)
    threads = prod(launch.block)
    warps = -(-threads // WARP_LANES)
    stored = outcome.memory[REGISTERS].view("<u8")[-launch.block_count * threads * cells :]
    records = np.zeros((launch.block_count, warps * WARP_LANES, cells), np.uint64)
    records[:, :threads] = stored.reshape(launch.block_count, threads, cells)
    by_warp = records.reshape(-1, WARP_LANES, cells).transpose(0, 2, 1)
    masks = (by_warp[:, 0] << np.arange(WARP_LANES, dtype=np.uint64)).sum(axis=1).astype(np.uint32)
    rows = np.flatnonzero(masks).astype(np.uint32)
    zeros = np.zeros_like(rows)
    unset = np.zeros((len(rows), cells - 1), np.uint32)
    return Visits(like.watch, rows // warps, rows % warps, zeros, masks[rows], by_warp[rows, 1:], unset, zeros)


def without_addresses(cut: Cut, visits: Visits) -> Visits:
    """Machine code does not tell where its arrays lie, so an address in one counts as unset, and is not compared."""
    unset = visits.unset.copy()
    for index, register in enumerate(compared_registers(cut)):
        if isinstance(cut.facts.addresses.trace(register, cut.range.continuation).root, Variable):
            unset[:, index] = visits.mask
    return replace(visits, unset=unset)
