"""Where NVIDIA's `wmma` keeps its matrices. PTX leaves that open; these are Hopper's, which kernels rely on."""

from dataclasses import replace

from splicer.numerics.dense_fragments import dense_fragment
from splicer.numerics.layouts import BitLayout

_TURNED = {f"{old}{bit}": f"{new}{bit}" for old, new in ("mn", "nm") for bit in range(5)}


def fragment_layout(matrix: str, rows: int, columns: int, element_bits: int) -> BitLayout:
    """One mma's fragment, and after it a second's if the matrix is twice as large. m8n32k16 is m32n8k16 transposed.

    The copies that an f16 factor carries are left out.
    """
    if matrix != "a" and columns == 32:
        return fragment_layout("a" if matrix == "b" else matrix, columns, rows, element_bits).relabelled(_TURNED)
    layout = dense_fragment(matrix, min(rows, 16), columns if matrix == "a" else rows, element_bits)
    if matrix != "b" and rows == 32:
        return replace(layout, words=(*layout.words, "m4"))
    if matrix != "a" and columns == 16:
        return replace(layout, words=(*layout.words, "n3"))
    return layout
