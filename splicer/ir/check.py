"""The rules that a graph obeys between passes. A broken one is a fault of ours, never of the user's input."""

from splicer.ir.graph import BasicBlock, Graph, Node
from splicer.ir.ops import EffectOp, ReadOp, Type
from splicer.ir.ops.boundary import Phi, Probe
from splicer.ir.ops.hints import HintOp
from splicer.ir.ordering import Prerequisites, cone, prerequisites
from splicer.ir.uses import block_of, by_block, needed, uses


class BrokenGraph(AssertionError):
    pass


def check(graph: Graph) -> None:
    nodes = needed(graph)
    for block in graph.blocks:
        _check_edges(graph, block)
        _check_lists(block)
    listed = {node for block in graph.blocks for node in (*block.phis, *block.effects, *block.probes)}
    for node in nodes:
        _check_types(node)
        _check_read(node)
        _require(node in listed or not isinstance(node.op, Phi | EffectOp | Probe), node, "is not in its block's list")
    for value, user in uses(graph, nodes):
        _require(value.node.results[value.index : value.index + 1] == (value,), value.node, "has lost a result")
        _require(graph.flow.dominates(value.node.block, block_of(user)), value.node, "does not dominate its use")
    real = set(needed(graph, by_probes=False))
    for block, members in by_block(graph, nodes).items():
        before = prerequisites(block, members)
        _check_sequence(cone(members, before), before, "rests on itself")
        if block.order is not None:
            _check_order(block, block.order, before, real)


def _check_edges(graph: Graph, block: BasicBlock) -> None:
    _require({jump.target for jump in block.jumps} == set(block.successors), block, "jumps elsewhere than its edges")
    _require(bool(block.jumps) != (block is graph.exit), block, "must end in a jump unless it is the exit")
    for successor in block.successors:
        _require(block in successor.predecessors, block, "is not among its successor's predecessors")
    for jump in block.jumps[:-1]:
        _require(jump.condition is not None and jump.condition.type is Type.BOOL, block, "has a jump with no condition")
    for jump in block.jumps[-1:]:
        _require(jump.condition is None, block, "may take none of its jumps")


def _check_lists(block: BasicBlock) -> None:
    for nodes, family in ((block.phis, Phi), (block.effects, EffectOp), (block.probes, Probe)):
        for node in nodes:
            _require(isinstance(node.op, family) and node.block is block, node, "is in the wrong list")


def _check_types(node: Node) -> None:
    takes, gives = node.op.types()
    given = tuple(argument.type for argument in node.arguments)
    _require(given == takes, node, "has arguments of the wrong types")
    _require(tuple(result.type for result in node.results) == gives, node, "has results of the wrong types")
    if isinstance(node.op, Phi):
        _require(node.op.ways == len(node.block.predecessors), node, "does not fit its block's predecessors")


def _check_read(node: Node) -> None:
    writer = node.after
    if writer is None:
        return
    is_write = isinstance(node.op, ReadOp) and isinstance(writer.op, EffectOp) and node.op.space in writer.op.writes()
    _require(is_write and writer.block is node.block, node, "follows what is no write to its space in its block")


def _check_order(block: BasicBlock, order: list[Node], before: Prerequisites, real: set[Node]) -> None:
    """What only probes need may be left out, until it has been placed."""
    statements = [node for node in order if not isinstance(node.op, HintOp)]
    present = set(statements)
    _require(len(present) == len(statements), block, "has a node twice in its order")
    for node in statements:
        _require(node in before, node, "is in the order of a block that does not need it")
    for node in before:
        _require(node in present or node not in real, node, "is missing from its block's order")
    among_present: Prerequisites = {}
    for node in statements:
        among_present[node] = [earlier for earlier in before[node] if earlier in present]
    _check_sequence(statements, among_present, "comes before what it rests on")


def _check_sequence(order: list[Node], before: Prerequisites, complaint: str) -> None:
    done: set[Node] = set()
    for node in order:
        _require(done.issuperset(before[node]), node, complaint)
        done.add(node)


def _require(holds: bool, subject: Node | BasicBlock, complaint: str) -> None:
    if not holds:
        raise BrokenGraph(f"{subject} {complaint}")
