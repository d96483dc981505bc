"""The values that need not wait in registers, because they can be loaded again."""

from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops import EffectOp
from splicer.ir.ops.floats import DecodeTwo
from splicer.ir.ops.matrices import Fp8Operand, HalfOperand, IntegerOperand, OperandOfShare, SumsOfSeed
from splicer.ir.ops.memory import LoadWords
from splicer.support.gpus import Gpu

_CHEAP = (HalfOperand, IntegerOperand, OperandOfShare, SumsOfSeed, DecodeTwo)


def reloadable(graph: Graph, block: BasicBlock, nodes: list[Node], outlives: set[Value], gpu: Gpu) -> set[Node]:
    """Of a block's nodes, the loads, and those that make an operand of loaded words at little or no cost.

    A loop has none. Its loads are much of its time, and the model would not show what more of them cost.
    """
    if block in graph.flow.looping:
        return set()
    written = frozenset().union(*(node.op.writes() for node in block.effects if isinstance(node.op, EffectOp)))
    reused = written - {"global"}  # global memory is mostly written last, and elsewhere than it was read
    local = [node for node in nodes if outlives.isdisjoint(node.results)]
    loads = {node for node in local if isinstance(node.op, LoadWords) and node.op.space not in reused}
    made = {node for node in local if _is_cheap(node, gpu) and all(each.node in loads for each in node.arguments)}
    return loads | made


def _is_cheap(node: Node, gpu: Gpu) -> bool:
    return isinstance(node.op, _CHEAP) or (isinstance(node.op, Fp8Operand) and gpu.native_fp8)
