"""An order of a block's work that takes one tile of rows as far as it can go before the next.

A product's rows come from the same rows of A and C, so a chain of products falls into strands that share nothing but
weights. They meet only where a result serves as B, as attention's keys do.
"""

from collections.abc import Container, Mapping, Sequence
from itertools import pairwise

from splicer.ir.graph import Node
from splicer.ir.ops.matrices import OperandOp, Wmma

Behind = Mapping[Node, frozenset[Node]]


def by_rows(goals: Sequence[Node], behind: Behind, reloadable: Container[Node]) -> list[list[Node]]:
    """The stretches between meetings, each in that order.

    `goals` are in the program's order. `behind` has the nearest tiles and effects that each node rests on.
    """
    place = {goal: index for index, goal in enumerate(goals)}
    starts = [0]
    meeting = -1  # the goal that the last stretch was begun for
    for index, goal in enumerate(goals):
        last_column = max((place[tile] for tile in _behind_operand(goal, "b", behind)), default=-1)
        if not starts[-1] <= last_column < index:
            continue
        if last_column < meeting:  # that goal's own stretch has not begun yet
            starts[-1] = last_column + 1
        else:
            starts.append(last_column + 1)
            meeting = index
    return [_strand_by_strand(goals[start:end], behind, reloadable) for start, end in pairwise([*starts, len(goals)])]


def _behind_operand(goal: Node, matrix: str, behind: Behind) -> set[Node]:
    if not isinstance(goal.op, Wmma):
        return set()
    steps = goal.op.steps
    operands = goal.arguments[:steps] if matrix == "a" else goal.arguments[steps : 2 * steps]
    return {tile for operand in operands for tile in behind.get(operand.node, ())}


def _keeps_weights(tile: Node, behind: Behind, reloadable: Container[Node]) -> bool:
    """Whether its B is neither a product's result nor cheap to load again, and so would wait for all other rows."""
    assert isinstance(tile.op, Wmma)
    columns = tile.arguments[tile.op.steps].node
    is_result = any(isinstance(earlier.op, Wmma) for earlier in behind.get(columns, ()))
    return columns in behind and not is_result and columns not in reloadable


def _strand_by_strand(stretch: Sequence[Node], behind: Behind, reloadable: Container[Node]) -> list[Node]:
    """Only tiles join strands, and any other goal goes with the last strand that it rests on.

    A strand that is one sum has nothing to pass on, and keeps the program's order.
    """
    tiles = [goal for goal in stretch if isinstance(goal.op, Wmma)]
    joined_to = {tile: tile for tile in tiles if not _keeps_weights(tile, behind, reloadable)}

    def strand_of(tile: Node) -> Node:
        while joined_to[tile] is not tile:
            joined_to[tile] = joined_to[joined_to[tile]]
            tile = joined_to[tile]
        return tile

    for tile in joined_to:
        for earlier in behind[tile] & joined_to.keys():
            joined_to[strand_of(tile)] = strand_of(earlier)

    deep = {strand_of(tile) for tile in joined_to if _behind_operand(tile, "a", behind) & joined_to.keys()}
    starts: dict[Node, int] = {}
    turn: dict[Node, int] = {}
    for index, goal in enumerate(stretch):
        if goal in joined_to:
            turn[goal] = starts.setdefault(strand_of(goal), index) if strand_of(goal) in deep else index
        elif isinstance(goal.op, Wmma):
            turn[goal] = index
        elif isinstance(goal.op, OperandOp):
            turn[goal] = -1  # it is weighed before the tiles, and waits for them by itself
        else:
            turn[goal] = max((turn.get(earlier, index) for earlier in behind[goal]), default=index)
    return sorted(stretch, key=turn.__getitem__)
