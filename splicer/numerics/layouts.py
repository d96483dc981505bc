"""Layouts as bit permutations.

Take a 4 x 4 matrix held by four lanes, in two words of two elements each:

               column 0    column 1    column 2    column 3
    row 0      L0 w0 e0    L0 w0 e1    L1 w0 e0    L1 w0 e1
    row 1      L2 w0 e0    L2 w0 e1    L3 w0 e0    L3 w0 e1
    row 2      L0 w1 e0    L0 w1 e1    L1 w1 e0    L1 w1 e1
    row 3      L2 w1 e0    L2 w1 e1    L3 w1 e0    L3 w1 e1

Each bit of a place is one bit of a coordinate: the element's is column bit 0, the lane's two are column bit 1 and
row bit 0, and the word's is row bit 1. So the whole table is `BitLayout.of(elements="c0", lanes="c1 r0", words="r1")`.

Every mma and WMMA fragment has this form. The map runs from places to coordinates because a matrix element may be held
twice, as gfx11's operands are, while a place holds just one. Moving data is then a matter of where a name stands: among
the words it costs nothing, among the lanes a permute, and between a lane bit and a word bit one exchange.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

COPY = "_"  # a bit that changes nothing: both of its values hold the same elements


@dataclass(frozen=True)
class BitLayout:
    """The coordinate bit that each bit of an element's, a lane's and a word's number stands for, lowest first."""

    elements: tuple[str, ...]
    lanes: tuple[str, ...]
    words: tuple[str, ...]

    @classmethod
    def of(cls, *, elements: str = "", lanes: str, words: str = "") -> "BitLayout":
        return cls(tuple(elements.split()), tuple(lanes.split()), tuple(words.split()))

    def coordinates(self, lane: int, word: int = 0, element: int = 0) -> dict[str, int]:
        """What a place holds, by axis letter."""
        found: dict[str, int] = {}
        for name, bit in self._bits(lane, word, element):
            if name != COPY:
                found[name[0]] = found.get(name[0], 0) | bit << int(name[1:])
        return found

    def relabelled(self, names: Mapping[str, str]) -> "BitLayout":
        """The same places, with coordinate bits called otherwise."""

        def relabel(part: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in part)

        return BitLayout(relabel(self.elements), relabel(self.lanes), relabel(self.words))

    def played_by(self, renaming: tuple[int, ...]) -> "BitLayout":
        """The layout when bit i of a hardware lane's number is bit `renaming[i]` of the lane that it plays."""
        return BitLayout(self.elements, tuple(self.lanes[bit] for bit in renaming), self.words)

    def exchanged(self, lane_bit: int, word_bit: int) -> "BitLayout":
        """After each pair of lanes and pair of words that differ in these bits has been transposed."""
        lane_name = self.lanes[lane_bit]
        word_name = self.words[word_bit]
        return self.relabelled({lane_name: word_name, word_name: lane_name})

    def _bits(self, lane: int, word: int, element: int) -> Iterator[tuple[str, int]]:
        for names, number in ((self.elements, element), (self.lanes, lane), (self.words, word)):
            yield from ((name, number >> bit & 1) for bit, name in enumerate(names))
