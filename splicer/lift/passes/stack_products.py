"""Stack two m8n8 mma that share B into one of m16n8. Afterwards every `WarpProduct` has 16 rows."""

from collections.abc import Hashable
from dataclasses import replace

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops.matrices import WarpProduct
from splicer.ir.ordering import levels
from splicer.ir.uses import needed, replace_uses
from splicer.support.gpus import Gpu


def stack_products(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    short = [node for node in nodes if isinstance(node.op, WarpProduct) and node.op.form.m == 8]
    if not short:
        return
    level = levels(graph, nodes)
    columns: dict[Hashable, list[Node]] = {}
    for node in short:
        columns.setdefault((node.block, level[node].depth, node.op, node.arguments[1]), []).append(node)

    build = GraphBuilder(graph)
    stacks = []
    results: dict[Value, Value] = {}
    for column in columns.values():
        # Whatever order the kernel walks them in, every column pairs the same As, so that stacks can share theirs.
        column.sort(key=lambda node: (node.arguments[0].node.number, node.arguments[0].index))
        for start in range(0, len(column), 2):
            pair = column[start : start + 2]
            stacks.append(_stack(build, pair[0], pair[-1]))
            words = [word for node in pair for word in node.results]
            for old, new in zip(words, stacks[-1].results, strict=False):
                new.name = old.name
                results[old] = new
    replace_uses(graph, [*nodes, *stacks], results)


def _stack(build: GraphBuilder, upper: Node, lower: Node) -> Node:
    """An mma with no partner stands for both."""
    assert isinstance(upper.op, WarpProduct)
    upper_a, b, *upper_c = upper.arguments
    lower_a, _, *lower_c = lower.arguments
    build.move_to(upper.block, max(upper.position, lower.position))
    op = replace(upper.op, form=replace(upper.op.form, m=16))
    return build.node(op, [upper_a, lower_a, b, *upper_c, *lower_c])
