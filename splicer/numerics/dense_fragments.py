"""Where each shape of dense `mma` and of `wmma` keeps its matrices. All but one are made from those of m16n8."""

from dataclasses import replace

from splicer.numerics.fragments import mma_fragment
from splicer.numerics.layouts import BitLayout

# m8n8k4 on halves. The axis q tells its four products apart.
_FOURFOLD = {
    ("a", "row"): BitLayout.of(elements="k0", lanes="m0 m1 q0 q1 m2", words="k1"),
    ("a", "col"): BitLayout.of(elements="m0", lanes="k0 k1 q0 q1 m2", words="m1"),
    ("b", "col"): BitLayout.of(elements="k0", lanes="n0 n1 q0 q1 n2", words="k1"),
    ("b", "row"): BitLayout.of(elements="n0", lanes="k0 k1 q0 q1 n2", words="n1"),
    ("c", "f16"): BitLayout.of(elements="n0", lanes="m0 m1 q0 q1 m2", words="n1 n2"),
    ("c", "f32"): BitLayout.of(lanes="m0 n1 q0 q1 m2", words="n0 m1 n2"),
}
_TURNED = {f"{old}{bit}": f"{new}{bit}" for old, new in ("mn", "nm") for bit in range(5)}


def dense_fragment(matrix: str, m: int, k: int, element_bits: int) -> BitLayout:
    """As `mma_fragment`, but m may be 8, and an f64 counts as one word."""
    layout = mma_fragment(matrix, k, min(element_bits, 32))
    return layout if m == 16 else replace(layout, words=tuple(name for name in layout.words if name != "m3"))


def fourfold_fragment(matrix: str, variant: str) -> BitLayout:
    """A factor's `variant` is "row" or "col", and an accumulator's is its type."""
    return _FOURFOLD["c" if matrix == "d" else matrix, variant]


def fragment_layout(matrix: str, rows: int, columns: int, element_bits: int) -> BitLayout:
    """One mma's fragment, and after it a second's if the matrix is twice as large. m8n32k16 is m32n8k16 transposed.

    PTX leaves `wmma`'s open; these are Hopper's, which kernels rely on. The copies in an f16 factor are left out.
    """
    if matrix != "a" and columns == 32:
        return fragment_layout("a" if matrix == "b" else matrix, columns, rows, element_bits).relabelled(_TURNED)
    layout = dense_fragment(matrix, min(rows, 16), columns if matrix == "a" else rows, element_bits)
    if matrix != "b" and rows == 32:
        return replace(layout, words=(*layout.words, "m4"))
    if matrix != "a" and columns == 16:
        return replace(layout, words=(*layout.words, "n3"))
    return layout
