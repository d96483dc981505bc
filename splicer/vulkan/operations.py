"""What each SPIR-V instruction that computes a value means in amdgcn IR.

A cooperative matrix is a vector in each lane, laid out as RADV lays it out for waves of 32. With h the half-wave and
c the lane in it, element i is at this (row, column):

              A             B             accumulator
    gfx12     (c, 8h + i)   (8h + i, c)   (8h + i, c)
    gfx11     (c, i)        (i, c)        (2i + h, c)       on gfx11, A and B have 16 elements

Those are the WMMA's registers in order, so a product is that instruction.
"""

from collections.abc import Callable
from functools import partial

from splicer.vulkan.emitter import (
    BOOL,
    F32,
    I32,
    VOID,
    IrEmitter,
    IrValue,
    ShaderType,
    Sort,
    unmodelled,
    vector_type,
    word,
)
from splicer.vulkan.spirv import Spv

MATRIX_A = 0
ACCUMULATOR = 2
_ROW_MAJOR = 0
_LARGEST_E4M3 = 448.0

_BINARY = {
    Spv.IAdd: "add", Spv.ISub: "sub", Spv.IMul: "mul", Spv.UDiv: "udiv", Spv.SDiv: "sdiv", Spv.UMod: "urem",
    Spv.FAdd: "fadd", Spv.FSub: "fsub", Spv.FMul: "fmul", Spv.FDiv: "fdiv",
    Spv.LogicalOr: "or", Spv.LogicalAnd: "and", Spv.BitwiseOr: "or", Spv.BitwiseXor: "xor", Spv.BitwiseAnd: "and",
    Spv.LogicalEqual: "icmp eq", Spv.LogicalNotEqual: "icmp ne", Spv.IEqual: "icmp eq", Spv.INotEqual: "icmp ne",
    Spv.UGreaterThan: "icmp ugt", Spv.UGreaterThanEqual: "icmp uge", Spv.ULessThan: "icmp ult",
    Spv.ULessThanEqual: "icmp ule", Spv.SGreaterThan: "icmp sgt", Spv.SGreaterThanEqual: "icmp sge",
    Spv.SLessThan: "icmp slt", Spv.SLessThanEqual: "icmp sle", Spv.FOrdEqual: "fcmp oeq",
    Spv.FUnordNotEqual: "fcmp une", Spv.FOrdLessThan: "fcmp olt", Spv.FOrdLessThanEqual: "fcmp ole",
    Spv.FOrdGreaterThan: "fcmp ogt", Spv.FOrdGreaterThanEqual: "fcmp oge",
}  # fmt: skip
_SHIFTS = {Spv.ShiftRightLogical: "lshr", Spv.ShiftRightArithmetic: "ashr", Spv.ShiftLeftLogical: "shl"}
_CASTS = {
    Spv.ConvertFToU: "fptoui", Spv.ConvertFToS: "fptosi", Spv.ConvertSToF: "sitofp", Spv.ConvertUToF: "uitofp",
    Spv.Bitcast: "bitcast",
}  # fmt: skip
# By their numbers in GLSL.std.450.
_INTRINSICS = {
    2: "roundeven", 3: "trunc", 4: "fabs", 8: "floor", 9: "ceil", 29: "amdgcn.exp2", 30: "amdgcn.log",
    31: "amdgcn.sqrt", 32: "amdgcn.rsq", 38: "umin", 39: "smin", 41: "umax", 42: "smax", 50: "fma", 79: "minnum",
    80: "maxnum",
}  # fmt: skip
_SIGNED_ABS = 5
_CLAMPS = {43: ("maxnum", "minnum"), 44: ("umax", "umin"), 45: ("smax", "smin")}


def _binary(operation: str, out: IrEmitter, result: ShaderType, a: IrValue, b: IrValue) -> IrValue:
    return out.make(result, f"{operation} {a}, {b.text}")


def _shift(operation: str, out: IrEmitter, result: ShaderType, value: IrValue, amount: IrValue) -> IrValue:
    return out.mapped(result, lambda x, by: out.binary(operation, x, out.resized(by, x.type)), value, amount)


def _cast(operation: str, out: IrEmitter, result: ShaderType, value: IrValue) -> IrValue:
    return out.cast(operation, value, result)


def _resize(grow: str, out: IrEmitter, result: ShaderType, value: IrValue) -> IrValue:
    return out.mapped(result, lambda x: out.resized(x, result.element, grow), value)


def _reduce(operation: str, out: IrEmitter, result: ShaderType, value: IrValue) -> IrValue:
    total, *rest = out.elements(value)
    for element in rest:
        total = out.binary(operation, total, element)
    return total


def _same(out: IrEmitter, result: ShaderType, value: IrValue) -> IrValue:
    return IrValue(result, value.text)


def _not(out: IrEmitter, result: ShaderType, value: IrValue) -> IrValue:
    return out.mapped(result, lambda x: out.make(x.type, f"xor {x}, -1"), value)


def _signed_modulo(out: IrEmitter, result: ShaderType, a: IrValue, b: IrValue) -> IrValue:
    """It has the divisor's sign."""
    return out.binary("srem", out.binary("add", out.binary("srem", a, b), b), b)


def _times_scalar(out: IrEmitter, result: ShaderType, vector: IrValue, scalar: IrValue) -> IrValue:
    return out.binary("fmul", vector, out.gathered(result, [scalar] * result.count))


def _construct(out: IrEmitter, result: ShaderType, *parts: IrValue) -> IrValue:
    if result.sort is Sort.VECTOR:
        elements = []
        for part in parts:
            elements += out.elements(part)
        return out.gathered(result, elements * result.count if len(elements) == 1 else elements)
    whole = IrValue(result, "undef")
    for index, part in enumerate(parts):
        whole = out.make(result, f"insertvalue {whole}, {part}, {index}")
    return whole


def _access_chain(out: IrEmitter, result: ShaderType, base: IrValue, *indices: IrValue) -> IrValue:
    return out.make(result, f"getelementptr {base.type.pointee.llvm}, {base}, i32 0, {', '.join(map(str, indices))}")


def _from_lane(out: IrEmitter, result: ShaderType, _scope: IrValue, value: IrValue, lane: IrValue) -> IrValue:
    if result.element.bits != 32:
        raise unmodelled(f"a shuffle of {result.element.bits}-bit values")
    address = out.binary("shl", lane, word(2))

    def fetch(x: IrValue) -> IrValue:
        fetched = out.call(I32, "llvm.amdgcn.ds.bpermute", address, out.cast("bitcast", x, I32))
        return out.cast("bitcast", fetched, x.type)

    return out.mapped(result, fetch, value)


def _from_lane_xor(out: IrEmitter, result: ShaderType, scope: IrValue, value: IrValue, mask: IrValue) -> IrValue:
    return _from_lane(out, result, scope, value, out.binary("xor", out.lane(), mask))


def _product(out: IrEmitter, result: ShaderType, a: IrValue, b: IrValue, sums: IrValue) -> IrValue:
    factor = a.type.element
    if result.element != F32 or factor != b.type.element or factor.bits > 16:
        raise unmodelled("a matrix product that is not of f16 or e4m3 into f32")
    types = f"f16.v8f32.v{a.type.count}f16"
    if factor.sort is Sort.E4M3:
        types = "fp8.fp8.v8f32.v2i32"
        a = out.cast("bitcast", a, vector_type(I32, 2))
        b = out.cast("bitcast", b, vector_type(I32, 2))
    return out.call(result, f"llvm.amdgcn.wmma.f32.16x16x16.{types}", a, b, sums)


# The instructions whose operands are all values. Each function takes the emitter, the result's type, and those.
OPERATIONS: dict[int, Callable[..., IrValue]] = {
    **{opcode: partial(_binary, operation) for opcode, operation in _BINARY.items()},
    **{opcode: partial(_shift, operation) for opcode, operation in _SHIFTS.items()},
    **{opcode: partial(_cast, operation) for opcode, operation in _CASTS.items()},
    Spv.UConvert: partial(_resize, "zext"),
    Spv.SConvert: partial(_resize, "sext"),
    Spv.All: partial(_reduce, "and"),
    Spv.Any: partial(_reduce, "or"),
    Spv.CopyObject: _same,
    Spv.CopyLogical: _same,
    Spv.Image: _same,
    Spv.Not: _not,
    Spv.LogicalNot: _not,
    Spv.SMod: _signed_modulo,
    Spv.SNegate: lambda out, result, x: out.make(result, f"sub {result.llvm} zeroinitializer, {x.text}"),
    Spv.FNegate: lambda out, result, x: out.make(result, f"fneg {x}"),
    Spv.IsNan: lambda out, result, x: out.make(result, f"fcmp uno {x}, {x.text}"),
    Spv.Select: lambda out, result, test, a, b: out.make(result, f"select {test}, {a}, {b}"),
    Spv.VectorExtractDynamic: lambda out, result, x, index: out.make(result, f"extractelement {x}, {index}"),
    Spv.VectorTimesScalar: _times_scalar,
    Spv.CompositeConstruct: _construct,
    Spv.AccessChain: _access_chain,
    Spv.GroupNonUniformShuffle: _from_lane,
    Spv.GroupNonUniformShuffleXor: _from_lane_xor,
    Spv.CooperativeMatrixMulAddKHR: _product,
}


def extended(out: IrEmitter, result: ShaderType, number: int, operands: list[IrValue]) -> IrValue:
    """An instruction of GLSL.std.450."""
    scalar = result.element

    def intrinsic(name: str, *arguments: IrValue) -> IrValue:
        suffix = scalar.llvm if scalar.llvm.startswith("i") else f"f{scalar.bits}"
        return out.call(scalar, f"llvm.{name}.{suffix}", *arguments)

    def absolute(x: IrValue) -> IrValue:
        return intrinsic("smax", x, out.binary("sub", IrValue(scalar, "0"), x))

    def clamp(x: IrValue, low: IrValue, high: IrValue) -> IrValue:
        larger, smaller = _CLAMPS[number]
        return intrinsic(smaller, intrinsic(larger, x, low), high)

    if number in _INTRINSICS:
        return out.mapped(result, partial(intrinsic, _INTRINSICS[number]), *operands)
    if number in _CLAMPS:
        return out.mapped(result, clamp, *operands)
    if number == _SIGNED_ABS:
        return out.mapped(result, absolute, *operands)
    raise unmodelled(f"instruction {number} of GLSL.std.450")


def converted(out: IrEmitter, result: ShaderType, value: IrValue, *, saturates: bool) -> IrValue:
    """From one float type to another. AMD's FP8 instructions go by way of f32, and do not saturate."""

    def convert(x: IrValue) -> IrValue:
        if x.type.sort is Sort.E4M3:
            x = out.call(F32, "llvm.amdgcn.cvt.f32.fp8", out.resized(x, I32), word(0))
        if result.element.sort is not Sort.E4M3:
            return out.resized(x, result.element, "fpext", "fptrunc")
        x = out.resized(x, F32, "fpext")
        if saturates:
            for test, limit in (("ogt", _LARGEST_E4M3), ("olt", -_LARGEST_E4M3)):
                is_past = out.make(BOOL, f"fcmp {test} {x}, {limit}")
                x = out.make(F32, f"select {is_past}, float {limit}, {x}")
        codes = out.call(I32, "llvm.amdgcn.cvt.pk.fp8.f32", x, x, word(0), IrValue(BOOL, "false"))
        return out.resized(codes, result.element)

    return out.mapped(result, convert, value)


def store_texel(out: IrEmitter, image: IrValue, place: IrValue, texel: IrValue) -> None:
    """The executor follows ZLUDA, whose snorm images hold integers."""

    def scaled(x: IrValue) -> IrValue:
        rounded = out.call(F32, "llvm.roundeven.f32", out.binary("fmul", x, IrValue(F32, "127.0")))
        return out.cast("bitcast", out.cast("fptosi", rounded, I32), F32)

    stored = out.mapped(texel.type, scaled, texel) if image.type.is_snorm else texel
    out.call(VOID, "__ockl_image_store_2D", image, place, stored)


def matrix_places(
    out: IrEmitter, matrix: ShaderType, start: IrValue, layout: IrValue, stride: IrValue
) -> list[IrValue]:
    """A pointer to each of the lane's elements, for a matrix in memory. `stride` counts what `start` points at."""
    lane = out.lane()
    own_line = out.binary("and", lane, word(15))
    half = out.binary("lshr", lane, word(4))
    is_along_memory = (layout.number == _ROW_MAJOR) == (matrix.use == MATRIX_A)
    places = []
    for index in range(matrix.count):
        if out.generation != 11:
            along = out.binary("add", out.binary("shl", half, word(3)), word(index))
        elif matrix.use == ACCUMULATOR:
            along = out.binary("add", half, word(2 * index))
        else:
            along = word(index)
        major, minor = (own_line, along) if is_along_memory else (along, own_line)
        skipped = out.binary("mul", major, stride)
        line = out.make(start.type, f"getelementptr {start.type.pointee.llvm}, {start}, {skipped}")
        places.append(out.make(start.type, f"getelementptr {matrix.element.llvm}, {line}, {minor}"))
    return places
