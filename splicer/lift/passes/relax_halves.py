"""Under `relaxed` arithmetic, leave out the rounding of a product of halves. Needs `place` and `round_in_halves`.

A product with one use joins that use: a sum or difference becomes one fused multiply-add, and a conversion to e4m3
multiplies as it widens.
"""

from collections import Counter

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops.floats import EncodeFour, EncodeProducts, Float
from splicer.ir.uses import needed, uses
from splicer.support.arithmetic import RELAXED
from splicer.support.gpus import Gpu

_PRODUCT = Float("mul", "f16x2")
_SUM = Float("add", "f16x2")
_DIFFERENCE = Float("sub", "f16x2")


def relax_halves(graph: Graph, gpu: Gpu) -> None:
    if graph.arithmetic != RELAXED:
        return
    nodes = needed(graph, by_probes=False)
    use_count = Counter(value for value, _ in uses(graph, nodes))
    build = GraphBuilder(graph, nodes)
    for node in nodes:
        lone = [
            each.op == _PRODUCT and use_count[each] == 1 and each.node.block is node.block for each in node.arguments
        ]
        build.move_to(node.block, node.position)
        if node.op in (_SUM, _DIFFERENCE) and any(lone):
            build.change(node, Float("fma", "f16x2"), _fused_arguments(build, node, lone.index(True)))
        elif isinstance(node.op, EncodeFour) and node.op.code == "e4m3" and gpu.native_fp8 and all(lone):
            low, high = node.arguments
            build.change(node, EncodeProducts(node.op.is_relu), [*low.node.arguments, *high.node.arguments])


def _fused_arguments(build: GraphBuilder, node: Node, product: int) -> list[Value]:
    """Negations cost nothing, since the hardware has a modifier for them."""
    left, right = node.arguments[product].node.arguments
    addend = node.arguments[1 - product]
    if node.op == _DIFFERENCE and product == 0:
        addend = build.apply(Float("neg", "f16x2"), addend)
    elif node.op == _DIFFERENCE:
        left = build.apply(Float("neg", "f16x2"), left)
    return [left, right, addend]
