import random
from itertools import pairwise

import pytest

from splicer.diff import sequences
from splicer.diff.sequences import common_runs, gaps, pairs


def longest(a, b):
    row = [0] * (len(b) + 1)
    for item in a:
        last, row = row, [0]
        for at, other in enumerate(b):
            row.append(last[at] + 1 if item == other else max(row[-1], last[at + 1]))
    return row[-1]


@pytest.mark.parametrize("way", ["table", "halves", "anchors"])
def test_matches_are_true_in_order_and_as_many_as_can_be(monkeypatch, way):
    if way != "table":
        monkeypatch.setattr(sequences, "_TABLE_BITS", 60)
    if way == "halves":
        monkeypatch.setattr(sequences, "_anchors", lambda *_: [])
    chance = random.Random(1)
    for _ in range(400):
        kinds = range(chance.choice([2, 5, 40]))
        a, b = (chance.choices(kinds, k=chance.randrange(40)) for _ in "ab")
        found = list(pairs(common_runs(a, b)))
        assert all(a[i] == b[j] for i, j in found)
        assert all(i < next_i and j < next_j for (i, j), (next_i, next_j) in pairwise(found))
        assert way == "anchors" or len(found) == longest(a, b)


def test_removals_from_repetitive_text_stay_in_one_piece_each():
    a = random.Random(2).choices(range(6), k=30_000)
    b = a[:100] + a[12_000:12_200] + a[29_000:]
    assert [(len(removed), len(added)) for removed, added in gaps(common_runs(a, b))] == [(11_900, 0), (16_800, 0)]
