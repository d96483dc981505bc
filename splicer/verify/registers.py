"""Comparing each cut's live-outs at every call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from splicer.analysis.uniformity import WARP_LANES
from splicer.numerics.formats import is_nan
from splicer.plan import Cut
from splicer.ptx import Register, Variable
from splicer.run import Outcome, Visits
from splicer.support.errors import Diagnostic
from splicer.verify.sides import compared_registers
from splicer.verify.values import contrast, elements, float_type, hexadecimal, ulps_apart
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
        row, lane = np.nonzero(visits.mask[:, None] >> np.arange(WARP_LANES, dtype=np.uint32) & 1)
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


def compare_registers(
    verdict: Verdict, cuts: Sequence[Cut], original: Outcome, spliced: Outcome, *, alone: bool = False
) -> None:
    """Adds the first difference of each cut, in the order in which they happened.

    With `alone`, no memory is compared afterwards, so nothing may be left to that.
    """
    found: list[_Timed] = []
    for cut, expected, actual in zip(cuts, original.visits, spliced.visits, strict=True):
        verdict.calls[cut.name] += len(actual)
        if not len(actual) and not len(expected):
            hint = "choose a launch, or blocks, that reach it"
            verdict.doubts.append(Diagnostic("never-ran", f"`{cut.name}` never ran", cut.spec.table.span(), hint))
        elif compared_registers(cut):
            is_relocated = partial(_is_relocated, cut, original, spliced)
            differences = _compare_cut(verdict, cut, _Arrivals.of(expected), _Arrivals.of(actual), is_relocated, alone)
            found += sorted(differences, key=_when)[:1]
    verdict.differences += (difference for _, difference in sorted(found, key=_when))


def _when(timed: _Timed) -> int:
    return timed[0]


def _compare_cut(
    verdict: Verdict,
    cut: Cut,
    original: _Arrivals,
    spliced: _Arrivals,
    is_relocated: Callable[[Register, NDArray[np.uint64]], bool],
    alone: bool,
) -> list[_Timed]:
    in_spliced, in_original = original.shared_with(spliced), spliced.shared_with(original)
    found = [
        _unmatched_call(cut, side, ~shared, words)
        for side, shared, words in (
            (original, in_spliced, "only the original"),
            (spliced, in_original, "only the splice"),
        )
        if not shared.all()
    ]
    original, spliced = original.only(in_spliced), spliced.only(in_original)
    registers, wrong, compared_before = compared_registers(cut), [], verdict.register_bytes
    is_all_nan: list[bool] = []  # for each float register, up to the first that holds a number
    for index, register in enumerate(registers):
        expected, actual, counts = original.values(index), spliced.values(index), original.is_set(index)
        verdict.register_bytes += int(counts.sum()) * -(-register.bits // 8)
        differs = counts & (expected != actual)
        if differs.any() and not is_relocated(register, (actual - expected)[counts]):
            wrong.append((original.earliest(differs), index, int(differs.sum())))
            by_lane = np.bincount(original.lane[differs], minlength=WARP_LANES)
            verdict.wrong_lanes.setdefault(cut.name, {})[register.name] = by_lane
        if counts.any() and all(is_all_nan) and (type_name := _type_of(cut, register)):
            is_all_nan.append(bool(is_nan(elements(expected[counts], register.bits, type_name), type_name).all()))
    if alone and verdict.register_bytes == compared_before:
        message = f"the original leaves every live-out of `{cut.name}` unset, so there is nothing to compare"
        verdict.doubts.append(Diagnostic("all-unset", message, cut.spec.table.span()))
    if is_all_nan and all(is_all_nan):
        message = f"every number that `{cut.name}` gave was NaN, which any wrong body would give too"
        verdict.doubts.append(Diagnostic("all-nan", message, cut.spec.table.span(), "use inputs that stay finite"))
    if wrong:
        # Of the registers that are wrong at one call, the one written first is nearest to the cause.
        time = original.time
        at, index, _ = min(wrong, key=lambda w: (time[w[0]], original.row[w[0]], _written_at(cut, registers[w[1]])))
        values = int(original.values(index)[at]), int(spliced.values(index)[at])
        difference = _wrong_register(cut, registers[index], original.place(at), *values, sum(w[2] for w in wrong))
        found.insert(0, (int(time[at]), difference))
    return found


def _type_of(cut: Cut, register: Register) -> str | None:
    return float_type(cut.range.kernel, register, cut.range.continuation)


def _written_at(cut: Cut, register: Register) -> int:
    writers = cut.range.kernel.definitions.writers.get(register, ())
    return max((writer.position for writer in writers if writer.position in cut.range), default=cut.entry_position)


def _is_relocated(cut: Cut, original: Outcome, spliced: Outcome, register: Register, moves: NDArray[np.uint64]) -> bool:
    """An array may lie elsewhere in the spliced module. Addresses in it then all differ by just as far as it moved."""
    root = cut.facts.addresses.trace(register, cut.range.continuation).root
    if not isinstance(root, Variable):
        return False
    names = (root.name, f"{root.name}_{root.declared_at}")  # the second, if a call site took it over from a cut
    before, after = ([at for name, at in side.places if name in names] for side in (original, spliced))
    mask = (1 << register.bits) - 1
    return any(((moves & np.uint64(mask)) == (new - old) & mask).all() for old in before for new in after)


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
