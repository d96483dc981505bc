"""Pair mma that share A into WMMA's 16 x 16 tiles. Afterwards no `WarpProduct` is left."""

from collections.abc import Hashable

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node
from splicer.ir.ops.matrices import TileProduct, WarpProduct
from splicer.ir.ordering import levels
from splicer.ir.uses import needed, replace_uses
from splicer.support.gpus import Gpu


def pair_tiles(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    build = GraphBuilder(graph)
    tiles = []
    results = {}
    for first, second in _partners(graph, nodes).items():
        tile = _tile(build, first, second)
        tiles.append(tile)
        words = first.results if first is second else (*first.results, *second.results)
        for old, new in zip(words, tile.results, strict=False):
            new.name = old.name
            results[old] = new
    replace_uses(graph, [*nodes, *tiles], results)


def _partners(graph: Graph, nodes: list[Node]) -> dict[Node, Node]:
    """For each tile's first mma, its second, or itself if it has none."""
    level = levels(graph, nodes)
    partners: dict[Node, Node] = {}
    waiting: dict[Hashable, Node] = {}
    for node in nodes:
        if not isinstance(node.op, WarpProduct):
            continue
        # Two at one depth cannot rest on each other, so they may be done at once.
        key = (node.block, level[node].depth, node.op, node.arguments[: node.op.form.a_words])
        if first := waiting.pop(key, None):
            partners[first] = node
            continue
        if not graph.are_lanes_renamed:  # the baseline pairs only neighbours, as ZLUDA does
            waiting.clear()
        waiting[key] = node
        partners[node] = node
    return partners


def _tile(build: GraphBuilder, first: Node, second: Node) -> Node:
    assert isinstance(first.op, WarpProduct)
    form = first.op.form
    c_start = form.a_words + form.b_words
    words = list(first.arguments[: form.a_words])
    for index in range(form.a_words, c_start):
        words += [first.arguments[index], second.arguments[index]]
    words += [*first.arguments[c_start:], *second.arguments[c_start:]]
    build.move_to(first.block, second.position)
    return build.node(TileProduct(form, is_alone=first is second, saturates=first.op.saturates), words)
