"""Ordering a block's nodes so that few values are live at once.

NVIDIA's kernels finish each product before the next begins, and leave it to ptxas to fit that into registers. Here
tiles and effects keep the program's order, and a chain once started is finished, but all else is put off until it is
needed, and whatever frees registers is done as soon as it can be.
"""

from collections import Counter
from collections.abc import Container, Iterable
from heapq import heappop, heappush
from itertools import pairwise

from splicer.lift.graph import Access, Kind, Node, Value, Writes
from splicer.lift.pressure import BUDGET, Pressure

_GOALS = (Kind.MMA, Kind.OPERAND, Kind.EFFECT)
# A value with more users than this is not about to die, so its users' worth need not be looked at again.
_FEW_USERS = 32
# With this many registers in use, the tile that adds least goes next. No one figure suits all kernels.
_THRIFT_FROM = (256, 0)
_ONE_STEP = 8  # the registers that one more k step's operands take


def prerequisites(nodes: list[Node], effects: list[Node]) -> dict[Node, list[Node]]:
    """What must come before each of a block's nodes: its arguments, and for memory the right side of each write."""
    inside = set(nodes)
    before = {node: list(dict.fromkeys(a.node for a in node.arguments if a.node in inside)) for node in nodes}
    for earlier, later in pairwise(effects):
        before[later].insert(0, earlier)
    for node in nodes:
        if isinstance(node.data, Access):
            before[node] += effects[node.data.epoch - 1 : node.data.epoch] if node.data.epoch else []
            writers = (
                e for e in effects[node.data.epoch :] if isinstance(e.data, Writes) and node.data.space in e.data.spaces
            )
            if writer := next(writers, None):
                before[writer].append(node)
    return before


def schedule(before: dict[Node, list[Node]], pressure: Pressure) -> list[Node]:
    """The first order that fits the registers, or else the one that comes nearest."""
    orders = []
    for thrift_from in _THRIFT_FROM:
        orders.append(_Scheduler(before, pressure).run(thrift_from))
        if pressure.peak(orders[-1]) <= BUDGET:
            break
    return min(orders, key=pressure.peak)


def with_probes(order: list[Node], before: dict[Node, list[Node]]) -> list[Node]:
    """Add the nodes that only probes need, each as early as it can be, so that they keep nothing alive."""
    slot = {node: index for index, node in enumerate(order)}
    extra: dict[int, list[Node]] = {}
    for node in cone(sorted(before, key=lambda node: node.number), before, slot):
        slot[node] = max((slot[earlier] for earlier in before[node]), default=-1)
        extra.setdefault(slot[node], []).append(node)
    return [*extra.get(-1, ()), *(each for index, node in enumerate(order) for each in (node, *extra.get(index, ())))]


def cone(goals: Iterable[Node], before: dict[Node, list[Node]], done: Container[Node]) -> list[Node]:
    """The goals and all that they still need, each node after its prerequisites."""
    order: list[Node] = []
    path: list[Node] = []
    seen, stack = set(), [iter(goals)]
    while stack:
        for node in stack[-1]:
            if node not in done and node not in seen:
                seen.add(node)
                path.append(node)
                stack.append(iter(before[node]))
                break
        else:
            stack.pop()
            order += [path.pop()] if path else []
    return order


class _Scheduler:
    def __init__(self, before: dict[Node, list[Node]], pressure: Pressure) -> None:
        self.before, self.size, outlives = before, pressure.size, pressure.outlives
        self.done: dict[Node, None] = {}
        self.users: dict[Value, list[Node]] = {}
        for node in before:
            for argument in set(node.arguments):
                self.users.setdefault(argument, []).append(node)
        self.uses_left = Counter({value: len(users) for value, users in self.users.items()}) + Counter(outlives)
        arriving = (v for v in self.uses_left if v.node not in before or v.node.kind is Kind.INPUT)
        self.in_use = sum(map(self.size, arriving))
        self.goals = [node for node in before if node.kind in _GOALS or not outlives.isdisjoint(node.results)]

        # A goal is worth weighing once the tiles and effects behind it are done.
        self.waiting_on: dict[Node, set[Node]] = {}
        self.unblocks: dict[Node, list[Node]] = {}
        behind: dict[Node, frozenset[Node]] = {}
        for node in cone(before, before, ()):
            parts = [frozenset([p]) if p.kind in (Kind.MMA, Kind.EFFECT) else behind[p] for p in before[node]]
            behind[node] = parts[0] if len(parts) == 1 else frozenset().union(*parts)
        for goal in self.goals:
            self.waiting_on[goal] = set(behind[goal])
            for earlier in behind[goal]:
                self.unblocks.setdefault(earlier, []).append(goal)
        self.watchers: dict[Node, set[Node]] = {}
        self.to_weigh: list[tuple[int, int, Node]] = []
        self.queued: set[Node] = set()
        self.costs: dict[Node, int] = {}

    def run(self, thrift_from: int) -> list[Node]:
        self._reconsider(goal for goal in self.goals if not self.waiting_on[goal])
        in_order = sorted((goal for goal in self.goals if goal.kind is not Kind.OPERAND), key=_program_order)
        self._take_free_goals()
        for goal in in_order:
            while goal not in self.done:
                self._do(cone([self._next(goal, thrift_from)], self.before, self.done))
                self._take_free_goals()
        return list(self.done)

    def _next(self, in_program: Node, thrift_from: int) -> Node:
        tiles = [tile for tile in self.costs if tile.kind is Kind.MMA]
        if self.in_use >= thrift_from:
            tiles = tiles if in_program.kind is Kind.MMA else []
            return min(tiles, key=lambda tile: (self.costs[tile], *_program_order(tile)), default=in_program)
        started = (tile for tile in tiles if tile.arguments[-1].node.kind is Kind.MMA)
        return min((t for t in started if self.costs[t] <= _ONE_STEP), key=_program_order, default=in_program)

    def _take_free_goals(self) -> None:
        while self.to_weigh:
            goal = heappop(self.to_weigh)[-1]
            self.queued.remove(goal)
            nodes = cone([goal], self.before, self.done)
            growth = self._growth(nodes)
            if growth <= 0:
                self._do(nodes)
            else:
                self.costs[goal] = growth
                for node in nodes:
                    self.watchers.setdefault(node, set()).add(goal)

    def _growth(self, nodes: list[Node]) -> int:
        used = Counter(argument for node in nodes for argument in set(node.arguments))
        fresh = (value for node in nodes if node.kind is not Kind.INPUT for value in node.results)
        made = sum(self.size(value) for value in fresh if self.uses_left[value])
        return made - sum(self.size(value) for value, count in used.items() if self.uses_left[value] == count)

    def _do(self, nodes: list[Node]) -> None:
        self.in_use += self._growth(nodes)
        for node in nodes:
            self.done[node] = None
            self.costs.pop(node, None)
            self._reconsider(self.watchers.pop(node, ()))
            for argument in set(node.arguments):
                self.uses_left[argument] -= 1
                for user in self.users[argument] if 0 < self.uses_left[argument] < _FEW_USERS else ():
                    self._reconsider(self.watchers.get(user, ()))
            for goal in self.unblocks.get(node, ()):
                self.waiting_on[goal].discard(node)
                self._reconsider(() if self.waiting_on[goal] else (goal,))

    def _reconsider(self, goals: Iterable[Node]) -> None:
        for goal in goals:
            if goal not in self.queued and goal not in self.done:
                self.queued.add(goal)
                heappush(self.to_weigh, (*_program_order(goal), goal))


def _program_order(node: Node) -> tuple[int, int]:
    return node.position, node.number
