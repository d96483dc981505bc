"""The layouts against the ISAs' formulas, and the renaming against the layouts."""

from itertools import product

import pytest

from splicer.numerics.fragments import HALF_WAVE_BIT, mma_fragment, renaming, wmma_operand, wmma_result


def test_fragments_are_as_the_ptx_isa_says():
    for lane, word, element in product(range(32), range(4), range(4)):
        g, t = divmod(lane, 4)
        k = 16 * (word >> 1) + 4 * t + element
        assert mma_fragment("a", 32, 8).coordinates(lane, word, element) == {"m": g + 8 * (word & 1), "k": k}
        assert mma_fragment("b", 32, 8).coordinates(lane, word >> 1, element) == {"n": g, "k": k}
        result = {"m": g + 8 * (word >> 1), "n": 2 * t + (word & 1)}
        assert mma_fragment("d", 32, 32).coordinates(lane, word) == result
        assert mma_fragment("d", 32, 16).coordinates(lane, word >> 1, word & 1) == result


def test_the_renamings():
    names = ["t0", "t1", "g0", "g1", "g2"]
    spelled = {gen: " ".join(names[bit] for bit in reversed(renaming(gen).played)) for gen in (11, 12)}
    assert spelled == {12: "t1 g2 t0 g1 g0", 11: "t1 t0 g1 g0 g2"}


@pytest.mark.parametrize("generation", [11, 12])
def test_one_exchange_takes_each_fragment_to_wmma(generation):
    names = renaming(generation)

    def tiled(layout, word_bit):
        return layout.played_by(names.played).exchanged(names.exchange_bit, word_bit)

    a, b, d = (mma_fragment(matrix, 32, bits) for matrix, bits in (("a", 8), ("b", 8), ("d", 32)))
    a = tiled(a, 0)
    b = tiled(type(b)(b.elements, b.lanes, ("n3", *b.words)), 0)  # n3 tells a tile's two mma apart
    d = tiled(type(d)(d.elements, d.lanes, (*d.words, "n3")), 1)

    # Both operands keep k as gfx12's FP8 WMMA does, which gfx11 then spreads over both half-waves.
    wanted = wmma_operand(12, 8)
    for operand in (a, b):
        assert (operand.elements, operand.words[:1]) == (wanted.elements, wanted.words)
        assert operand.lanes[HALF_WAVE_BIT] == wanted.lanes[HALF_WAVE_BIT]
    meaning = {f"{axis}{bit}": operand.lanes[bit] for axis, operand in (("c", a), ("r", b)) for bit in range(4)}
    assert wmma_result(generation).relabelled(meaning) == d
