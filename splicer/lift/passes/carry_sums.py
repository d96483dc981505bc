"""Hand a tile's f32 sums straight to the next tile of its chain, or to a conversion to e4m3. Needs `schedule`.

A tile with an f16 accumulator narrows eight sums, and its user widens them again. What may stand in for that depends on
the arithmetic:

               to the next tile                     to a conversion
    exact      nothing                              rounding in f32, which the clamp keeps from overflowing
    finite     rounding in f32, at half the cost    the same
    relaxed    no rounding                          no rounding

Sums take twice the registers of halves, so they are carried while there is room, shortest waits first.
"""

from dataclasses import dataclass, replace

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node
from splicer.ir.ops.floats import EncodeFour
from splicer.ir.ops.matrices import EncodeSums, RoundSums, Wmma, WordsOfSums
from splicer.ir.uses import needed
from splicer.lift.pressure import LOOSE_BUDGET, Pressure, pressures
from splicer.support.arithmetic import FINITE, RELAXED
from splicer.support.gpus import Gpu

_EXTRA_REGISTERS = 4  # of eight sums over four words
_SHORT_WAIT = 4  # nodes, over which the registers are those that a tile takes anyway


@dataclass(frozen=True)
class _Handover:
    """`user` can take the sums of these tiles in place of their words."""

    user: Node
    tiles: tuple[Node, ...]


def carry_sums(graph: Graph, gpu: Gpu) -> None:
    build = GraphBuilder(graph)
    chosen: dict[BasicBlock, list[_Handover]] = {}
    for block, pressure in pressures(graph, gpu).items():
        assert block.order is not None
        possible = filter(None, (_handover(node, graph.arithmetic, gpu) for node in block.order))
        chosen[block] = _that_fit(list(possible), block.order, pressure)

    before: dict[Node, Node] = {}
    narrowing: dict[Node, Node] = {}
    for handovers in chosen.values():
        for handover in handovers:
            for tile in handover.tiles:
                if tile not in narrowing:
                    narrowing[tile] = _open(build, tile)
            if rounding := _take_sums(build, handover, graph.arithmetic):
                before[handover.user] = rounding

    real = set(needed(graph, by_probes=False))
    for block in graph.blocks:
        order = []
        for node in block.order or ():
            order += [
                each
                for each in (before.get(node), node, narrowing.get(node))
                if each and (each is node or each in real)
            ]
        block.order = order


def _handover(node: Node, arithmetic: str, gpu: Gpu) -> _Handover | None:
    if isinstance(node.op, EncodeFour) and node.op.code == "e4m3" and gpu.native_fp8:
        tiles = tuple(word.node for word in node.arguments)
        return (
            _Handover(node, tiles) if all(_is_e4m3_tile(tile) and tile.block is node.block for tile in tiles) else None
        )
    if not isinstance(node.op, Wmma) or node.op.form.d != "f16" or node.op.takes_sums:
        return None
    earlier = node.arguments[-1].node
    is_chained = isinstance(earlier.op, Wmma) and earlier.results == node.arguments[-len(earlier.results) :]
    if not is_chained or earlier.block is not node.block or earlier.op != replace(node.op, takes_sums=_takes(earlier)):
        return None
    # gfx11's sums have stray bits below 2^-24, which only a real conversion rounds away.
    can_round = arithmetic == FINITE and gpu.native_fp8 and _is_e4m3_tile(node)
    return _Handover(node, (earlier,)) if can_round or arithmetic == RELAXED else None


def _takes(tile: Node) -> bool:
    return isinstance(tile.op, Wmma) and tile.op.takes_sums


def _is_e4m3_tile(node: Node) -> bool:
    return isinstance(node.op, Wmma) and (node.op.form.a, node.op.form.b, node.op.form.d) == ("e4m3", "e4m3", "f16")


def _that_fit(handovers: list[_Handover], order: list[Node], pressure: Pressure) -> list[_Handover]:
    room = [LOOSE_BUDGET - taken for taken in pressure.profile(order)]
    place = {node: index for index, node in enumerate(order)}
    carried_to = dict(place)  # for each tile, how far its sums are kept already

    def wait(handover: _Handover) -> int:
        return place[handover.user] - min(place[tile] for tile in handover.tiles)

    chosen = []
    for handover in sorted(handovers, key=wait):
        end = place[handover.user]
        spans = {tile: slice(carried_to[tile], end) for tile in handover.tiles if carried_to[tile] < end}
        is_short = wait(handover) <= _SHORT_WAIT
        wanted = _EXTRA_REGISTERS
        if not isinstance(handover.user.op, Wmma):  # a conversion saves an eighth of what a tile does
            wanted += LOOSE_BUDGET - pressure.spendable
        if is_short or all(min(room[span]) >= wanted for span in spans.values()):
            chosen.append(handover)
            for tile, span in spans.items():
                room[span] = [left - _EXTRA_REGISTERS for left in room[span]]
                carried_to[tile] = end
    return chosen


def _open(build: GraphBuilder, tile: Node) -> Node:
    """Make a tile give sums. Its words pass to a node of their own, for the users that still want them."""
    assert isinstance(tile.op, Wmma)
    words = tile.results
    build.move_to(tile.block, tile.position)
    build.change(tile, replace(tile.op, gives_sums=True), tile.arguments, keeps_results=False)
    narrowing = build.node(WordsOfSums(tile.op.form), tile.results)
    build.hand_over(words, narrowing)
    return narrowing


def _take_sums(build: GraphBuilder, handover: _Handover, arithmetic: str) -> Node | None:
    """Gives the node that rounds them first, if there is one."""
    user = handover.user
    sums = [tile.results[0] for tile in handover.tiles]
    if isinstance(user.op, EncodeFour):
        low, high = user.arguments
        build.change(user, EncodeSums(low.index, high.index, user.op.is_relu, arithmetic != RELAXED), sums)
        return None
    assert isinstance(user.op, Wmma)
    build.move_to(user.block, user.position)
    rounding = None if arithmetic == RELAXED else build.node(RoundSums(), sums)
    operands = user.arguments[: 2 * user.op.steps]
    build.change(user, replace(user.op, takes_sums=True), [*operands, *(rounding.results if rounding else sums)])
    return rounding
