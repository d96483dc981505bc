"""Handle FP8 codes by the word, as the hardware does. Needs a graph as it was read.

PTX converts two numbers at a time, and packs or unpacks the 16-bit results. gfx12 converts into, and out of, either
half of a word.
"""

from dataclasses import replace

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops import Type
from splicer.ir.ops.bits import Extend, HighHalf, Join, Truncate
from splicer.ir.ops.floats import DecodeTwo, EncodeFour, EncodeTwo, PositiveNans
from splicer.ir.ops.matrices import WarpProduct
from splicer.ir.uses import needed, replace_uses
from splicer.support.gpus import Gpu


def fuse_codes(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    build = GraphBuilder(graph, nodes)
    better: dict[Value, Value] = {}
    for node in nodes:
        build.move_to(node.block, node.position)
        fused = _encoded_at_once(build, node) or _decoded_in_place(build, node)
        if fused:
            fused.name = fused.name or node.results[0].name
            better[node.results[0]] = fused
    made = [value.node for value in better.values()]
    made += [value.node.arguments[0].node for value in better.values() if isinstance(value.op, PositiveNans)]
    replace_uses(graph, [*nodes, *made], better)
    for node in nodes:
        if isinstance(node.op, WarpProduct):
            _allow_any_nans(node, node.op)


def _encoded_at_once(build: GraphBuilder, node: Node) -> Value | None:
    if not isinstance(node.op, Join):
        return None
    low, high = node.arguments
    op = low.op
    if not isinstance(op, EncodeTwo) or op != high.op or op.source != "f16x2":
        return None
    codes = build.apply(EncodeFour(op.code, op.is_relu), *low.node.arguments, *high.node.arguments)
    return build.apply(PositiveNans(), codes) if op.code == "e4m3" else codes


def _decoded_in_place(build: GraphBuilder, node: Node) -> Value | None:
    if not isinstance(node.op, DecodeTwo) or not isinstance(node.arguments[0].op, Extend):
        return None
    (half,) = node.arguments[0].node.arguments
    if half.op not in (HighHalf(Type.U16), Truncate(Type.U32, Type.U16)):
        return None
    return build.apply(replace(node.op, is_upper=isinstance(half.op, HighHalf)), *half.node.arguments)


def _allow_any_nans(node: Node, op: WarpProduct) -> None:
    """The sign of an e4m3 NaN makes no difference to a product."""
    form = op.form
    elements = [form.a] * form.a_words + [form.b] * form.b_words
    arguments = list(node.arguments)
    for index, element in enumerate(elements):
        if element == "e4m3" and isinstance(arguments[index].op, PositiveNans):
            arguments[index] = arguments[index].node.arguments[0]
    node.arguments = tuple(arguments)
