"""Merge loads of neighbouring words into loads of two or four. Needs `place`."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from splicer.ir.graph import Graph, Node
from splicer.ir.ops import Type
from splicer.ir.ops.memory import LoadWords
from splicer.ir.uses import needed
from splicer.support.gpus import Gpu

_WIDEST = 4


def merge_loads(graph: Graph, gpu: Gpu) -> None:
    """What only probes load is merged apart, so that an ordinary build loads none of it."""
    real = set(needed(graph, by_probes=False))
    loads = [node for node in needed(graph) if isinstance(node.op, LoadWords) and node.op.item is Type.U32]
    _merge(node for node in loads if node in real)
    _merge(node for node in loads if node not in real)


def _merge(loads: Iterable[Node]) -> None:
    groups: dict[Hashable, dict[int, Node]] = {}
    for node in loads:
        assert isinstance(node.op, LoadWords)
        key = (node.block, node.arguments, node.after, replace(node.op, offset=0))
        groups.setdefault(key, {})[node.op.offset] = node
    for group in groups.values():
        for offset in sorted(group):
            if offset in group:
                _merge_run(group, offset)


def _merge_run(group: dict[int, Node], offset: int) -> None:
    """The first load of a run takes over the others' results."""
    first = group[offset]
    assert isinstance(first.op, LoadWords)
    count = _WIDEST
    while not all(offset + 4 * index in group for index in range(count)):
        count //= 2
    first.op = replace(first.op, count=count, align=min(first.op.align, 4 * count))
    first.results = tuple(group.pop(offset + 4 * index).results[0] for index in range(count))
    for index, value in enumerate(first.results):
        value.node = first
        value.index = index
