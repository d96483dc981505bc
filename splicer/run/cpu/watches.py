"""Turning the log that watch ops write into Visits.

A record holds the watch's number, the block, the warp and the mask, and then for each word of each register the
lanes in which it is unset and its 32 values.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from splicer.run.interface import Visits, Watch

_HEAD = 4
_WORD = 33


def record_size(watch: Watch) -> int:
    return _HEAD + _WORD * sum(_widths(watch))


def read_logs(watches: Sequence[Watch], logs: Iterable[NDArray[np.uint32]]) -> list[Visits]:
    log = np.concatenate([np.zeros(0, np.uint32), *logs])
    sizes = [record_size(watch) for watch in watches]
    numbers = log.data
    found = []
    at = 0
    while at < len(log):
        found.append(at)
        at += sizes[numbers[at]]
    starts = np.array(found, np.int64)
    # One thread runs all of a block, so a stable sort keeps each warp's records in their order.
    warps = log[starts + 1].astype(np.int64) * 32 + log[starts + 2]
    order = np.argsort(warps, kind="stable")
    starts = starts[order]
    warps = warps[order]
    sequence = _rank_among_equals(warps)
    owners = log[starts]
    masks = (owners == number for number in range(len(watches)))
    return [_visits(w, log, starts[m], warps[m], sequence[m]) for w, m in zip(watches, masks, strict=True)]


def _widths(watch: Watch) -> list[int]:
    return [min(2, register.words) for register in watch.registers]


def _rank_among_equals(ordered: NDArray[np.int64]) -> NDArray[np.uint32]:
    return (np.arange(len(ordered)) - np.searchsorted(ordered, ordered)).astype(np.uint32)


def _visits(
    watch: Watch,
    log: NDArray[np.uint32],
    starts: NDArray[np.int64],
    warps: NDArray[np.int64],
    sequence: NDArray[np.uint32],
) -> Visits:
    widths = _widths(watch)
    size = record_size(watch)
    rows = (
        np.lib.stride_tricks.sliding_window_view(log, size)[starts] if len(starts) else np.zeros((0, size), np.uint32)
    )
    words = rows[:, _HEAD:].reshape(len(rows), sum(widths), _WORD)
    lows = list(accumulate(widths, initial=0))[:-1]
    values = words[:, lows, 1:].astype(np.uint64)
    unset = words[:, lows, 0]
    for index, width in enumerate(widths):
        if width == 1:
            continue
        values[:, index] |= words[:, lows[index] + 1, 1:].astype(np.uint64) << 32
        unset[:, index] |= words[:, lows[index] + 1, 0]
    block, warp, mask = rows[:, 1:_HEAD].T.copy()
    return Visits(watch, block, warp, _rank_among_equals(warps), mask, values, unset, sequence)
