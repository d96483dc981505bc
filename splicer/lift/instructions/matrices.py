"""mma, as one node each. They are paired into tiles once the whole graph is known."""

from dataclasses import dataclass

from splicer.analysis.phases import Mma
from splicer.lift.graph import Kind
from splicer.lift.instructions.common import allow
from splicer.lift.instructions.conversions import with_any_nans
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import TYPE_BITS, Instruction

# The k of each element type that WMMA can do.
_DEPTHS = {"e4m3": (32,), "e5m2": (32,), "f16": (8, 16), "bf16": (8, 16)}


@dataclass(frozen=True)
class Product:
    """An mma node's form. Its arguments are the words of A, then B, then C."""

    k: int
    a: str
    b: str
    accumulator: str

    @property
    def b_words(self) -> int:
        return self.k * TYPE_BITS[self.b] // 128

    @property
    def c_words(self) -> int:
        return TYPE_BITS[self.accumulator] // 8


def mma(thread: Thread, instruction: Instruction) -> None:
    allow(instruction.form, r"sync aligned row col m16n8k\d+")
    operands, (d, a, b, c) = Mma.of(instruction), instruction.form.types
    if operands.k not in _DEPTHS.get(a, ()) or _DEPTHS.get(b) != _DEPTHS[a] or d != c or d not in ("f16", "f32"):
        raise Unsupported("WMMA serves m16n8k32 on FP8, and m16n8k16 and m16n8k8 on f16 and bf16, with C and D alike")
    product = Product(operands.k, a, b, d)
    if tuple(map(len, (operands.a, operands.b, operands.c))) != (2 * product.b_words, product.b_words, product.c_words):
        raise Unsupported("its operands have the wrong number of registers")
    factors = [with_any_nans(thread.read(item, "b32")) for item in (*operands.a, *operands.b)]
    addends = [thread.read(item, "f32" if d == "f32" else "b32") for item in operands.c]
    node = thread.node(Kind.MMA, "", [*factors, *addends], ["u32"] * product.c_words, product)
    node.depth += 1
    for target, result in zip(operands.d, node.results, strict=True):
        thread.write(target, result)
