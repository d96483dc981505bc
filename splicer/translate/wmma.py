"""NVIDIA's `wmma`, as loads and stores of each lane's elements and as the dense mma that it is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from splicer.ir.addresses import strided_address
from splicer.ir.graph import Value
from splicer.ir.lane_tables import LANES, LaneNumbers
from splicer.ir.ops import TYPE_OF_WIDTH, Type
from splicer.ir.ops.floats import Convert
from splicer.ir.ops.lanes import Agreed
from splicer.ir.ops.memory import FragmentLoad, Load, Store
from splicer.numerics.dense_fragments import fragment_layout
from splicer.ptx import TYPE_BITS, Form, Instruction, Operand
from splicer.ptx.isa import form_of
from splicer.ptx.matrices import MatrixForm, WmmaAccess, WmmaFragment, wmma_access, wmma_product
from splicer.translate.common import Translator, items, wrong_count
from splicer.translate.products import multiply
from splicer.translate.thread import Thread, Untranslatable

_UNKNOWN_FORM = "PTX has no `wmma` of that shape, layout and type"
_MOST_ALIGN = 16


@dataclass(frozen=True)
class _Piece:
    """What one access moves in each lane: `bits` that lie `offsets` bytes into `lines`."""

    bits: int
    lines: LaneNumbers
    offsets: LaneNumbers


@dataclass(frozen=True)
class _Matrix:
    """In memory. `pitch` is the bytes from one line to the next, and each starts at a multiple of `align`."""

    space: str
    base: Value
    offset: int
    pitch: Value
    align: int

    def offsets(self, piece: _Piece) -> LaneNumbers:
        return tuple(self.offset + each for each in piece.offsets)


def _wmma(thread: Thread, instruction: Instruction) -> None:
    if "mma" in instruction.form:
        _product(thread, instruction)
        return
    access = wmma_access(instruction.form)
    if access is None:
        raise Untranslatable(_UNKNOWN_FORM)
    if len(instruction.operands) > 3:
        raise wrong_count(instruction.operands)
    first, second, *stride = instruction.operands
    address, registers = (first, second) if access.is_store else (second, first)
    matrix = _matrix_at(thread, instruction.form.space, access, address, stride)
    if access.is_store:
        _store(thread, access, matrix, _read(thread, registers, access.fragment))
    else:
        loaded = [_load(thread, matrix, pieces) for pieces in _pieces(access)]
        _write(thread, registers, access.fragment, loaded)


def _read(thread: Thread, operand: Operand, fragment: WmmaFragment) -> list[Value]:
    type_name = fragment.type if fragment.type in ("f32", "f64") else "b32"
    distinct = items(operand, fragment.registers)[: fragment.distinct_registers]
    return [thread.read(item, type_name) for item in distinct]


def _write(thread: Thread, operand: Operand, fragment: WmmaFragment, values: Sequence[Value]) -> None:
    for index, target in enumerate(items(operand, fragment.registers)):
        thread.write(target, values[index % len(values)])


def _matrix_at(thread: Thread, space: str, access: WmmaAccess, address: Operand, stride: list[Operand]) -> _Matrix:
    """PTX asks that all lanes give the same address and stride."""
    fragment = access.fragment
    base, offsets = thread.place(address, space)
    elements = _agreed(thread, thread.read(stride[0], "u32") if stride else thread.constant(access.line_length))
    bits = TYPE_BITS[fragment.type]
    if bits >= 8:
        pitch = thread.binary("mul", elements, thread.constant(bits // 8))
    else:
        pitch = thread.shift_right(elements, (8 // bits).bit_length() - 1)
    # PTX aligns each line to the fragment's size, and CUDA to 16 bytes. Only LDS gains by knowing it.
    align = min(_MOST_ALIGN, fragment.registers * fragment.register_bits // 8) if space == "shared" else 4
    return _Matrix(space, _agreed(thread, base), offsets[0], pitch, align)


def _agreed(thread: Thread, value: Value) -> Value:
    return value if value.known.is_uniform else thread.node(Agreed(value.type), [value]).results[0]


def _pieces(access: WmmaAccess) -> list[list[_Piece]]:
    """For each distinct register: its words, or its elements where those lie in different lines."""
    fragment = access.fragment
    bits = TYPE_BITS[fragment.type]
    layout = fragment_layout(fragment.matrix, *fragment.size, bits)
    axes = {"a": ("m", "k"), "b": ("k", "n")}.get(fragment.matrix, ("m", "n"))
    across, along = axes if access.is_by_rows else axes[::-1]

    def piece(size: int, register: int, element: int = 0, skip: int = 0) -> _Piece:
        places = [layout.coordinates(lane, register, element) for lane in LANES]
        offsets = tuple(place[along] * bits // 8 + skip for place in places)
        return _Piece(size, tuple(place[across] for place in places), offsets)

    found = []
    for register in range(fragment.distinct_registers):
        if layout.elements and layout.elements[0].startswith(across):
            found.append([piece(bits, register, element) for element in range(32 // bits)])
        else:
            found.append([piece(32, register, skip=skip) for skip in range(0, fragment.register_bits // 8, 4)])
    return found


def _load(thread: Thread, matrix: _Matrix, pieces: list[_Piece]) -> Value:
    parts = [_load_piece(thread, matrix, piece) for piece in pieces]
    if len(parts) == 2:
        return thread.join(*parts)
    if len(parts) == 1:
        return parts[0]
    # A load can widen a byte into either half of a register, so this takes one instruction.
    halves = [thread.resize(part, Type.U16) for part in parts]
    return thread.library("interleave_bytes", [], [thread.join(*halves[::2]), thread.join(*halves[1::2])], Type.U32)


def _load_piece(thread: Thread, matrix: _Matrix, piece: _Piece) -> Value:
    item = TYPE_OF_WIDTH[piece.bits]
    offsets = matrix.offsets(piece)
    if thread.guard:
        address, offset = strided_address(thread, matrix.base, matrix.pitch, piece.lines, offsets)
        return thread.look(Load(matrix.space, item, 1, offset), address)[0]
    load = FragmentLoad(matrix.space, offsets, matrix.align, piece.offsets, item, lines=piece.lines)
    return thread.look(load, matrix.base, matrix.pitch)[0]


def _store(thread: Thread, access: WmmaAccess, matrix: _Matrix, registers: Sequence[Value]) -> None:
    """A lane's accumulators come in neighbouring pairs, so two words of them along a line are one store."""
    runs: list[tuple[_Piece, list[Value]]] = []
    for pieces, register in zip(_pieces(access), registers, strict=True):
        parts = thread.halves(register) if len(pieces) == 2 else [register]
        for piece, part in zip(pieces, parts, strict=True):
            if runs and len(runs[-1][1]) == 1 and _follows(runs[-1][0], piece):
                runs[-1][1].append(part)
            else:
                runs.append((piece, [part]))
    for piece, parts in runs:
        address, offset = strided_address(thread, matrix.base, matrix.pitch, piece.lines, matrix.offsets(piece))
        thread.effect(Store(matrix.space, parts[0].type, len(parts), offset), address, *parts)


def _follows(first: _Piece, second: _Piece) -> bool:
    return second == replace(first, offsets=tuple(offset + first.bits // 8 for offset in first.offsets))


def _product(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    whole = wmma_product(form)
    if whole is None:
        raise Untranslatable(_UNKNOWN_FORM)
    if len(instruction.operands) != 4:
        raise wrong_count(instruction.operands)
    d, *inputs = instruction.operands
    a, b, c = (_read(thread, each, whole.fragment(name)) for each, name in zip(inputs, "abc", strict=True))
    if whole.a != "f16" or "satfinite" not in form:
        results = _products(thread, whole, form, a, b, c)
    elif (whole.d, whole.c) == ("f16", "f32"):
        # On floats `.satfinite` left PTX at 6.5. Hopper clamps nothing for it, and only narrows toward zero.
        sums = _products(thread, replace(whole, d="f32"), form_of("mma"), a, b, c)
        halves = [thread.apply(Convert("f32", "f16", "rz"), each) for each in sums]
        results = list(map(thread.join, halves[::2], halves[1::2]))
    else:
        results = _products(thread, whole, form_of("mma"), a, b, c)
    _write(thread, d, whole.fragment("d"), results)


def _products(
    thread: Thread, whole: MatrixForm, modifiers: Form, a: list[Value], b: list[Value], c: list[Value]
) -> list[Value]:
    """m16n16 is two mma that share A, and m32n8 two that share B. m8n32 is m32n8 transposed."""
    if whole.m == whole.n == 8:
        return list(multiply(thread, replace(whole, family="mma"), modifiers, a, b, c))
    if whole.n == 32:
        a, b = b, a
    lefts, rights = ((a, a), _halves(b)) if whole.m == 16 else (_halves(a), (b, b))
    mma = replace(whole, family="mma", m=16, n=8)
    results: list[Value] = []
    for left, right, addend in zip(lefts, rights, _halves(c), strict=True):
        results += multiply(thread, mma, modifiers, left, right, addend)
    return results


def _halves(values: list[Value]) -> tuple[list[Value], list[Value]]:
    return values[: len(values) // 2], values[len(values) // 2 :]


_OF_ACCESSES = "load store [abcd] global shared(::cta)?"
_OF_PRODUCTS = "mma satfinite and xor popc r[nzmp]"
_MODIFIERS = rf"sync aligned row col m\d+n\d+k\d+ {_OF_ACCESSES} {_OF_PRODUCTS}"
TRANSLATORS = {"wmma": Translator(_wmma, [2, 3, 4], ".*", _MODIFIERS)}
