"""Giving registers slots. A layer names 35,000 registers but holds a few hundred at once, and those fit in cache."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from splicer.analysis.flow import Flow
from splicer.analysis.liveness import CARRY, Liveness
from splicer.ptx import Register

Slots = tuple[int, ...]


def word_count(register: Register) -> int:
    return -(-register.bits // 32)


def assign_slots(
    flow: Flow, formals: Collection[Register], watched: Iterable[Register], take: Callable[[int], Slots]
) -> tuple[dict[Register, Slots], list[int]]:
    """Each register's slots, and the run of slots that may be read before they are written.

    A register holds its slots from its first mention to its last, and through every loop at whose head it is live.
    """
    liveness = Liveness(flow)
    unwritten = (liveness.at_start(flow.entry) | {CARRY, *watched}).difference(formals)
    slots = {register: take(word_count(register)) for register in sorted(unwritten, key=lambda r: r.index)}
    to_forget = [slot for words in slots.values() for slot in words]
    slots.update({register: take(word_count(register)) for register in formals})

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
                slots[register] = tuple(free.pop() if free else take(1)[0] for _ in range(word_count(register)))
    return slots, to_forget


def _extents(flow: Flow, liveness: Liveness) -> tuple[dict[Register, int], dict[Register, int]]:
    mentions = [(register, item.position) for item in flow.instructions for register in item.reads + item.writes]
    first, last = dict(reversed(mentions)), dict(mentions)
    for head in flow.blocks:
        ends = [block.end for block in head.predecessors if block.index >= head.index]
        for register in liveness.at_start(head) - {CARRY} if ends else ():
            first[register], last[register] = min(first[register], head.start), max(last[register], *ends)
    return first, last
