"""Which dense `mma` PTX has, and how many registers each of their matrices takes."""

from splicer.ptx.isa import Form
from splicer.ptx.matrices import MatrixForm, matrix_form
from splicer.ptx.types import TYPE_BITS

# For each family of factors: m and k of its shapes, in all of which n is 8, and its accumulators.
_FORMS = {
    ("f16",): (((8, 4), (16, 8), (16, 16)), ("f16", "f32")),
    ("bf16",): (((16, 8), (16, 16)), ("f32",)),
    ("tf32",): (((16, 4), (16, 8)), ("f32",)),
    ("f64",): (((8, 4), (16, 4), (16, 8), (16, 16)), ("f64",)),
    ("e4m3", "e5m2"): (((16, 16), (16, 32)), ("f16", "f32")),
    ("s8", "u8"): (((8, 16), (16, 16), (16, 32)), ("s32",)),
    ("s4", "u4"): (((8, 32), (16, 32), (16, 64)), ("s32",)),
    ("b1",): (((8, 128), (16, 128), (16, 256)), ("s32",)),
}


def dense_product(form: Form) -> MatrixForm | None:
    """None for an instruction that is no dense `mma` that PTX has."""
    product = matrix_form(form)
    if product is None or product.family != "mma" or product.n != 8 or not _fits_modifiers(product, form):
        return None
    for factors, (shapes, accumulators) in _FORMS.items():
        if product.a in factors and product.b in factors and (product.m, product.k) in shapes:
            return product if product.c in accumulators and product.d in accumulators else None
    return None


def _fits_modifiers(product: MatrixForm, form: Form) -> bool:
    layouts = factor_layouts(form)
    if len(layouts) != 2 or (layouts != ("row", "col") and not is_fourfold(product)):
        return False
    if product.a == "b1":
        return "popc" in form and bool(form.pick("and", "xor")) and "satfinite" not in form and not form.rounding
    if form.pick("popc", "and", "xor") or ("satfinite" in form and product.d != "s32"):
        return False
    return product.a == "f64" or not form.rounding


def factor_layouts(form: Form) -> tuple[str, ...]:
    """A's and B's: each is "row" or "col"."""
    return tuple(modifier for modifier in form.modifiers if modifier in ("row", "col"))


def is_fourfold(product: MatrixForm) -> bool:
    """m8n8k4 on halves is four products at once, each done by eight lanes."""
    return (product.m, product.k, product.a) == (8, 4, "f16")


def register_count(product: MatrixForm, matrix: str) -> int:
    """Of matrix "a", "b", "c" or "d" in one lane. An f64 is one register."""
    rows, columns = {"a": (product.m, product.k), "b": (product.k, product.n)}.get(matrix, (product.m, product.n))
    bits = TYPE_BITS[getattr(product, matrix)]
    lanes = 8 if is_fourfold(product) else 32
    return rows * columns * bits // (lanes * max(32, bits))


def register_type(product: MatrixForm, matrix: str) -> str:
    """The type as which a constant in that matrix is read."""
    element: str = getattr(product, matrix)
    return element if element in ("f32", "f64") else "b32"
