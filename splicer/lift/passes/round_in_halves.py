"""Where FP8 is widened, make no codes for a value that goes straight into a product. Needs `place`.

The codes would only be widened again, so the halves are rounded to e4m3 where they are.
"""

from splicer.ir.graph import Graph
from splicer.ir.ops.floats import EncodeFour
from splicer.ir.ops.matrices import Fp8Operand, RoundedOperand
from splicer.ir.uses import needed
from splicer.support.gpus import Gpu

_OPERAND = Fp8Operand("e4m3", accumulator="f16")
_CODES = EncodeFour("e4m3", is_relu=False)


def round_in_halves(graph: Graph, gpu: Gpu) -> None:
    if gpu.native_fp8:
        return
    for node in needed(graph):
        if node.op == _OPERAND and all(word.op == _CODES for word in node.arguments):
            low, high = node.arguments
            node.op = RoundedOperand()
            node.arguments = (*low.node.arguments, *high.node.arguments)
