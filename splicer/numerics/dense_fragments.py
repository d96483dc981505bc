"""Where each shape of dense `mma` keeps its matrices. All but one are cut from those of m16n8."""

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


def dense_fragment(matrix: str, m: int, k: int, element_bits: int) -> BitLayout:
    """As `mma_fragment`, but m may be 8, and an f64 counts as one word."""
    layout = mma_fragment(matrix, k, min(element_bits, 32))
    return layout if m == 16 else replace(layout, words=tuple(name for name in layout.words if name != "m3"))


def fourfold_fragment(matrix: str, variant: str) -> BitLayout:
    """A factor's `variant` is "row" or "col", and an accumulator's is its type."""
    return _FOURFOLD["c" if matrix == "d" else matrix, variant]
