"""What kind of number a register's bits are, and how to show two that differ."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from splicer.analysis.kernel import Kernel
from splicer.analysis.uniformity import WARP_LANES
from splicer.numerics.formats import FORMATS, decode, is_nan, ulp_distance
from splicer.ptx import Immediate, Instruction, Register

# These move bits without saying what they are, so the search goes on past them.
_MOVES = frozenset(["mov", "selp", "shfl", "movmatrix", "prmt"])
_MOST_MOVES = 6


def written_type(kernel: Kernel, register: Register, position: int) -> str | None:
    """The type of the elements that `register` holds before `position`, going by what wrote them."""
    for _ in range(_MOST_MOVES):
        writers = kernel.definitions.reaching(register, position)
        if not writers:
            break
        found = _element_type(writers[-1], register, is_written=True)
        if found or writers[-1].form.opcode not in _MOVES:
            return found
        sources = [source for source in writers[-1].reads if source.bits > 1]
        if not sources:
            break
        register, position = sources[0], writers[-1].position
    return None


def read_type(kernel: Kernel, register: Register, position: int) -> str | None:
    """The same, going by what reads them next."""
    for _ in range(_MOST_MOVES):
        reader = kernel.definitions.next_read(register, position)
        if reader is None:
            break
        found = _element_type(reader, register, is_written=False)
        if found or reader.form.opcode not in _MOVES or not reader.writes:
            return found
        register, position = reader.writes[0], reader.position + 1
    return None


def float_type(kernel: Kernel, register: Register, position: int) -> str | None:
    found = written_type(kernel, register, position) or read_type(kernel, register, position)
    return found if found in FORMATS and FORMATS[found].bits <= register.bits else None


def certain_float_type(kernel: Kernel, register: Register, position: int, moves: int = _MOST_MOVES) -> str | None:
    """Unlike `float_type`, no guess: every write that reaches `position` gives this type, or moves it whole."""
    types: set[str | None] = set()
    for writer in kernel.definitions.reaching(register, position):
        found = _element_type(writer, register, is_written=True)
        if found is None and moves and writer.form.opcode in _MOVES - {"prmt"}:
            operands = writer.operands[1:3] if writer.form.opcode == "selp" else writer.operands[1:2]
            for source in (leaf for operand in operands for leaf in operand.leaves()):
                if isinstance(source, Register):
                    types.add(certain_float_type(kernel, source, writer.position, moves - 1))
                elif not (isinstance(source, Immediate) and source.value == 0):
                    return None
        else:
            types.add(found)
        if None in types:
            return None
    found = types.pop() if len(types) == 1 else None
    return found if found in FORMATS and FORMATS[found].bits <= register.bits else None


def differ_beyond_nans(first: ArrayLike, second: ArrayLike, bits: int, type_name: str) -> NDArray[np.bool_]:
    """For each pair of values, whether some element differs and is not NaN in both."""
    left, right = elements(first, bits, type_name), elements(second, bits, type_name)
    return np.asarray(((left != right) & ~(is_nan(left, type_name) & is_nan(right, type_name))).any(axis=-1))


def elements(values: ArrayLike, bits: int, type_name: str) -> NDArray[Any]:
    """The codes packed in each value of `bits` bits, along a new last axis, low first."""
    form = FORMATS[type_name]
    shifts = np.arange(0, bits, form.bits, dtype=np.uint64)
    return (np.asarray(values, np.uint64)[..., None] >> shifts).astype(form.dtype)


def lanes_of(masks: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Each mask's bits, along a new last axis."""
    return np.asarray(masks[..., None] >> np.arange(WARP_LANES, dtype=np.uint32) & 1 != 0)


def hexadecimal(value: int, bits: int) -> str:
    return f"0x{value:0{-(-bits // 4)}x}"


def ulps_apart(first: int, second: int, bits: int, type_name: str | None) -> float | None:
    """Of the elements that are furthest apart; None if the type is unknown, or only one of a pair is NaN."""
    if type_name is None:
        return None
    distance = ulp_distance(elements(first, bits, type_name), elements(second, bits, type_name), type_name).max()
    return int(distance) if np.isfinite(distance) else None


def contrast(expected: int, found: int, bits: int, type_name: str | None) -> str:
    """Such as `0x3c01 (1.001) instead of 0x3c00 (1), 1 ulp of f16 apart`."""

    def shown(value: int) -> str:
        if type_name is None:
            return hexadecimal(value, bits)
        digits = 2 + FORMATS[type_name].fraction_bits * 3 // 10
        numbers = decode(elements(value, bits, type_name), type_name)
        return f"{hexadecimal(value, bits)} ({', '.join(f'{number:.{digits}g}' for number in numbers)})"

    ulps = ulps_apart(expected, found, bits, type_name)
    distance = "" if ulps is None else f", {ulps:,} ulp{'s' * (ulps != 1)} of {type_name} apart"
    return f"{shown(found)} instead of {shown(expected)}{distance}"


def _element_type(instruction: Instruction, register: Register, *, is_written: bool) -> str | None:
    form, operands = instruction.form, instruction.operands
    places = [0] if is_written else range(form.has_destination, len(operands))
    index = next((place for place in places if register in operands[place].leaves()), None)
    if index is None:
        return None
    # The table gives an mma's operands as plain words; its four types are those of D, A, B and C.
    name = form.types[index] if form.opcode == "mma" and index < len(form.types) else form.operand_type(index)
    if name is None or (name[0] == "b" and name != "bf16" and name != "bf16x2"):
        return None
    return None if form.opcode in (*_MOVES, "ld", "st") and name[0] in "us" else name.removesuffix("x2")
