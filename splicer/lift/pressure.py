"""How many vector registers a block's values take, and keeping LLVM from making that worse."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from splicer.lift.graph import Kind, Node, Value

# Of a wave's 256 registers, the rest go to WMMA's sums, to temporaries and to the gaps that vectors leave.
BUDGET = 176
_LOOSE_BUDGET = 168  # up to which registers are spent on saving instructions or waits
_STRETCH_WORK = 64
_TILE_WORK = 12
_SHORT_WAIT = 8
_MOST_EARLY = 16


@dataclass(frozen=True)
class Pressure:
    """`outlives` holds the values that are in use at the block's end, and `size` counts a value's vector registers."""

    outlives: set[Value]
    size: Callable[[Value], int]

    def profile(self, order: list[Node]) -> list[int]:
        """The registers in use just after each node."""
        changes = [0] * (len(order) + 1)
        for value, life in self.lives(order).items():
            changes[life.start] += self.size(value)
            changes[life.stop] -= self.size(value)
        return list(accumulate(changes[:-1]))

    def lives(self, order: list[Node]) -> dict[Value, range]:
        # An argument word is in a register from the start, even if it is permuted only later.
        born = {v: index for index, node in enumerate(order) if node.kind is not Kind.INPUT for v in node.results}
        dies = {argument: index for index, node in enumerate(order) for argument in node.arguments}
        dies.update(dict.fromkeys(self.outlives, len(order)))
        return {value: range(born.get(value, 0), end) for value, end in dies.items()}

    def peak(self, order: list[Node]) -> int:
        return max(self.profile(order), default=0)


def to_keep_packed(order: list[Node], pressure: Pressure) -> set[Value]:
    """The f16 results that must stay two to a word.

    LLVM leaves a rounded result in a register of its own until the next product widens it. That saves two
    instructions a word and takes twice the registers, so it is allowed while there is room, shortest waits first.
    """
    room = [_LOOSE_BUDGET - taken for taken in pressure.profile(order)]
    lives = pressure.lives(order)
    results = [
        v for v in lives if v.node.kind is Kind.MMA and len(v.node.results) == 4 and v.node.block is order[0].block
    ]
    packed = set()
    for value in sorted(results, key=lambda value: len(lives[value])):
        life = lives[value]
        if len(life) > _SHORT_WAIT and (value in pressure.outlives or min(room[life.start : life.stop]) <= 0):
            packed.add(value)
        else:
            room[life.start : life.stop] = [left - 1 for left in room[life.start : life.stop]]
    return packed


def stretches(order: list[Node], before: dict[Node, list[Node]], pressure: Pressure) -> list[list[Node]]:
    """The order in pieces that LLVM may rearrange only within. Left alone, it hoists loads until it has to spill.

    Where there is room, a load moves to the piece before the one that needs it, so that its wait is covered.
    """
    profile = pressure.profile(order)
    if max(profile, default=0) < BUDGET // 2:
        return [order]
    pieces: list[list[Node]] = []
    piece_of: dict[Node, int] = {}
    room = 0
    # The tighter registers are, the shorter the pieces.
    weights = (_TILE_WORK if node.kind is Kind.MMA else 1 for node in order)
    work = list(
        accumulate(weight * (4 if taken > BUDGET else 1) for weight, taken in zip(weights, profile, strict=True))
    )
    starts = list(dict.fromkeys(bisect_right(work, done) for done in range(0, work[-1], _STRETCH_WORK)))
    for start, end in pairwise([*starts, len(order)]):
        pieces.append([])
        for node in order[start:end]:
            is_ready = all(piece_of[earlier] < len(pieces) - 1 for earlier in before[node])
            is_early = node.kind is Kind.LOAD and is_ready and room >= len(node.results)
            room -= len(node.results) * is_early
            piece_of[node] = len(pieces) - 1 - is_early
            pieces[piece_of[node]].append(node)
        room = min(_MOST_EARLY, _LOOSE_BUDGET - max(profile[start : 2 * end - start]))
    return pieces
