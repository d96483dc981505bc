"""NVIDIA's `wmma`. PTX leaves its fragments opaque; these are the ones that Hopper uses.

A fragment is made of the fragments of one or two `mma`, and a product is those mma. m8n32k16 is m32n8k16 transposed.
"""

from collections.abc import Iterator, Sequence
from itertools import product as combinations

from splicer.ptx import TYPE_BITS, Form, Immediate, Instruction, Operand, Special
from splicer.ptx.matrices import MatrixForm, WmmaAccess, WmmaFragment, wmma_access, wmma_product
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.access import access
from splicer.run.cpu.forms.matrix import destinations, emit_product, sources
from splicer.run.cpu.forms.registry import PerLane, handles, memory_and_registers, operands_of
from splicer.run.cpu.routines import LOAD, STORE

_SHAPES = "m16n16k16 m32n8k16 m8n32k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128"
_COMMON = f"sync aligned row col {_SHAPES} f16 bf16 tf32 f32 f64 s8 u8 s4 u4 b1 s32"

# From the base, the lane, the stride, lane 0's line and place, the places between two lanes, and an element's bits.
_ALONG_LINES = PerLane([("u64", "a + ((u64)(b / 4 + d) * c + b % 4 * f + e) * g / 8")], ["u64", *["u32"] * 6])
_ACROSS_LINES = PerLane([("u64", "a + ((u64)(b % 4 * f + e) * c + b / 4 + d) * g / 8")], ["u64", *["u32"] * 6])
_PACK = {
    16: PerLane([("b32", "halves(a, b)")], ["b32"] * 2, ["halves(ua, ub)"]),
    8: PerLane(
        [("b32", "halves((u8)a | b << 8, (u8)c | d << 8)")], ["b32"] * 4, ["halves((u8)ua | ub << 8, (u8)uc | ud << 8)"]
    ),
}
_UNPACK = PerLane([("b32", "a"), ("b32", "a >> 16")], ["b32"], ["ua", "ua >> 16"])
_WIDEN = PerLane([("b32", f"float_bits(widen(F16, a >> {shift}))") for shift in (0, 16)], ["b32"])
_NARROW = {
    mode: PerLane([("b32", f"halves(narrow(F16, {mode}, as_float(a)), narrow(F16, {mode}, as_float(b)))")], ["b32"] * 2)
    for mode in ("RN", "RZ")
}


def _has_lanes_by_row(fragment: WmmaFragment) -> bool:
    """Lane 4g + t holds parts of row g, or else of column g."""
    is_turned = fragment.shape[1] == 32
    return fragment.matrix == "a" or (fragment.matrix != "b" and not is_turned)


def _run_length(fragment: WmmaFragment) -> int:
    """How many neighbouring elements a lane holds before the next lane's begin."""
    return fragment.register_bits // TYPE_BITS[fragment.type] if fragment.matrix in "ab" else 2


def _register_corners(fragment: WmmaFragment) -> Iterator[tuple[int, int]]:
    """For each distinct register, the line and the place along it of lane 0's first element."""
    lines, length = fragment.size if _has_lanes_by_row(fragment) else reversed(fragment.size)
    run = _run_length(fragment)
    per_register = fragment.register_bits // TYPE_BITS[fragment.type]
    # One mma takes sixteen lines, except of its B.
    together = 8 if fragment.matrix == "b" and lines == 16 else min(lines, 16)
    starts = (range(0, lines, together), range(0, length, 4 * run), range(0, together, 8), range(0, run, per_register))
    for first_line, first_place, line, place in combinations(*starts):
        yield first_line + line, first_place + place


def _accesses(
    builder: Builder, form: Form, moved: WmmaAccess, address: Operand, stride: Operand
) -> Iterator[list[list[int]]]:
    """For each distinct register, one access to all of it, or one to each of its elements."""
    fragment = moved.fragment
    bits = TYPE_BITS[fragment.type]
    is_along = moved.is_by_rows == _has_lanes_by_row(fragment)
    lanes = _ALONG_LINES if is_along else _ACROSS_LINES
    accessed_bits = fragment.register_bits if is_along else bits
    described = access(builder, address, form.space, 0, min(4, accessed_bits // 8), max(1, accessed_bits // 32))
    common = (*described[:2], *builder.source(Special("%laneid"), "u32"), *builder.source(stride, "u32"))
    for line, place in _register_corners(fragment):
        found = []
        for element in range(fragment.register_bits // accessed_bits):
            own = builder.temporary(2)
            numbers = map(builder.constant, (line, place + element, _run_length(fragment), bits))
            builder.emit(lanes.loop, (*own, *common, *numbers), lanes.track)
            found.append([*own, *described[2:]])
        yield found


def _parts(slots: Sequence[int], count: int) -> list[Sequence[int]]:
    size = len(slots) // count
    return [slots[start : start + size] for start in range(0, len(slots), size)]


def _held(builder: Builder, operand: Operand, fragment: WmmaFragment) -> Sequence[int]:
    """The slots of the distinct registers."""
    type_name = fragment.type if fragment.type in ("f32", "f64") else "b32"
    slots = sources(builder, operand, fragment.registers, type_name)
    return _parts(slots, fragment.registers // fragment.distinct_registers)[0]


def _write(builder: Builder, operand: Operand, fragment: WmmaFragment, slots: Sequence[int]) -> None:
    targets = destinations(builder, operand, fragment.registers, fragment.register_bits // 32)
    builder.copy(targets, [*slots] * (fragment.registers // fragment.distinct_registers))


@handles("wmma", f"load store a b c d global shared shared::cta {_COMMON}")
def _move(form: Form, _: str) -> Emit:
    moved = wmma_access(form)
    if moved is None:
        raise Unsupported
    fragment = moved.fragment

    def emit(builder: Builder, instruction: Instruction) -> None:
        operands = (*operands_of(instruction, 2, 3), Immediate(moved.line_length))
        address, registers = memory_and_registers(operands, moved.is_store)
        accesses = list(_accesses(builder, form, moved, address, operands[2]))
        if moved.is_store:
            _store(builder, accesses, _held(builder, registers, fragment))
        else:
            _write(builder, registers, fragment, _load(builder, accesses, fragment))

    return emit


def _store(builder: Builder, accesses: list[list[list[int]]], slots: Sequence[int]) -> None:
    for described, register in zip(accesses, _parts(slots, len(accesses)), strict=True):
        elements = register
        if len(described) > 1:
            elements = builder.temporary(2)
            builder.emit(_UNPACK.loop, (*elements, *register), _UNPACK.track)
        for each, value in zip(described, _parts(elements, len(described)), strict=True):
            builder.emit(STORE, [*each, *value])


def _load(builder: Builder, accesses: list[list[list[int]]], fragment: WmmaFragment) -> list[int]:
    slots: list[int] = []
    for described in accesses:
        loaded = builder.temporary(len(described) * fragment.register_bits // 32)
        for each, value in zip(described, _parts(loaded, len(described)), strict=True):
            builder.emit(LOAD, [*each, *value])
        register = loaded
        if len(described) > 1:
            register = builder.temporary(1)
            pack = _PACK[TYPE_BITS[fragment.type]]
            builder.emit(pack.loop, (*register, *loaded), pack.track)
        slots += register
    return slots


@handles("wmma", f"mma satfinite and xor popc rn rz rm rp {_COMMON}")
def _multiply(form: Form, numerics: str) -> Emit:
    product = wmma_product(form)
    if product is None:
        raise Unsupported
    sums = "f32" if product.c != product.d else product.c
    # On floats `.satfinite` left PTX at 6.5. Hopper clamps nothing for it, and only narrows toward zero.
    narrow = _NARROW["RZ" if "satfinite" in form else "RN"]

    def emit(builder: Builder, instruction: Instruction) -> None:
        d, *inputs = operands_of(instruction, 4)
        a, b, c = (_held(builder, each, product.fragment(name)) for each, name in zip(inputs, "abc", strict=True))
        if product.c != sums:
            c = _converted(builder, _WIDEN, c)
        results = _products(builder, form, product, sums, a, b, c)
        if product.d != sums:
            results = _converted(builder, narrow, results)
        _write(builder, d, product.fragment("d"), results)

    return emit


def _converted(builder: Builder, conversion: PerLane, slots: Sequence[int]) -> list[int]:
    results: list[int] = []
    for inputs in _parts(slots, len(slots) // len(conversion.inputs)):
        outputs = builder.temporary(len(conversion.widths))
        builder.emit(conversion.loop, (*outputs, *inputs), conversion.track)
        results += outputs
    return results


def _products(
    builder: Builder, form: Form, whole: MatrixForm, sums: str, a: Sequence[int], b: Sequence[int], c: Sequence[int]
) -> Sequence[int]:
    if whole.n == 32:
        a, b = b, a
    if whole.m == whole.n == 8:
        factors = [(a, b)]
    elif whole.m == 16:
        factors = [(a, half) for half in _parts(b, 2)]
    else:
        factors = [(half, b) for half in _parts(a, 2)]
    steps = 2 if whole.a == "tf32" and builder.numerics == "hopper" else 1  # ptxas makes it of m16n8k4
    mma = MatrixForm("mma", 8 * len(factors), 8, whole.k // steps, sums, whole.a, whole.b, sums)
    results: list[int] = []
    for (left, right), addend in zip(factors, _parts(c, len(factors)), strict=True):
        for a_part, b_part in zip(_parts(left, steps), _parts(right, steps), strict=True):
            total = builder.temporary(len(addend))
            emit_product(builder, mma, form, total, a_part, b_part, addend)
            addend = total
        results += addend
    return results
