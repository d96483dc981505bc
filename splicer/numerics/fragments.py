"""Where mma and WMMA keep their matrices, and the renaming of lanes that brings the two one exchange apart."""

from dataclasses import dataclass
from functools import cache

from splicer.numerics.layouts import BitLayout

# NVIDIA's lane is (g2 g1 g0 t1 t0): g picks a row of A or D, or a column of B, and t a place along it.
T0, T1, G0, G1, G2 = range(5)
HALF_WAVE_BIT = 4
_BANK_BITS = (2, 3)  # DPP can write just the lanes that have one of these bits set


def mma_fragment(matrix: str, k: int, element_bits: int) -> BitLayout:
    """Matrix "a" (axes m, k), "b" (k, n), or "c" and "d" (m, n) of an m16n8 mma, as the PTX ISA lays it out."""
    in_word = (32 // element_bits).bit_length() - 1
    if matrix in "cd":
        columns = ("n0",)
        return BitLayout(columns[:in_word], ("n1", "n2", "m0", "m1", "m2"), (*columns[in_word:], "m3"))
    depth = tuple(f"k{bit}" for bit in range(k.bit_length() - 1))
    elements = depth[:in_word]
    along = depth[in_word : in_word + 2]
    words = depth[in_word + 2 :]
    if matrix == "a":
        return BitLayout(elements, (*along, "m0", "m1", "m2"), ("m3", *words))
    return BitLayout(elements, (*along, "n0", "n1", "n2"), words)


def wmma_result(generation: int) -> BitLayout:
    """The f32 accumulator of a 16x16x16 WMMA: axes r and c."""
    if generation == 11:
        return BitLayout.of(lanes="c0 c1 c2 c3 r0", words="r1 r2 r3")
    return BitLayout.of(lanes="c0 c1 c2 c3 r3", words="r0 r1 r2")


def wmma_operand(generation: int, element_bits: int) -> BitLayout:
    """Either operand: axis x is the result's row for the first, and its column for the second."""
    if generation == 11:
        return BitLayout.of(elements="k0", lanes="x0 x1 x2 x3 _", words="k1 k2 k3")
    if element_bits == 8:
        return BitLayout.of(elements="k0 k1", lanes="x0 x1 x2 x3 k3", words="k2")
    return BitLayout.of(elements="k0", lanes="x0 x1 x2 x3 k2", words="k1 k3")


@dataclass(frozen=True)
class Renaming:
    """Bit i of a hardware lane's number is bit `played[i]` of the NVIDIA lane that it plays."""

    played: tuple[int, ...]

    @property
    def exchange_bit(self) -> int:
        return self.played.index(T0)


@cache
def renaming(generation: int) -> Renaming:
    """The renaming under which two mma that share A are one transposed WMMA, but for an exchange of t0.

    WMMA's rows are then B's columns, which a lane holds by g, while D holds them by t and the element. So:
    t1 tells the half-waves apart, as it does in k; g2 stands at the row bit that D spreads over the half-waves, since
    it is the same column bit as D's t1; t0, which must trade places with a word bit, stands where DPP can select it.
    """
    places = {HALF_WAVE_BIT: T1, int(wmma_result(generation).lanes[HALF_WAVE_BIT][1:]): G2}
    places[max(bit for bit in _BANK_BITS if bit not in places)] = T0
    places.update(zip([bit for bit in range(5) if bit not in places], (G0, G1), strict=True))
    return Renaming(tuple(places[bit] for bit in range(5)))
