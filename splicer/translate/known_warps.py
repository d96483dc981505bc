"""What a register holds in each warp of a block, where it derives from ids and constants."""

from math import ceil, prod

from splicer.analysis.invariants import Invariants
from splicer.analysis.kernel import Kernel
from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.ir.graph import Known, Value
from splicer.ir.lane_tables import LANES, LaneNumbers, same_in_all
from splicer.ptx import Instruction, Operand, Register, Special
from splicer.translate.thread import Thread, Untranslatable
from splicer.translate.walker import placeholder_address, recompute, scratch_graph


def known_in_warps(
    invariants: Invariants, register: Register, at: Instruction, shape: BlockShape | None
) -> list[Known]:
    """With no shape, one answer, which holds for any warp of any block."""
    invariant = invariants.of(register, at.position)
    if invariant is None:
        return [Known()]
    threads = [Thread(scratch_graph(invariants.kernel))]
    if shape:
        threads = [_KnownWarp(invariants.kernel, shape, warp) for warp in range(ceil(prod(shape) / WARP_LANES))]
    found = []
    for thread in threads:
        for variable in invariant.variables:
            thread.addresses[variable] = placeholder_address(thread, variable)
        try:
            found.append(recompute(thread, invariant, {})[register].known)
        except Untranslatable:
            found.append(Known())
    return found


class _KnownWarp(Thread):
    """One particular warp of a block, in which each lane's thread ids are known."""

    def __init__(self, kernel: Kernel, shape: BlockShape, warp: int) -> None:
        super().__init__(scratch_graph(kernel))
        threads = [min(warp * WARP_LANES + lane, prod(shape) - 1) for lane in LANES]
        self.ids: dict[str, LaneNumbers] = {}
        for axis, letter in enumerate("xyz"):
            self.ids[f"%tid.{letter}"] = tuple(thread // prod(shape[:axis]) % shape[axis] for thread in threads)
            self.ids[f"%ntid.{letter}"] = same_in_all(shape[axis])

    def read(self, operand: Operand, ptx_type: str | None) -> Value:
        if isinstance(operand, Special) and operand.name in self.ids:
            return self.of_table(self.ids[operand.name], self.type_of(ptx_type))
        return super().read(operand, ptx_type)
