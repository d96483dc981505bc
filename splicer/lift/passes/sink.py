"""Move each floating node to the last block that all its users pass through, but never into a loop. Needs `place`."""

from splicer.ir.graph import BasicBlock, Graph, Node
from splicer.ir.ops import LaneOp, PureOp, SourceOp
from splicer.ir.ops.boundary import Constant
from splicer.ir.uses import User, block_of, needed, uses
from splicer.support.gpus import Gpu


def sink(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    users: dict[Node, list[User]] = {}
    for value, user in uses(graph, nodes):
        users.setdefault(value.node, []).append(user)
    for node in reversed(nodes):  # what floats is younger than its arguments, so its users have moved by now
        can_move = isinstance(node.op, PureOp | SourceOp | LaneOp) and not isinstance(node.op, Constant)
        if can_move and node.block not in graph.flow.looping:
            node.block = _last_block(graph, node, list(dict.fromkeys(map(block_of, users[node]))))


def _last_block(graph: Graph, node: Node, wanted_in: list[BasicBlock]) -> BasicBlock:
    flow = graph.flow
    if node.block in wanted_in:
        return node.block
    # What reads other lanes may go only where exactly the same lanes will be.
    allowed = None if isinstance(node.op, PureOp) else set(flow.post_dominators(node.block))
    for block in flow.dominators(wanted_in[0]):
        if block is node.block:
            break
        is_allowed = block not in flow.looping and (allowed is None or block in allowed)
        if is_allowed and all(flow.dominates(block, other) for other in wanted_in):
            return block
    return node.block
