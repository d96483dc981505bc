"""Start a loop's carried value from what a select would give it on the first trip. Needs a graph as it was read.

GEMMs zero their accumulators inside the loop, by a select on a predicate that is false only on entry. That costs an
instruction for each accumulator on every trip.
"""

from collections import Counter

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops.bits import Invert, Select
from splicer.ir.ops.boundary import Phi
from splicer.ir.uses import needed, replace_uses, uses
from splicer.support.gpus import Gpu


def fold_first_trips(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    use_counts = Counter(value for value, _ in uses(graph, nodes))
    build = GraphBuilder(graph)
    carried: dict[Value, Value] = {}
    for node in nodes:
        if isinstance(node.op, Select) and (phi := _as_phi(build, node, use_counts)):
            carried[node.results[0]] = phi.results[0]
    replace_uses(graph, [*nodes, *(value.node for value in carried.values())], carried)


def _as_phi(build: GraphBuilder, select: Node, use_counts: Counter[Value]) -> Node | None:
    """If the way into a block decides the select, between constants and phis of that block that nothing else uses."""
    condition, chosen, otherwise = select.arguments
    if isinstance(condition.op, Invert):
        condition = condition.node.arguments[0]
        chosen, otherwise = otherwise, chosen
    header = condition.node.block
    if not isinstance(condition.op, Phi) or any(way.constant is None for way in condition.node.arguments):
        return None
    variables = [value for value in (chosen, otherwise) if value.constant is None]
    for value in variables:
        if not isinstance(value.op, Phi) or value.node.block is not header or use_counts[value] > 1:
            return None
    if not variables:
        return None

    arguments = []
    for index, way in enumerate(condition.node.arguments):
        value = chosen if way.constant else otherwise
        arguments.append(value.node.arguments[index] if value in variables else value)
    result = select.results[0]
    build.move_to(header, header.position)
    phi = build.phi(result.type, is_uniform=result.known.is_uniform)
    phi.arguments = tuple(arguments)
    phi.results[0].name = result.name
    return phi
