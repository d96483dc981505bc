"""The shape and types of a matrix instruction, decoded once for `mma`, `mma.sp` and `wmma`."""

import re
from dataclasses import dataclass, replace
from functools import cache

from splicer.ptx.isa import Form
from splicer.ptx.types import TYPE_BITS

_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_BITS_IN_A_WARP_WORD = 32 * 32

_WIDE_SHAPES = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
# For each type of factor, the shapes and the accumulators that `wmma` has.
_WMMA_FORMS = {
    "f16": (_WIDE_SHAPES, ("f16", "f32")),
    "bf16": (_WIDE_SHAPES, ("f32",)),
    "tf32": (((16, 16, 8),), ("f32",)),
    "f64": (((8, 8, 4),), ("f64",)),
    **dict.fromkeys(["s8", "u8"], (_WIDE_SHAPES, ("s32",))),
    **dict.fromkeys(["s4", "u4"], (((8, 8, 32),), ("s32",))),
    "b1": (((8, 8, 128),), ("s32",)),
}
# For each family of factors, the depths and the accumulators that `mma.sp` has.
_SPARSE_FORMS = {
    ("f16",): ((16, 32), ("f16", "f32")),
    ("bf16",): ((16, 32), ("f32",)),
    ("tf32",): ((8, 16), ("f32",)),
    ("e4m3", "e5m2"): ((64,), ("f16", "f32")),
    ("s8", "u8"): ((32, 64), ("s32",)),
    ("s4", "u4"): ((64, 128), ("s32",)),
}


@dataclass(frozen=True)
class WmmaFragment:
    """A lane's part of one `matrix` of a `wmma`: a, b, c or d. `shape` is the product's m, n and k."""

    matrix: str
    shape: tuple[int, int, int]
    type: str

    @property
    def size(self) -> tuple[int, int]:
        m, n, k = self.shape
        return {"a": (m, k), "b": (k, n)}.get(self.matrix, (m, n))

    @property
    def register_bits(self) -> int:
        return max(32, TYPE_BITS[self.type])

    @property
    def distinct_registers(self) -> int:
        rows, columns = self.size
        return 32 * _words(rows * columns, self.type) // self.register_bits

    @property
    def registers(self) -> int:
        """An f16 factor always takes eight. A load repeats the distinct ones, and a product reads only the first."""
        return 8 if self.type == "f16" and self.matrix in "ab" else self.distinct_registers

    @property
    def exists(self) -> bool:
        for factor, (shapes, accumulators) in _WMMA_FORMS.items():
            if self.shape in shapes and self.type in ((factor,) if self.matrix in "ab" else accumulators):
                return True
        return False


@dataclass(frozen=True)
class WmmaAccess:
    """A `wmma.load` or `wmma.store`. In memory a line is a row if it `is_by_rows`, and otherwise a column."""

    fragment: WmmaFragment
    is_by_rows: bool

    @property
    def is_store(self) -> bool:
        return self.fragment.matrix == "d"

    @property
    def lines(self) -> int:
        rows, columns = self.fragment.size
        return rows if self.is_by_rows else columns

    @property
    def line_length(self) -> int:
        """In elements. It is also the stride, where none is given."""
        rows, columns = self.fragment.size
        return columns if self.is_by_rows else rows

    def bytes_spanned(self, stride: int) -> int:
        return ((self.lines - 1) * stride + self.line_length) * TYPE_BITS[self.fragment.type] // 8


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

    @property
    def selectors(self) -> int:
        """In a sparse product, how many ways there are to choose the lanes that say where A's elements lie."""
        return (8 if TYPE_BITS[self.a] >= 16 else 4) // self.a_words

    def fragment(self, matrix: str) -> WmmaFragment:
        return WmmaFragment(matrix, (self.m, self.n, self.k), getattr(self, matrix))

    def with_factors_swapped(self) -> "MatrixForm":
        return replace(self, a=self.b, b=self.a)


def is_mma(form: Form) -> bool:
    """Whether it is a matrix product, which is what phases are made of: `mma`, `mma.sp` or `wmma.mma`."""
    return form.opcode == "mma" or (form.opcode == "wmma" and "mma" in form)


def is_sparse(form: Form) -> bool:
    return form.opcode == "mma" and bool(form.pick("sp", "sp::ordered_metadata"))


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
        family = "mma.sp" if is_sparse(form) else "mma"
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


@cache
def wmma_access(form: Form) -> WmmaAccess | None:
    """None for an instruction that is no `wmma` load or store that PTX has."""
    matrix = form.pick("d") if "store" in form else form.pick("a", "b", "c")
    shape = matrix_shape(form)
    layout = form.pick("row", "col")
    if form.opcode != "wmma" or not (form.pick("load", "store") and matrix and shape and layout):
        return None
    if len(form.types) != 1:
        return None
    fragment = WmmaFragment(matrix, shape, form.types[0])
    splits_bytes = TYPE_BITS[fragment.type] < 8 and layout != ("row" if matrix == "a" else "col")
    return WmmaAccess(fragment, layout == "row") if fragment.exists and not splits_bytes else None


def wmma_product(form: Form) -> MatrixForm | None:
    """None for an instruction that is no `wmma.mma` that PTX has."""
    product = matrix_form(form)
    if product is None or product.family != "wmma" or product.a != product.b:
        return None
    shapes, accumulators = _WMMA_FORMS.get(product.a, ((), ()))
    exists = matrix_shape(form) in shapes and product.c in accumulators and product.d in accumulators
    return product if exists and (product.a == "b1") == bool(form.pick("and", "xor")) else None


def sparse_product(form: Form) -> MatrixForm | None:
    """None for an instruction that is no `mma.sp` that PTX has without `.kind`."""
    product = matrix_form(form)
    if product is None or (product.family, product.m, product.n) != ("mma.sp", 16, 8) or product.c != product.d:
        return None
    for factors, (depths, accumulators) in _SPARSE_FORMS.items():
        if product.a in factors and product.b in factors and product.k in depths and product.d in accumulators:
            return product if ".row.col" in form.text else None
    return None


def _words(elements: int, type_name: str) -> int:
    return elements * TYPE_BITS[type_name] // _BITS_IN_A_WARP_WORD
