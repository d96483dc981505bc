"""The shape and types of a matrix product, decoded once for `mma`, `mma.sp` and `wmma.mma`."""

import re
from dataclasses import dataclass, replace
from functools import cache

from splicer.ptx.isa import Form
from splicer.ptx.types import TYPE_BITS

_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_BITS_IN_A_WARP_WORD = 32 * 32


@dataclass(frozen=True)
class MatrixForm:
    """D (m x n) = A (m x k) x B (k x n) + C. `d`, `a`, `b` and `c` are element types; `family` is the instruction."""

    family: str
    m: int
    n: int
    k: int
    d: str
    a: str
    b: str
    c: str

    def __str__(self) -> str:
        return f"{self.family}.m{self.m}n{self.n}k{self.k}.{self.d}.{self.a}.{self.b}.{self.c}"

    @property
    def a_words(self) -> int:
        """The 32-bit words of A that one lane holds, if no element is held twice. A sparse A has half of them."""
        columns = self.k // 2 if self.family == "mma.sp" else self.k
        return _words(self.m * columns, self.a)

    @property
    def b_words(self) -> int:
        return _words(self.k * self.n, self.b)

    @property
    def c_words(self) -> int:
        return _words(self.m * self.n, self.c)

    @property
    def d_words(self) -> int:
        return _words(self.m * self.n, self.d)

    def with_factors_swapped(self) -> "MatrixForm":
        return replace(self, a=self.b, b=self.a)


def is_mma(form: Form) -> bool:
    """Whether it is an `mma`, dense or sparse: what phases are made of. A `wmma` is not."""
    return form.opcode == "mma"


@cache
def matrix_shape(form: Form) -> tuple[int, int, int] | None:
    """m, n and k, of a product or of a `wmma` load or store."""
    for modifier in form.modifiers:
        if found := _SHAPE.fullmatch(modifier):
            return int(found[1]), int(found[2]), int(found[3])
    return None


@cache
def matrix_form(form: Form) -> MatrixForm | None:
    """None for an instruction that is no product, or that lacks its shape or types."""
    if form.opcode == "mma":
        family = "mma.sp" if form.pick("sp", "sp::ordered_metadata") else "mma"
    elif form.opcode == "wmma" and "mma" in form:
        family = "wmma"
    else:
        return None
    types = form.types
    if family == "wmma" and len(types) == 2:  # f16 factors go unsaid
        types = (types[0], "f16", "f16", types[1])
    shape = matrix_shape(form)
    if shape is None or len(types) != 4:
        return None
    return MatrixForm(family, *shape, *types)


def _words(elements: int, type_name: str) -> int:
    return elements * TYPE_BITS[type_name] // _BITS_IN_A_WARP_WORD
