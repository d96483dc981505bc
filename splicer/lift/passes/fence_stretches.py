"""Cut each tight or long block into stretches that LLVM may rearrange only within. Needs `schedule`.

Left alone, LLVM hoists loads until it has to spill. Where there is room, a load moves to the stretch before the one
that needs it, so that its wait is covered. A roomy block gets long stretches, only because the time of
LLVM's last scheduler grows with the square of their length.
"""

from bisect import bisect_right
from itertools import accumulate, pairwise

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node
from splicer.ir.ops.hints import KeepOrder
from splicer.ir.ops.matrices import Wmma
from splicer.ir.ops.memory import LoadWords
from splicer.ir.ordering import Prerequisites, prerequisites
from splicer.lift.pressure import BUDGET, ROOMY_BUDGET, pressures
from splicer.support.gpus import Gpu

_STRETCH_WORK = 64
_ROOMY_STRETCH_WORK = 1024
_TILE_WORK = 12
_TIGHT_FACTOR = 4  # where registers are short, stretches are this much shorter
_MOST_EARLY = 16  # registers for loads that are done a stretch ahead


def fence_stretches(graph: Graph, gpu: Gpu) -> None:
    build = GraphBuilder(graph)
    for block, pressure in pressures(graph, gpu).items():
        assert block.order is not None
        profile = pressure.profile(block.order)
        is_roomy = max(profile, default=0) < BUDGET // 2
        tight_from = BUDGET if block in graph.flow.looping else ROOMY_BUDGET
        starts = _starts(block.order, profile, _ROOMY_STRETCH_WORK if is_roomy else _STRETCH_WORK, tight_from)
        if len(starts) <= 1:
            continue
        stretches = _stretches(block.order, starts, prerequisites(block, block.order), profile, pressure.spendable)
        block.order = []
        for stretch in filter(None, stretches):
            build.move_to(block, stretch[0].position)
            block.order += [build.node(KeepOrder()), *stretch]


def _stretches(
    order: list[Node], starts: list[int], before: Prerequisites, profile: list[int], spendable: int
) -> list[list[Node]]:
    stretches: list[list[Node]] = []
    home: dict[Node, int] = {}
    room = 0
    for current, (start, end) in enumerate(pairwise([*starts, len(order)])):
        stretches.append([])
        for node in order[start:end]:
            home[node] = current
            is_ready = all(home[earlier] < current for earlier in before[node])
            if isinstance(node.op, LoadWords) and is_ready and room >= len(node.results):
                room -= len(node.results)
                home[node] = current - 1
            stretches[home[node]].append(node)
        room = min(_MOST_EARLY, spendable - max(profile[start : 2 * end - start]))
    return stretches


def _starts(order: list[Node], profile: list[int], stretch_work: int, tight_from: int) -> list[int]:
    weights = []
    for node, taken in zip(order, profile, strict=True):
        weight = _TILE_WORK if isinstance(node.op, Wmma) else 1
        weights.append(weight * _TIGHT_FACTOR if taken > tight_from else weight)
    work = list(accumulate(weights))
    return list(dict.fromkeys(bisect_right(work, done) for done in range(0, sum(weights), stretch_work)))
