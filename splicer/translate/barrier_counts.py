"""Whom each barrier of a range is for: the whole block, one warp, or some other part, which AMD has no barrier for."""

from collections.abc import Iterator
from functools import cached_property
from math import ceil, prod

from splicer.analysis.invariants import Invariants
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.uniformity import SHAPE_HINT, WARP_LANES, BlockShape
from splicer.ptx import Function, Immediate, Instruction, Operand, Register
from splicer.support import limits
from splicer.translate.barriers import number_and_count
from splicer.translate.known_warps import known_in_warps
from splicer.translate.thread import Setting, Untranslatable


def setting_of(cut: Range, shape: BlockShape | None, *, imitates: bool = False) -> Setting:
    """`shape` is the block's, if it is known."""
    counts = _Counts(cut.kernel, shape)
    for_warp = set()
    partial = {}
    for function, barrier in _barriers(cut):
        if counts.threads(function, barrier) == WARP_LANES:
            for_warp.add(barrier)
        elif reason := counts.why_partial(function, barrier):
            partial[barrier] = reason
    return Setting(frozenset(for_warp), partial, imitates)


def _barriers(cut: Range) -> Iterator[tuple[Function, Instruction]]:
    if not any(form.opcode in ("bar", "barrier", "call") for form in cut.forms):
        return
    places = [(cut.kernel.function, cut.instructions)]
    places += [(function, function.body.instructions) for function in cut.functions]
    for function, instructions in places:
        for instruction in instructions:
            form = instruction.shape.form
            if form.opcode in ("bar", "barrier") and "warp" not in form and number_and_count(instruction):
                yield function, instruction


def _in_whole_warps(threads: int) -> int:
    return WARP_LANES * ceil(threads / WARP_LANES)


class _Counts:
    def __init__(self, entry: Kernel, shape: BlockShape | None) -> None:
        self.entry = entry
        self.shape = shape
        self._invariants: dict[Function, Invariants] = {}

    def threads(self, function: Function, barrier: Instruction) -> int | None:
        """Its count, if it has one and that is known."""
        _, *count = number_and_count(barrier)
        return self._number(function, count[0], barrier) if count else None

    def why_partial(self, function: Function, barrier: Instruction) -> Untranslatable | None:
        if "arrive" in barrier.form:
            return Untranslatable("it arrives without waiting, which AMD's barrier cannot", is_beyond_amd=True)
        if len(number_and_count(barrier)) > 1 and (reason := self._why_not_all(self.threads(function, barrier))):
            return reason
        number = self._number(function, number_and_count(barrier)[0], barrier)
        for arrival, other_number in self._arrivals:
            if None in (number, other_number) or number == other_number:
                message = f"some warps may meet it by `{arrival.form}` on line {arrival.line}, and not wait"
                return Untranslatable(f"{message}, which AMD's barrier cannot allow", is_beyond_amd=True)
        return None

    def _why_not_all(self, threads: int | None) -> Untranslatable | None:
        """No launch with fewer threads than the count could finish, so a count as high as the bound is the block."""
        if threads == self._most_threads:
            return None
        if threads and threads % WARP_LANES:
            return Untranslatable(
                f"its count of {threads} threads is not a multiple of {WARP_LANES}", is_beyond_amd=True
            )
        if self.shape is None:
            stated = "its thread count" if threads is None else f"its count of {threads} threads"
            message = f"AMD's barrier is for the whole block, and with no block shape {stated} may be only part of it"
            return Untranslatable(message, hint=SHAPE_HINT)
        if threads is None:
            return Untranslatable("AMD's barrier is for the whole block, and its thread count is not a constant")
        message = f"it is for {threads} threads, and AMD's barrier is for the whole block of {prod(self.shape)}"
        return Untranslatable(message, is_beyond_amd=True)

    @cached_property
    def _most_threads(self) -> int:
        bound = self.shape or self.entry.function.header.tuning.get("maxntid") or [limits.BLOCK_THREADS.most]
        return _in_whole_warps(prod(bound))

    @cached_property
    def _arrivals(self) -> list[tuple[Instruction, int | None]]:
        """Each `bar.arrive` of the kernel that may count the whole block, with its barrier's number if known."""
        found = []
        whole = Range(self.entry, 0, len(self.entry.statements))
        for function, barrier in _barriers(whole):
            if "arrive" not in barrier.form:
                continue
            threads = self.threads(function, barrier)
            if threads in (None, self._most_threads) or self.shape is None:
                found.append((barrier, self._number(function, barrier.operands[0], barrier)))
        return found

    def _number(self, function: Function, operand: Operand, at: Instruction) -> int | None:
        if isinstance(operand, Immediate):
            return operand.bits("u32")
        if not isinstance(operand, Register):
            return None
        if function not in self._invariants:
            self._invariants[function] = Invariants(self.entry if function is self.entry.function else Kernel(function))
        numbers: set[int | None] = set()
        for known in known_in_warps(self._invariants[function], operand, at, self.shape):
            numbers.update(known.table or [None])
        return numbers.pop() if len(numbers) == 1 else None
