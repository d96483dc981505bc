"""How many vector registers a block's values take."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import accumulate

from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops import SourceOp, Type
from splicer.ir.uses import live_at_ends, needed
from splicer.numerics.wmma_kinds import SHARE_REGISTERS, operand_registers
from splicer.support.gpus import Gpu

# Of a wave's 256 registers, the rest go to WMMA's sums, to temporaries and to the gaps that vectors leave.
BUDGET = 176
LOOSE_BUDGET = 168  # up to which registers are spent on saving instructions or waits
# Code that runs once gains more from eight waves on a SIMD, which leaves each 192 registers, than from small savings.
FRUGAL_BUDGET = 136
CROWDED = 128  # past this a block is unlikely to fit those 192, and loads words again in place of keeping them
ROOMY_BUDGET = 120  # up to which such a block spends registers on saving loads


@dataclass(frozen=True)
class Pressure:
    """`outlives` holds the values that are in use at the block's end, and `sizes` each type's vector registers."""

    outlives: set[Value]
    sizes: dict[Type, int]
    spendable: int  # the budget for small savings
    weightless: Container[Node] = ()  # whose results are not counted

    def size(self, value: Value) -> int:
        return 0 if value.known.is_uniform or value.node in self.weightless else self.sizes[value.type]

    def profile(self, order: list[Node]) -> list[int]:
        """The registers in use just after each node."""
        changes = [0] * (len(order) + 1)
        for value, life in self.lives(order).items():
            size = self.size(value)
            changes[life.start] += size
            changes[life.stop] -= size
        return list(accumulate(changes[:-1]))

    def lives(self, order: list[Node]) -> dict[Value, range]:
        born: dict[Value, int] = {}
        dies: dict[Value, int] = {}
        for index, node in enumerate(order):
            dies.update(dict.fromkeys(node.arguments, index))
            # An argument word is in a register from the start, even if it is permuted only later.
            if not isinstance(node.op, SourceOp):
                born.update(dict.fromkeys(node.results, index))
        dies.update(dict.fromkeys(self.outlives, len(order)))
        return {value: range(born.get(value, 0), end) for value, end in dies.items()}

    def peak(self, order: list[Node]) -> int:
        return max(self.profile(order), default=0)


def pressures(graph: Graph, gpu: Gpu, *, as_shares: bool = False) -> dict[BasicBlock, Pressure]:
    """In an ordinary build, which has no probes. `as_shares` counts on `split_operands` to halve gfx11's operands."""
    sizes = {Type.BOOL: 0, Type.U8: 1, Type.U16: 1, Type.U32: 1, Type.U64: 2, Type.SUMS: 8}
    for operand in (Type.HALF_OPERAND, Type.FP8_OPERAND, Type.INTEGER_OPERAND):
        sizes[operand] = operand_registers(operand.value, gpu)
        if as_shares:
            sizes[operand] = min(sizes[operand], SHARE_REGISTERS)
    outliving = live_at_ends(graph, needed(graph, by_probes=False))
    return {
        block: Pressure(values, sizes, LOOSE_BUDGET if block in graph.flow.looping else FRUGAL_BUDGET)
        for block, values in outliving.items()
    }
