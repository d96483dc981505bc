"""Comparing each cut's live-outs at every call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from splicer.analysis.uniformity import WARP_LANES
from splicer.numerics.formats import is_nan
from splicer.plan import Cut
from splicer.plan.signature import hoisted_name
from splicer.ptx import Register, Variable
from splicer.run import Outcome, Visits
from splicer.run.interface import whole_of
from splicer.support.errors import Diagnostic
from splicer.verify.bit_patterns import contrast, differ_beyond_nans, elements, hexadecimal, lanes_of, ulps_apart
from splicer.verify.register_types import certain_float_type, float_type
from splicer.verify.sides import compared_registers
from splicer.verify.verdict import Difference, Verdict


@dataclass(frozen=True)
class _Arrivals:
    """Each time that a thread passed a watch, sorted by thread and then time.

    A warp's lanes need not pass together, nor in the same groups on both sides, so rows alone cannot be compared.
    """

    visits: Visits
    row: NDArray[np.intp]
    lane: NDArray[np.intp]
    thread: NDArray[np.int64]  # block, warp and lane in one number

    @classmethod
    def of(cls, visits: Visits) -> "_Arrivals":
        row, lane = np.nonzero(lanes_of(visits.mask))
        thread = visits.block[row].astype(np.int64) << 10 | visits.warp[row] << 5 | lane
        order = np.argsort(thread, kind="stable")
        return cls(visits, row[order], lane[order], thread[order])

    @property
    def call(self) -> NDArray[np.intp]:
        return np.arange(len(self.thread)) - np.searchsorted(self.thread, self.thread)

    @property
    def time(self) -> NDArray[np.int64]:
        return self.visits.sequence[self.row].astype(np.int64)

    def values(self, register: int) -> NDArray[np.uint64]:
        return np.asarray(self.visits.values[self.row, register, self.lane])

    def is_set(self, register: int) -> NDArray[np.bool_]:
        return np.asarray(self.visits.unset[self.row, register] >> self.lane & 1 == 0)

    def shared_with(self, other: "_Arrivals") -> NDArray[np.bool_]:
        """Which arrivals the other side has too."""
        counts = np.searchsorted(other.thread, self.thread, "right") - np.searchsorted(other.thread, self.thread)
        return np.asarray(self.call < counts)

    def only(self, kept: NDArray[np.bool_]) -> "_Arrivals":
        return _Arrivals(self.visits, self.row[kept], self.lane[kept], self.thread[kept])

    def earliest(self, among: NDArray[np.bool_]) -> int:
        candidates = np.flatnonzero(among)
        return int(candidates[np.argmin(self.time[candidates])])

    def place(self, index: int) -> tuple[int, int, int, int]:
        """Block, warp, lane and call."""
        thread = int(self.thread[index])
        return thread >> 10, thread >> 5 & 31, thread & 31, int(self.call[index])


_Timed = tuple[int, Difference]


@dataclass(frozen=True)
class _WrongValue:
    time: int
    place: tuple[int, int, int, int]
    expected: int
    found: int


@dataclass
class _Mismatches:
    """Those of one register. `moves` has the least and the greatest of the splice's values less the original's."""

    first: _WrongValue
    by_lane: NDArray[np.intp]
    moves: set[int]


class LiveOuts:
    """One cut's comparison. It is given the blocks a few at a time and in order, and keeps only totals and firsts."""

    def __init__(self, cut: Cut, *, nans_are_equal: bool, guesses_types: bool = False) -> None:
        self._type_for_nans = float_type if guesses_types else certain_float_type
        self.cut = cut
        self._registers = compared_registers(cut)
        self._nans_are_equal = nans_are_equal
        self._has_run = False
        self._calls = 0
        self._compared = np.zeros(len(self._registers), np.int64)  # values, for each register
        self._has_float = False
        self._has_number = False
        self._mismatches: dict[int, _Mismatches] = {}  # by the register's index
        self._unmatched: dict[str, _Timed] = {}  # by the side that has calls to spare

    def add(self, original: Visits, spliced: Visits) -> None:
        """What the two sides' watches saw in the same blocks."""
        self._calls += len(spliced)
        self._has_run = self._has_run or len(original) + len(spliced) > 0
        if not self._registers:
            return
        self._look_for_numbers(original)
        columns = ("block", "warp", "mask", "values")
        if all(np.array_equal(getattr(original, name), getattr(spliced, name)) for name in columns):
            self._compared += np.bitwise_count(original.mask[:, None] & ~original.unset).sum(axis=0, dtype=np.int64)
            return
        expected, found = _Arrivals.of(original), _Arrivals.of(spliced)
        in_spliced, in_original = expected.shared_with(found), found.shared_with(expected)
        self._note_unmatched(expected, ~in_spliced, "only the original")
        self._note_unmatched(found, ~in_original, "only the splice")
        expected, found = expected.only(in_spliced), found.only(in_original)
        for index in range(len(self._registers)):
            self._compare_register(index, expected, found)

    def conclude(self, verdict: Verdict, original: Outcome, spliced: Outcome, *, alone: bool) -> _Timed | None:
        """Add the totals and doubts to the verdict, and return the first difference."""
        cut = self.cut
        span = self.cut.spec.table.span()
        verdict.calls[cut.name] += self._calls
        if not self._has_run:
            hint = "choose a launch, or blocks, that reach it"
            verdict.doubts.append(Diagnostic("never-ran", f"`{cut.name}` never ran", span, hint))
            return None
        for register, count in zip(self._registers, self._compared, strict=True):
            verdict.register_bytes += int(count) * -(-register.bits // 8)
        if alone and self._registers and not self._compared.any():
            message = f"the original leaves every live-out of `{cut.name}` unset, so there is nothing to compare"
            verdict.doubts.append(Diagnostic("all-unset", message, span))
        if self._has_float and not self._has_number:
            message = f"every number that `{cut.name}` gave was NaN, which any wrong body would give too"
            verdict.doubts.append(Diagnostic("all-nan", message, span, "use inputs that stay finite"))
        wrong = {}
        for index, mismatches in sorted(self._mismatches.items()):
            register = self._registers[index]
            are_all_moved = len(mismatches.moves) == 1 and mismatches.by_lane.sum() == self._compared[index]
            if not (are_all_moved and mismatches.moves <= _relocations(cut, original, spliced, register)):
                wrong[register] = mismatches
                verdict.wrong_lanes.setdefault(cut.name, {})[register.name] = mismatches.by_lane
        found = [_first_wrong_register(cut, wrong)] if wrong else []
        found += (timed for _, timed in sorted(self._unmatched.items()))
        return min(found, key=_when, default=None)

    def _look_for_numbers(self, original: Visits) -> None:
        for index, register in enumerate(self._registers):
            if self._has_number:
                return
            counts = lanes_of(original.mask & ~original.unset[:, index])
            if counts.any() and (type_name := _type_of(self.cut, register)):
                codes = elements(original.values[:, index][counts], register.bits, type_name)
                self._has_float = True
                self._has_number = not is_nan(codes, type_name).all()

    def _note_unmatched(self, side: _Arrivals, extra: NDArray[np.bool_], who: str) -> None:
        if extra.any():
            found = _unmatched_call(self.cut, side, extra, who)
            self._unmatched[who] = min(self._unmatched.get(who, found), found, key=_when)

    def _compare_register(self, index: int, original: _Arrivals, spliced: _Arrivals) -> None:
        register = self._registers[index]
        expected = original.values(index)
        found = spliced.values(index)
        counts = original.is_set(index)
        self._compared[index] += np.count_nonzero(counts)
        differs = counts & (expected != found)
        if differs.any() and self._nans_are_equal:
            type_name = self._type_for_nans(self.cut.range.kernel, register, self.cut.range.continuation)
            if type_name:
                differs &= differ_beyond_nans(expected, found, register.bits, type_name)
        if not differs.any():
            return
        at = original.earliest(differs)
        first = _WrongValue(int(original.time[at]), original.place(at), int(expected[at]), int(found[at]))
        mismatches = self._mismatches.setdefault(index, _Mismatches(first, np.zeros(WARP_LANES, np.intp), set()))
        if first.time < mismatches.first.time:
            mismatches.first = first
        mismatches.by_lane += np.bincount(original.lane[differs], minlength=WARP_LANES)
        moves = (found - expected)[differs] & np.uint64((1 << register.bits) - 1)
        known = {int(moves.min()), int(moves.max()), *mismatches.moves}
        mismatches.moves = {min(known), max(known)}


def judge_live_outs(
    verdict: Verdict, comparisons: Sequence[LiveOuts], original: Outcome, spliced: Outcome, *, alone: bool
) -> None:
    """Adds the first difference of each cut, in the order in which they happened.

    With `alone`, no memory is compared afterwards, so nothing may be left to that.
    """
    firsts = [comparison.conclude(verdict, original, spliced, alone=alone) for comparison in comparisons]
    verdict.differences += (difference for _, difference in sorted(filter(None, firsts), key=_when))


def _when(timed: _Timed) -> int:
    return timed[0]


def _first_wrong_register(cut: Cut, wrong: Mapping[Register, _Mismatches]) -> _Timed:
    def order(register: Register) -> tuple[int, int, int, int]:
        # Of the registers that are wrong at one call, the one written first is nearest to the cause.
        first = wrong[register].first
        return first.time, first.place[0], first.place[1], _written_at(cut, register)

    register = min(wrong, key=order)
    first = wrong[register].first
    count = sum(int(mismatches.by_lane.sum()) for mismatches in wrong.values())
    return first.time, _wrong_register(cut, register, first.place, first.expected, first.found, count)


def _type_of(cut: Cut, register: Register) -> str | None:
    return float_type(cut.range.kernel, register, cut.range.continuation)


def _written_at(cut: Cut, register: Register) -> int:
    writers = cut.range.kernel.definitions.writers.get(whole_of(register), ())
    return max((writer.position for writer in writers if writer.position in cut.range), default=cut.entry_position)


def _relocations(cut: Cut, original: Outcome, spliced: Outcome, register: Register) -> set[int]:
    """An array may lie elsewhere in the spliced module. Addresses in it then all differ by just as far as it moved."""
    root = cut.facts.addresses.trace(register, cut.range.continuation).root
    if not isinstance(root, Variable):
        return set()
    names = (root.name, hoisted_name(root))  # the second, if a call site took it over from a cut
    before = [at for name, at in original.places if name in names]
    after = [at for name, at in spliced.places if name in names]
    return {(new - old) % (1 << register.bits) for old, new in product(before, after)}


def _wrong_register(
    cut: Cut, register: Register, place: tuple[int, int, int, int], expected: int, found: int, count: int
) -> Difference:
    block, warp, lane, call = place
    type_name = _type_of(cut, register)
    message = (
        f"`{cut.name}` gives {register} = {contrast(expected, found, register.bits, type_name)}, "
        f"in block {block}, warp {warp}, lane {lane}{f', at call {call + 1}' if call else ''}; "
        f"{count:,} of its live-out values differ"
    )
    return Difference(
        "register",
        message,
        cut.range.kernel.statements[_written_at(cut, register)].span,
        cut=cut.name,
        register=register.name,
        block=block,
        warp=warp,
        lane=lane,
        call=call,
        expected=hexadecimal(expected, register.bits),
        found=hexadecimal(found, register.bits),
        ulps=ulps_apart(expected, found, register.bits, type_name),
        count=count,
    )


def _unmatched_call(cut: Cut, side: _Arrivals, extra: NDArray[np.bool_], who: str) -> _Timed:
    at = side.earliest(extra)
    block, warp, lane, call = side.place(at)
    message = f"{who} finishes call {call + 1} of `{cut.name}` in block {block}, warp {warp}, lane {lane}"
    span = cut.range.instructions[0].span
    difference = Difference("calls", message, span, cut.name, block=block, warp=warp, lane=lane, call=call)
    return int(side.time[at]), difference
