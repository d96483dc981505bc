"""The narrowest place in a directed graph: a minimum vertex cut, by augmenting paths."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from itertools import pairwise
from typing import TypeVar

V = TypeVar("V", bound=Hashable)

_UNLIMITED = 1 << 30


def downstream_of_narrowest(
    starts: Iterable[V], ends: Collection[V], onward: Mapping[V, list[V]], width: Callable[[V], int]
) -> set[V]:
    """The vertices past the least total `width` that every path from a start to an end goes through.

    Of several such cuts, it takes the one nearest the starts.
    """
    # Each vertex is an edge from its (v, 0) to its (v, 1).
    room: dict[Hashable, dict[Hashable, int]] = {"source": {}, "sink": {}}

    def connect(tail: Hashable, head: Hashable, capacity: int) -> None:
        room.setdefault(tail, {})[head] = capacity
        room.setdefault(head, {}).setdefault(tail, 0)

    vertices = list(starts)
    for vertex in vertices:
        connect("source", (vertex, 0), _UNLIMITED)
    for vertex in vertices:
        connect((vertex, 0), (vertex, 1), width(vertex))
        if vertex in ends:
            connect((vertex, 1), "sink", _UNLIMITED)
        for following in onward[vertex]:
            if (following, 0) not in room:
                vertices.append(following)
            connect((vertex, 1), (following, 0), _UNLIMITED)

    while True:
        # What a failed search has seen cannot reach the sink, so one round never looks at it twice.
        seen: set[Hashable] = {"source"}
        if not sum(_augment(room, start, seen) for start in room["source"]):
            return {vertex for vertex in vertices if (vertex, 0) not in seen}


def _augment(room: dict[Hashable, dict[Hashable, int]], start: Hashable, seen: set[Hashable]) -> bool:
    path = [] if start in seen else [start]
    seen.add(start)
    while path and path[-1] != "sink":
        step = next((head for head, left in room[path[-1]].items() if left and head not in seen), None)
        if step is None:
            path.pop()
        else:
            path.append(step)
            seen.update({step} - {"sink"})
    for tail, head in pairwise(path):
        room[tail][head] -= 1
        room[head][tail] += 1
    return bool(path)
