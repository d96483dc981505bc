"""Tell LLVM what it must leave as it is. Needs `schedule_probes`."""

from collections.abc import Hashable

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops import EffectOp, Type
from splicer.ir.ops.floats import EncodeFour, EncodeProducts, EncodeTwo, Float
from splicer.ir.ops.hints import KeepAccesses, KeepPacked, KeepSingle, SaturateConversions
from splicer.ir.ops.matrices import EncodeSums, RoundedOperand, ShareOf, Wmma, WordsOfSums
from splicer.ir.ops.memory import LoadWords
from splicer.ir.uses import needed
from splicer.lift.pressure import Pressure, pressures
from splicer.support.arithmetic import EXACT
from splicer.support.gpus import Gpu

_SHORT_WAIT = 8
_ENCODERS = (EncodeTwo, EncodeFour, EncodeProducts, EncodeSums, RoundedOperand, ShareOf)


def add_hints(graph: Graph, gpu: Gpu) -> None:
    build = GraphBuilder(graph)
    real = set(needed(graph, by_probes=False))
    roles = _cross_lane_roles(needed(graph), real)
    saturates = graph.arithmetic != EXACT and any(isinstance(node.op, _ENCODERS) for node in needed(graph))
    loaded: set[Hashable] = set()
    for block, pressure in pressures(graph, gpu).items():
        order = block.order
        assert order is not None
        packed = _to_keep_packed([node for node in order if node in real], pressure)
        block.order = []
        if block is graph.entry and saturates:
            build.move_to(block, block.position)
            block.order.append(build.node(SaturateConversions()))
        if block in graph.flow.looping and any(isinstance(node.op, Wmma) and node in real for node in order):
            build.move_to(block, block.position)
            block.order.append(build.node(KeepSingle()))
        last_role = None
        for node in order:
            build.move_to(block, node.position)
            if node in roles and roles[node] != last_role:
                last_role = roles[node]
                block.order.append(build.node(KeepAccesses()))
            if isinstance(node.op, LoadWords) and node in real:
                if (node.op, node.after, block, *node.arguments) in loaded:  # LLVM would keep the first one's words
                    block.order.append(build.node(KeepAccesses()))
                    loaded.clear()
                loaded.add((node.op, node.after, block, *node.arguments))
            if isinstance(node.op, EncodeProducts):  # or LLVM would round each sum twice: to the word, and apart
                words = [word for word in dict.fromkeys(node.arguments) if isinstance(word.op, Wmma | WordsOfSums)]
                block.order += [build.node(KeepPacked(1), [word]) for word in words]
            block.order.append(node)
            if words := [value for value in node.results if value in packed]:
                block.order.append(build.node(KeepPacked(len(words)), words))


def _cross_lane_roles(nodes: list[Node], real: set[Node]) -> dict[Node, str]:
    """A lane may fetch what another stored. The hardware keeps a wave's accesses in order, and so must LLVM."""
    fetches = {node: node.op.space for node in nodes if isinstance(node.op, LoadWords) and node.op.is_for_other_lanes}
    writes = {node: node.op.writes() for node in nodes if isinstance(node.op, EffectOp)}
    fetched = {space for node, space in fetches.items() if node in real}
    written = frozenset().union(*writes.values())
    roles = {node: "fetch" for node, space in fetches.items() if space in written}
    return roles | {node: "write" for node, spaces in writes.items() if spaces & fetched}


def _to_keep_packed(order: list[Node], pressure: Pressure) -> set[Value]:
    """The f16 results that must stay two to a word.

    LLVM leaves a rounded result in a register of its own until the next product widens it. That saves two
    instructions a word and takes twice the registers, so it is allowed while there is room, shortest waits first.
    """
    room = [pressure.spendable - taken for taken in pressure.profile(order)]
    lives = pressure.lives(order)
    tiles = {node for node in order if isinstance(node.op, Wmma | WordsOfSums) and node.op.form.d == "f16"}
    computed_with: set[Value] = set()  # packed arithmetic keeps its operands packed by itself
    for node in order:
        if isinstance(node.op, EncodeProducts) or (isinstance(node.op, Float) and node.op.format == "f16x2"):
            computed_with.update(node.arguments)
    results = [
        value for value in lives if value.node in tiles and value.type is Type.U32 and value not in computed_with
    ]
    packed = set()
    for value in sorted(
        results, key=lambda value: (len(lives[value]), lives[value].stop, value.node.number, value.index)
    ):
        life = slice(lives[value].start, lives[value].stop)
        if len(lives[value]) > _SHORT_WAIT and (value in pressure.outlives or min(room[life]) <= 0):
            packed.add(value)
        else:
            room[life] = [left - 1 for left in room[life]]
    return packed
