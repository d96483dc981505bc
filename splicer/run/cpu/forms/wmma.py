"""NVIDIA's `wmma` at m16n16k16 on halves. PTX leaves its fragments opaque; these are the ones that an H100 uses.

A fragment is that of `mma.m16n8k16`, with a second for columns 8 to 15. A and B then repeat their four words.
"""

from collections.abc import Iterator, Sequence

from splicer.ptx import TYPE_BITS, Address, Form, Immediate, Instruction, Operand, Special
from splicer.run.cpu.abi import OpKind
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.access import access
from splicer.run.cpu.forms.matrix import MMA, destinations, product_of, settings, sources
from splicer.run.cpu.forms.registry import PerLane, choice, handles, memory_and_registers, must_be, operands_of, type_of
from splicer.run.cpu.routines import LOAD, STORE

# From the base, the lane, the stride, the element's row and column in lane 0, and the bytes in an element.
_BY_ROWS = PerLane([("u64", "a + ((u64)(b / 4 + d) * c + b % 4 * 2 + e) * f")], ["u64", *["u32"] * 5])
_BY_COLUMNS = PerLane([("u64", "a + ((u64)(b % 4 * 2 + e) * c + b / 4 + d) * f")], ["u64", *["u32"] * 5])
_PACK = PerLane([("b32", "halves(a, b)")], ["b32", "b32"], ["halves(ua, ub)"])
_UNPACK = PerLane([("b32", "a"), ("b32", "a >> 16")], ["b32"], ["ua", "ua >> 16"])


def _accesses(builder: Builder, form: Form, address: Operand, stride: Operand) -> Iterator[list[int]]:
    """Describes the access to each of a lane's eight elements. B is treated as its transpose."""
    size = TYPE_BITS[type_of(form)] // 8
    is_b = "b" in form
    lanes = _BY_ROWS if ("row" in form) != is_b else _BY_COLUMNS
    described = access(builder, must_be(address, Address), form.space, 0, size, 1)
    common = (*described[:2], *builder.source(Special("%laneid"), "u32"), *builder.source(stride, "u32"))
    for index in range(8):
        lower, right = (index >> 2, index >> 1 & 1) if is_b else (index >> 1 & 1, index >> 2)
        place = builder.temporary(2)
        numbers = map(builder.constant, (8 * lower, 8 * right + index % 2, size))
        builder.emit(lanes.loop, (*place, *common, *numbers), lanes.track)
        yield [*place, *described[2:]]


def _pairs(words: Sequence[int], halves: Sequence[int]) -> Iterator[tuple[int, Sequence[int]]]:
    return ((word, halves[index % 4 * 2 :][:2]) for index, word in enumerate(words))


@handles("wmma", "load store a b c d sync aligned row col m16n16k16 global shared shared::cta f16 f32")
def _move(form: Form, _: str) -> Emit:
    is_store = choice(form, "load", "store") == "store"
    is_half = type_of(form) == "f16"
    count = 4 if is_half and form.pick("c", "d") else 8

    def emit(builder: Builder, instruction: Instruction) -> None:
        operands = (*operands_of(instruction, 2, 3), Immediate(16))
        address, registers = memory_and_registers(operands, is_store)
        words = (sources if is_store else destinations)(builder, registers, count)
        values = builder.temporary(8) if is_half else words
        for word, halves in _pairs(words, values) if is_half and is_store else ():
            builder.emit(_UNPACK.loop, (*halves, word), _UNPACK.track)
        accesses = list(_accesses(builder, form, address, operands[2]))
        for described, value in zip(accesses, values, strict=True):
            builder.emit(STORE if is_store else LOAD, [*described, value])
        for word, halves in _pairs(words, values) if is_half and not is_store else ():
            builder.emit(_PACK.loop, (word, *halves), _PACK.track)

    return emit


@handles("wmma", "mma sync aligned row col m16n16k16 f16 f32")
def _multiply(form: Form, numerics: str) -> Emit:
    product = product_of(form)
    if len(form.types) != 2:
        raise Unsupported
    c_words = product.c_words // 2  # of each eight columns
    d_words = product.d_words // 2

    def emit(builder: Builder, instruction: Instruction) -> None:
        d, a, b, c = operands_of(instruction, 4)
        a_slots = sources(builder, a, 8)
        b_slots = sources(builder, b, 8)
        c_slots = sources(builder, c, 2 * c_words)
        head = settings(product, product.a_words, numerics, builder.gpu)
        results = builder.temporary(2 * d_words)
        for half in range(2):
            inputs = (*a_slots[:4], *b_slots[2 * half :][:2], *c_slots[c_words * half :][:c_words])
            builder.emit(MMA, [*head, *results[d_words * half :][:d_words], *inputs], kind=OpKind.ALIGNED)
        builder.copy(destinations(builder, d, 2 * d_words), results)

    return emit
