"""Keep a loop's `wmma` accesses as the hardware has them: a scalar base, and a fixed offset for each lane.

Needs `place`. LLVM uses that form only if it sees the offset widened in the access's own block, and the sum left
whole. Left alone it widens before the loop, derives one address from another, and so adds 64 bits in every lane for
every access. So both parts go through pins, and the offset is carried round the loop.
"""

from collections import Counter
from dataclasses import replace

from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops import Type
from splicer.ir.ops.bits import Extend, Integer
from splicer.ir.ops.matrices import HalfOperand
from splicer.ir.ops.memory import LoadWords
from splicer.ir.uses import needed, uses
from splicer.support.gpus import Gpu


def carry_offsets(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph, by_probes=False)
    loads = [node for node in nodes if isinstance(node.op, LoadWords) and node.op.is_of_matrix]
    if not loads:
        return
    build = GraphBuilder(graph)
    apart = _better_apart(graph, nodes) if gpu.generation == 12 else set()
    carried: dict[tuple[Value, BasicBlock], Value] = {}
    for load in loads:
        assert isinstance(load.op, LoadWords)
        header = _innermost_header(graph, load.block)
        if header and load.op.space == "shared" and load in apart:
            build.move_to(load.block, load.position)
            load.arguments = (build.library("held_in_lanes", [], load.arguments, Type.U32),)
        if not header or not _is_base_and_offset(load):
            continue
        base, offset = load.arguments[0].node.arguments
        if (offset, load.block) not in carried:
            carried[offset, load.block] = _carried(build, offset.node.arguments[0], header, load.block)
        build.move_to(load.block, load.position)
        if load in apart:  # under a base of its own, nothing merges it with the word before
            base = build.binary("add", base, build.constant(4, Type.U64))
            load.op = replace(load.op, offset=load.op.offset - 4)
        pinned = build.library("held_in_scalars", [], [base], Type.U64)
        load.arguments = (build.binary("add", pinned, carried[offset, load.block]),)


def _is_base_and_offset(load: Node) -> bool:
    """Whether it reads global memory at a base that the lanes share, plus an offset of 32 bits that never changes."""
    address = load.arguments[0].node
    if not isinstance(load.op, LoadWords) or load.op.space != "global" or address.op != Integer("add", Type.U64):
        return False
    base, offset = address.arguments
    return base.known.is_uniform and offset.known.is_invariant and offset.op == Extend(Type.U32, Type.U64, False)


def _better_apart(graph: Graph, nodes: list[Node]) -> set[Node]:
    """gfx12 takes neighbouring words of halves in registers that are not neighbours.

    After wide loads that costs three moves, which is too much for an operand that only one WMMA uses.
    """
    use_counts = Counter(value for value, _ in uses(graph, nodes))
    found: set[Node] = set()
    for node in nodes:
        if isinstance(node.op, HalfOperand) and use_counts[node.results[0]] == 1:
            found.update(word.node for word in node.arguments[1::2])
    return found


def _innermost_header(graph: Graph, block: BasicBlock) -> BasicBlock | None:
    headers = graph.flow.loops_round[block]
    return next((above for above in graph.flow.dominators(block) if above in headers), None)


def _carried(build: GraphBuilder, word: Value, header: BasicBlock, block: BasicBlock) -> Value:
    """A pin takes over its register, so to pin the word itself would cost a copy on every trip."""
    build.move_to(header, header.position)
    phi = build.phi(Type.U32)
    held = build.library("held_in_lanes", [], phi.results, Type.U32)
    phi.arguments = tuple(held if build.graph.flow.dominates(header, way) else word for way in header.predecessors)
    build.move_to(block, block.position)
    return build.resize(held, Type.U64)
