"""Give each block an order in which few values are live at once. Needs every node to be in its final block.

NVIDIA's kernels finish each product before the next begins, and leave it to ptxas to fit that into registers. Here
tiles and effects keep the program's order, and a chain once started is finished, but all else is put off until it is
needed, and whatever frees registers is done as soon as it can be. What only probes need is left out.

Where that leaves no room to spare, the block goes by rows instead, and counts on `load_again` for their weights.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from heapq import heappop, heappush

from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops import EffectOp, ReadOp, SourceOp
from splicer.ir.ops.matrices import OperandOp, OuterProduct, Wmma
from splicer.ir.ordering import Prerequisites, cone, prerequisites
from splicer.ir.uses import by_block, needed
from splicer.lift.pressure import BUDGET, CROWDED, Pressure, pressures
from splicer.lift.reloadable import reloadable
from splicer.lift.row_order import by_rows
from splicer.support.gpus import Gpu

# A value with more users than this is not about to die, so its users' worth need not be looked at again.
_FEW_USERS = 32
# With this many registers in use, the tile that adds least goes next. No one figure suits all kernels.
_THRIFT_FROM = (256, 0)
_MILESTONES = Wmma | OuterProduct | EffectOp
_ONE_STEP = 8  # the registers that one more k step's operands take


def schedule(graph: Graph, gpu: Gpu) -> None:
    pressure = pressures(graph, gpu, as_shares=True)
    for block, nodes in by_block(graph, needed(graph, by_probes=False)).items():
        before = prerequisites(block, nodes)
        block.order = _best_order(before, pressure[block])
        weights = reloadable(graph, block, nodes, pressure[block].outlives, gpu)
        if weights and pressure[block].peak(block.order) > CROWDED:
            bare = replace(pressure[block], weightless=weights)
            rows = _best_order(_with_writes_held_back(before, weights, block.order), bare, is_by_rows=True)
            if bare.peak(rows) <= bare.peak(block.order) + _ONE_STEP:
                block.order = rows


def _with_writes_held_back(before: Prerequisites, weights: set[Node], order: list[Node]) -> Prerequisites:
    """Nothing can be loaded again after a write to its space, so a write stays behind the uses that it follows now."""
    held_back = dict(before)
    spaces: dict[Node, set[str]] = {}
    users: dict[str, list[Node]] = {}
    for node in order:
        used = set().union(*(spaces.get(argument.node, ()) for argument in node.arguments))
        if node in weights:
            spaces[node] = {node.op.space} if isinstance(node.op, ReadOp) else used
            continue
        if isinstance(node.op, EffectOp):
            held_back[node] = before[node] + [
                user for space in sorted(node.op.writes()) for user in users.pop(space, ())
            ]
        for space in used:
            users.setdefault(space, []).append(node)
    return held_back


def _best_order(before: Prerequisites, pressure: Pressure, *, is_by_rows: bool = False) -> list[Node]:
    """The first that fits the registers, or else the one that comes nearest."""
    tried = []
    for thrift_from in _THRIFT_FROM:
        order = _Scheduler(before, pressure, is_by_rows=is_by_rows).run(thrift_from)
        peak = pressure.peak(order)
        if peak <= BUDGET:
            return order
        tried.append((peak, order))
    return min(tried, key=lambda attempt: attempt[0])[1]


class _Scheduler:
    """A goal is a tile, an operand, an effect, or a value that outlives the block. All else is done for some goal."""

    def __init__(self, before: Prerequisites, pressure: Pressure, *, is_by_rows: bool = False) -> None:
        self.before = before
        self.size = pressure.size
        self.done: dict[Node, None] = {}
        self.users: dict[Value, list[Node]] = {}
        for node in before:
            for argument in set(node.arguments):
                self.users.setdefault(argument, []).append(node)
        self.uses_left = Counter({value: len(users) for value, users in self.users.items()})
        self.uses_left.update(pressure.outlives)
        arriving = (value for value in self.uses_left if value.node not in before or isinstance(value.op, SourceOp))
        self.in_use = sum(map(self.size, arriving))
        behind = _milestones_behind(before)
        goals = sorted((node for node in before if _is_goal(node, pressure)), key=_program_order)
        stretches = by_rows(goals, behind, pressure.weightless) if is_by_rows else [goals]
        self.stretch = {goal: number for number, stretch in enumerate(stretches) for goal in stretch}
        self.goals = list(self.stretch)
        self.rank = {goal: rank for rank, goal in enumerate(self.goals)}

        # A goal is worth weighing once the tiles and effects behind it are done.
        self.waiting_on = {goal: set(behind[goal]) for goal in self.goals}
        self.unblocks: dict[Node, list[Node]] = {}
        for goal in self.goals:
            for earlier in behind[goal]:
                self.unblocks.setdefault(earlier, []).append(goal)
        self.watchers: dict[Node, set[Node]] = {}  # the goals whose cost changes when a node is done
        self.to_weigh: list[tuple[int, Node]] = []
        self.queued: set[Node] = set()
        self.costs: dict[Node, int] = {}

    def run(self, thrift_from: int) -> list[Node]:
        self._reconsider(goal for goal in self.goals if not self.waiting_on[goal])
        in_order = [goal for goal in self.goals if not isinstance(goal.op, OperandOp)]
        self._take_free_goals()
        for goal in in_order:
            while goal not in self.done:
                self._do(cone([self._next(goal, thrift_from)], self.before, self.done))
                self._take_free_goals()
        return list(self.done)

    def _next(self, in_program: Node, thrift_from: int) -> Node:
        tiles = [goal for goal in self.costs if isinstance(goal.op, Wmma)]
        if self.in_use < thrift_from:
            started = [tile for tile in tiles if isinstance(tile.arguments[-1].op, Wmma)]
            cheap = [tile for tile in started if self.costs[tile] <= _ONE_STEP]
            return min(cheap, key=self.rank.__getitem__, default=in_program)
        if not isinstance(in_program.op, Wmma):
            return in_program
        near = [tile for tile in tiles if self.stretch[tile] <= self.stretch[in_program]]
        return min(near, key=lambda tile: (self.costs[tile], self.rank[tile]), default=in_program)

    def _take_free_goals(self) -> None:
        while self.to_weigh:
            goal = heappop(self.to_weigh)[-1]
            self.queued.remove(goal)
            nodes = cone([goal], self.before, self.done)
            growth = self._growth(nodes)
            if growth <= 0:
                self._do(nodes)
                continue
            self.costs[goal] = growth
            for node in nodes:
                self.watchers.setdefault(node, set()).add(goal)

    def _growth(self, nodes: list[Node]) -> int:
        """How many more registers are in use once these are done."""
        growth = 0
        used: dict[Value, int] = {}
        for node in nodes:
            for argument in set(node.arguments):
                used[argument] = used.get(argument, 0) + 1
            if not isinstance(node.op, SourceOp):
                growth += sum(self.size(value) for value in node.results if self.uses_left[value])
        return growth - sum(self.size(value) for value, count in used.items() if self.uses_left[value] == count)

    def _do(self, nodes: list[Node]) -> None:
        self.in_use += self._growth(nodes)
        for node in nodes:
            self.done[node] = None
            self.costs.pop(node, None)
            self._reconsider(self.watchers.pop(node, ()))
            for argument in set(node.arguments):
                self.uses_left[argument] -= 1
                if 0 < self.uses_left[argument] < _FEW_USERS:
                    for user in self.users[argument]:
                        self._reconsider(self.watchers.get(user, ()))
            for goal in self.unblocks.get(node, ()):
                self.waiting_on[goal].discard(node)
                if not self.waiting_on[goal]:
                    self._reconsider([goal])

    def _reconsider(self, goals: Iterable[Node]) -> None:
        for goal in goals:
            if goal not in self.queued and goal not in self.done:
                self.queued.add(goal)
                heappush(self.to_weigh, (self.rank[goal], goal))


def _is_goal(node: Node, pressure: Pressure) -> bool:
    if node in pressure.weightless:
        return False
    return isinstance(node.op, _MILESTONES | OperandOp) or not pressure.outlives.isdisjoint(node.results)


def _milestones_behind(before: Prerequisites) -> dict[Node, frozenset[Node]]:
    """For each node, the nearest tiles and effects that it rests on."""
    behind: dict[Node, frozenset[Node]] = {}
    for node in cone(before, before):
        parts = []
        for earlier in before[node]:
            parts.append(frozenset([earlier]) if isinstance(earlier.op, _MILESTONES) else behind[earlier])
        behind[node] = parts[0] if len(parts) == 1 else frozenset().union(*parts)
    return behind


def _program_order(node: Node) -> tuple[int, int]:
    return node.position, node.number
