"""Float arithmetic, comparison and conversion. Nothing is contracted: each operation rounds once, as it says."""

import struct

from splicer.ir.ops import TYPE_OF_WIDTH, Op, PureOp, Type, TypeRule, operation, words
from splicer.ptx import TYPE_BITS, Immediate

ARITY = {
    **dict.fromkeys(["neg", "abs", "sqrt", "to_whole", "saturated", "rectified", "finite"], 1),
    **dict.fromkeys(["add", "sub", "mul", "div", "min", "max", "copy_sign"], 2),
    **dict.fromkeys(["fma", "unless_nan"], 3),
}
_LARGEST_HALF = 65504


def _holder(number_format: str) -> Type:
    return TYPE_OF_WIDTH[TYPE_BITS[number_format]]


@operation
class Float(PureOp):
    """One of `ARITY`'s operators. `unless_nan` gives its first argument, or NaN if either other is one."""

    operator: str
    format: str
    rounding: str = "rn"

    def types(self) -> TypeRule:
        holder = _holder(self.format)
        return (holder,) * ARITY[self.operator], (holder,)

    def commutes(self) -> bool:
        return self.operator in ("add", "mul", "min", "max")


@operation
class Approximate(PureOp):
    """PTX's `.approx` functions. One that `flushes` takes subnormal arguments and results as zeros."""

    function: str
    format: str
    flushes: bool = False

    def types(self) -> TypeRule:
        holder = _holder(self.format)
        return (holder, holder) if self.function == "div" else (holder,), (holder,)


@operation
class Flush(PureOp):
    """A subnormal becomes the zero of its sign."""

    format: str

    def types(self) -> TypeRule:
        return (_holder(self.format),), (_holder(self.format),)


@operation
class FloatCompare(PureOp):
    """`relation` is one of `setp`'s."""

    relation: str
    format: str

    def types(self) -> TypeRule:
        return (_holder(self.format),) * 2, (Type.BOOL,)


@operation
class FloatTest(PureOp):
    """`kind` is one of `testp`'s."""

    kind: str
    format: str

    def types(self) -> TypeRule:
        return (_holder(self.format),), (Type.BOOL,)


@operation
class Convert(PureOp):
    """Between two float formats, or a float and an integer, which saturates."""

    source: str
    to: str
    rounding: str = "rn"

    def types(self) -> TypeRule:
        return (_holder(self.source),), (_holder(self.to),)

    def fold(self, *numbers: int) -> int | None:
        """Kernels make their f16 constants by conversion, which the headers hide from LLVM."""
        if (self.to, self.rounding) != ("f16", "rn") or self.source not in ("f32", "f64"):
            return None
        number = Immediate(numbers[0], TYPE_BITS[self.source]).number
        return int.from_bytes(struct.pack("<e", number), "little") if abs(number) <= _LARGEST_HALF else None


@operation
class EncodeTwo(PureOp):
    """Two FP8 codes, from one f16x2 or from a low and a high f32."""

    source: str
    code: str
    is_relu: bool

    def types(self) -> TypeRule:
        return words(2 if self.source == "f32" else 1), (Type.U16,)


@operation
class EncodeFour(PureOp):
    """Four FP8 codes from two f16x2, as gfx12 makes them at once. A NaN's code may have either sign."""

    code: str
    is_relu: bool
    is_never_too_low: bool = False

    def types(self) -> TypeRule:
        return words(2), words(1)


@operation
class EncodeProducts(PureOp):
    """`EncodeFour` to e4m3 of two products of f16x2, which are not rounded on the way. It takes the four factors."""

    is_relu: bool

    def types(self) -> TypeRule:
        return words(4), words(1)


@operation
class PositiveNans(PureOp):
    """Four e4m3 codes, with each NaN made the one that NVIDIA gives."""

    def types(self) -> TypeRule:
        return words(1), words(1)


@operation
class DecodeTwo(PureOp):
    """The lower or upper two of a word's FP8 codes, as an f16x2."""

    code: str
    is_relu: bool
    is_upper: bool

    def types(self) -> TypeRule:
        return words(1), words(1)


def is_never_subnormal(op: Op, number_format: str) -> bool:
    match op:
        case Flush() | Approximate(flushes=True):
            return op.format == number_format
        case Convert(source="f16", to="f32"):
            return number_format == "f32"
    return False
