"""What two long sequences have in common. difflib takes minutes on an unrolled kernel, where everything repeats."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

_TABLE_BITS = 1 << 27  # the most that one table of the exact search may hold
_EXACT_CELLS = 1 << 33  # past this the exact search takes seconds, and anchors are tried first
_LONG_REMOVAL = 200
_ANCHOR_WIDTHS = (1, 16)


class CommonRun(NamedTuple):
    """`size` equal items, from `a` in the first sequence and from `b` in the second."""

    a: int
    b: int
    size: int


def common_runs(first: Sequence[Hashable], second: Sequence[Hashable]) -> list[CommonRun]:
    """A common subsequence, in few runs and an empty last one. It is a longest, short of huge or lopsided input."""
    numbers: dict[Hashable, int] = {}
    a = [numbers.setdefault(item, len(numbers)) for item in first]
    b = [numbers.setdefault(item, len(numbers)) for item in second]
    runs: list[CommonRun] = []
    pending = [(0, len(a), 0, len(b))]
    while pending:
        i, a_end, j, b_end = pending.pop()
        head = _common_prefix(a[i:a_end], b[j:b_end])
        tail = _common_prefix(a[i + head : a_end][::-1], b[j + head : b_end][::-1])
        runs += [CommonRun(i, j, head), CommonRun(a_end - tail, b_end - tail, tail)]
        i += head
        j += head
        x = a[i : a_end - tail]
        y = b[j : b_end - tail]
        shared = len(set(x).intersection(y))
        if not shared:
            continue
        cells = len(x) * len(y)
        # Beside a long removal, a longest subsequence would scatter what was kept over lookalikes in it.
        is_lopsided = abs(len(x) - len(y)) > max(_LONG_REMOVAL, min(len(x), len(y)))
        is_hard = cells > _EXACT_CELLS or shared * len(y) > _TABLE_BITS
        splits = _anchors(x, y) if is_lopsided or is_hard else []
        if not splits and cells <= _TABLE_BITS:
            runs += [CommonRun(i + p, j + q, 1) for p, q in _longest_common(x, y)]
        else:
            splits = splits or [_middle(x, y)]
            corners = zip([(0, 0), *splits], [*splits, (len(x), len(y))], strict=True)
            pending += [(i + p, i + p_end, j + q, j + q_end) for (p, q), (p_end, q_end) in corners]
    runs = _gathered(sorted(run for run in runs if run.size), a, b)
    mirrored = _gathered(_mirrored(runs, len(a), len(b)), a[::-1], b[::-1])
    return [*_mirrored(mirrored, len(a), len(b)), CommonRun(len(a), len(b), 0)]


def gaps(runs: Sequence[CommonRun]) -> Iterator[tuple[range, range]]:
    """What lies between the runs, in each sequence."""
    i = j = 0
    for run in runs:
        if (i, j) != (run.a, run.b):
            yield range(i, run.a), range(j, run.b)
        i = run.a + run.size
        j = run.b + run.size


def pairs(runs: Sequence[CommonRun]) -> Iterator[tuple[int, int]]:
    return ((run.a + step, run.b + step) for run in runs for step in range(run.size))


def _common_prefix(x: list[int], y: list[int]) -> int:
    return next((at for at, (p, q) in enumerate(zip(x, y, strict=False)) if p != q), min(len(x), len(y)))


def _rows(x: list[int], y: list[int]) -> Iterator[int]:
    """The table of longest common subsequences, a row in one integer: bit j is clear where column j adds a match."""
    wanted = set(x)
    places = dict.fromkeys(x, 0)
    for at, item in enumerate(y):
        if item in wanted:
            places[item] |= 1 << at
    row = full = (1 << len(y)) - 1
    for item in x:
        if matched := row & places[item]:
            row = ((row + matched) | (row - matched)) & full
        yield row


def _longest_common(x: list[int], y: list[int]) -> Iterator[tuple[int, int]]:
    rows = [(1 << len(y)) - 1, *_rows(x, y)]
    end = len(y)
    for at in reversed(range(len(x))):
        wanted = (1 << end) - 1
        matches = ~rows[at + 1] & wanted
        if matches.bit_count() > (~rows[at] & wanted).bit_count():
            end = matches.bit_length() - 1
            yield at, end


def _middle(x: list[int], y: list[int]) -> tuple[int, int]:
    """Hirschberg's split: a point that a longest common subsequence passes, found in linear memory."""
    if len(x) < len(y):
        return _middle(y, x)[::-1]

    def lengths(part: list[int], other: list[int]) -> list[int]:
        last = 0
        for last in _rows(part, other):  # noqa: B007
            pass
        return [0, *accumulate(digit == "0" for digit in reversed(f"{last:0{len(other)}b}"))]

    half = len(x) // 2
    before = lengths(x[:half], y)
    after = lengths(x[half:][::-1], y[::-1])
    return half, max(range(len(y) + 1), key=lambda at: before[at] + after[len(y) - at])


def _anchors(x: list[int], y: list[int]) -> list[tuple[int, int]]:
    """Places of stretches that occur once on each side, in an order that both agree on."""
    for width in _ANCHOR_WIDTHS:
        left = _unique_stretches(x, width)
        right = _unique_stretches(y, width)
        if chain := _rising([(at, right[key]) for key, at in left.items() if key in right]):
            return chain
    return []


def _unique_stretches(items: list[int], width: int) -> dict[int, int]:
    keys = list(map(hash, zip(*(items[shift:] for shift in range(width)), strict=False)))
    counts = Counter(keys)
    return {key: at for at, key in enumerate(keys) if counts[key] == 1}


def _rising(points: list[tuple[int, int]]) -> list[tuple[int, int]]:
    ends: list[int] = []
    lengths = []
    for _, value in points:
        lengths.append(length := bisect_left(ends, value))
        ends[length : length + 1] = [value]
    chain: list[tuple[int, int]] = []
    for point, length in zip(reversed(points), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(point)
    return chain[::-1]


def _gathered(runs: list[CommonRun], a: list[int], b: list[int]) -> list[CommonRun]:
    """Join each run to the one before it where it can slide there, so that a long removal stays in one piece."""
    joined = [CommonRun(0, 0, 0)]
    for run in runs:
        last = joined[-1]
        i = last.a + last.size
        j = last.b + last.size
        if a[i : i + run.size] == b[j : j + run.size]:
            joined[-1] = CommonRun(last.a, last.b, last.size + run.size)
        else:
            joined.append(run)
    return [run for run in joined if run.size]


def _mirrored(runs: list[CommonRun], a_size: int, b_size: int) -> list[CommonRun]:
    return [CommonRun(a_size - run.a - run.size, b_size - run.b - run.size, run.size) for run in reversed(runs)]
