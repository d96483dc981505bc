"""Giving registers slots, and what those of special registers hold.

A layer names 35,000 registers but holds a few hundred at once, and those fit in cache.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from typing import Any

from splicer.analysis.flow import Flow
from splicer.analysis.liveness import CARRY, Liveness
from splicer.launch import Launch
from splicer.ptx import Register

Slots = tuple[int, ...]

BLOCK_INDICES = ("%ctaid.x", "%ctaid.y", "%ctaid.z")

# Those that are the same in every block, from the launch and an array of threads' numbers.
PER_THREAD: dict[str, Callable[[Launch, Any], Any]] = {
    "%tid.x": lambda launch, thread: thread % launch.block[0],
    "%tid.y": lambda launch, thread: thread // launch.block[0] % launch.block[1],
    "%tid.z": lambda launch, thread: thread // (launch.block[0] * launch.block[1]),
    "%ntid.x": lambda launch, _: launch.block[0],
    "%ntid.y": lambda launch, _: launch.block[1],
    "%ntid.z": lambda launch, _: launch.block[2],
    "%nctaid.x": lambda launch, _: launch.grid[0],
    "%nctaid.y": lambda launch, _: launch.grid[1],
    "%nctaid.z": lambda launch, _: launch.grid[2],
    "%laneid": lambda _, thread: thread % 32,
    "%warpid": lambda _, thread: thread // 32,
    "%lanemask_eq": lambda _, thread: 1 << thread % 32,
    "%lanemask_lt": lambda _, thread: (1 << thread % 32) - 1,
    "%lanemask_le": lambda _, thread: (2 << thread % 32) - 1,
    "%lanemask_ge": lambda _, thread: (1 << 32) - (1 << thread % 32),
    "%lanemask_gt": lambda _, thread: (1 << 32) - (2 << thread % 32),
    "%dynamic_smem_size": lambda launch, _: launch.shared,
}


def assign_slots(
    flow: Flow, formals: Collection[Register], watched: Iterable[Register], take: Callable[[int], Slots]
) -> tuple[dict[Register, Slots], list[int]]:
    """Each register's slots, and the run of slots that may be read before they are written.

    A register holds its slots from its first mention to its last, and through every loop at whose head it is live.
    """
    liveness = Liveness(flow)
    unwritten = (liveness.at_start(flow.entry) | {CARRY, *watched}).difference(formals)
    slots = {register: take(register.words) for register in sorted(unwritten, key=lambda r: r.index)}
    to_forget = list(chain.from_iterable(slots.values()))
    slots.update({register: take(register.words) for register in formals})

    first, last = _extents(flow, liveness)
    events: defaultdict[int, list[Register]] = defaultdict(list)
    for register, position in first.items():
        if register not in slots:
            events[2 * position].append(register)
            events[2 * last[register] + 1].append(register)
    free: list[int] = []
    for moment in sorted(events):
        for register in events[moment]:
            if moment & 1:
                free += slots[register]
            elif register.bits <= 32:
                slots[register] = (free.pop(),) if free else take(1)
            else:
                slots[register] = tuple(free.pop() if free else take(1)[0] for _ in range(register.words))
    return slots, to_forget


def _extents(flow: Flow, liveness: Liveness) -> tuple[dict[Register, int], dict[Register, int]]:
    mentions: list[tuple[Register, int]] = []
    for instruction in flow.instructions:
        for register in instruction.reads + instruction.writes:
            mentions.append((register, instruction.position))
    first = dict(reversed(mentions))
    last = dict(mentions)
    for head in flow.blocks:
        ends = [block.end for block in head.predecessors if block.index >= head.index]
        if not ends:
            continue
        for register in liveness.at_start(head) - {CARRY}:
            first[register] = min(first[register], head.start)
            last[register] = max(last[register], *ends)
    return first, last
