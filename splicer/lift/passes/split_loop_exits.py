"""Give each way out of a loop a block of its own, so that `sink` has somewhere to put what only the code after it uses.

A value that reaches a phi is used at the end of the block that it comes from, which would otherwise be in the loop.
"""

from splicer.ir.graph import BasicBlock, Graph, Jump
from splicer.support.gpus import Gpu


def split_loop_exits(graph: Graph, gpu: Gpu) -> None:
    loops = graph.flow.loops_round
    index = max(block.index for block in (*graph.blocks, graph.exit))
    for source in list(graph.blocks):
        for target in list(source.successors):
            if target.phis and not loops[source] <= loops[target] and not graph.flow.dominates(target, source):
                index += 1
                _split(graph, source, target, index)
    del graph.flow


def _split(graph: Graph, source: BasicBlock, target: BasicBlock, index: int) -> None:
    is_convergent = all(block.is_convergent for block in (source, *source.successors))
    between = BasicBlock(index, target.position, is_convergent, [source], [target], jumps=[Jump(None, target)])
    source.successors[source.successors.index(target)] = between
    source.jumps = [Jump(jump.condition, between) if jump.target is target else jump for jump in source.jumps]
    target.predecessors[target.predecessors.index(source)] = between
    graph.blocks.insert(max(graph.blocks.index(target), graph.blocks.index(source) + 1), between)
