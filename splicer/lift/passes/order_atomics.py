"""Have each thread's atomic done by the hardware lane of its own number, where lanes are renamed.

The hardware serves a wave's lanes in order, and the order shows in a float's rounding and in what each lane gets back.
PTX leaves it open, but a result that depends on it could no longer be shown unchanged. A guarded or divergent atomic is
left alone, since usually one lane does it.
"""

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops import Type
from splicer.ir.ops.lanes import ReadLane
from splicer.ir.ops.memory import Atomic, GuardedEffect
from splicer.ir.uses import needed, replace_uses, uses
from splicer.ptx import is_float
from splicer.support.gpus import Gpu


def order_atomics(graph: Graph, gpu: Gpu) -> None:
    effects = (effect for block in graph.blocks if block.is_convergent for effect in block.effects)
    atomics = [effect for effect in effects if isinstance(effect.op, Atomic)]
    if not atomics or not graph.are_lanes_renamed:
        return
    nodes = needed(graph)
    used = {value for value, _ in uses(graph, nodes)}
    telling = [atomic for atomic in atomics if _tells_order(atomic, used)]
    build = GraphBuilder(graph)
    returned: dict[Value, Value] = {}
    for atomic in telling:
        build.move_to(atomic.block, atomic.position)
        returned |= {result: _read(build, result, "lane_played_in") for result in atomic.results}
    replace_uses(graph, nodes, returned)
    for atomic in telling:  # only now, as one may take what another gave
        build.move_to(atomic.block, atomic.position)
        atomic.arguments = tuple(_read(build, value, "hardware_lane_of") for value in atomic.arguments)


def lines_left_unordered(graph: Graph) -> set[int]:
    """Of the atomics whose order would show, if several lanes did them together."""
    effects = [effect for block in graph.blocks for effect in block.effects]
    left = [effect for effect in effects if isinstance(effect.op, GuardedEffect) or not effect.block.is_convergent]
    if not left or not graph.are_lanes_renamed:
        return set()
    used = {value for value, _ in uses(graph, needed(graph))}
    return {graph.code.statements[effect.position].line for effect in left if _tells_order(effect, used)}


def _tells_order(atomic: Node, used: set[Value]) -> bool:
    op = atomic.op.inner if isinstance(atomic.op, GuardedEffect) else atomic.op
    if not isinstance(op, Atomic) or op.operator in ("load", "store"):
        return False
    return is_float(op.format) or op.operator in ("exch", "cas") or not used.isdisjoint(atomic.results)


def _read(build: GraphBuilder, value: Value, source: str) -> Value:
    """From the lane that a function of splice/lanes.h names."""
    if value.known.is_uniform:
        return value
    lane = build.library(source, [], [build.lane()], Type.U32)
    return build.of_words([build.node(ReadLane(), [word, lane]).results[0] for word in build.words(value)], value.type)
