"""Instruction shapes: an instruction with its names and numbers taken out.

A 60,000-line kernel has under a hundred shapes. Each is parsed once, into a builder that turns the atoms of any
instruction of that shape into operands.
"""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

from lark import Tree

from splicer.ptx.isa import Form, form_of
from splicer.ptx.operands import Address, Arguments, Immediate, Modified, Offset, Operand, Pair, Variable, Vector
from splicer.ptx.syntax import Malformed, parse_as
from splicer.ptx.types import TYPE_BITS
from splicer.support import limits

ATOM = re.compile(r"([%\w$](?:(?<=\d)\d*+\.?\d*+[eE][+-]\d++|[\w$.]*+))", re.ASCII)

Builder = Callable[[Sequence[Operand]], Operand]

_FOLD: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "<<": lambda a, b: a << (b & 63),
    ">>": lambda a, b: a >> (b & 63),
    "&": operator.and_,
    "^": operator.xor,
}


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    form: Form
    pattern: str  # such as "{#,#},[#+#]"
    builders: tuple[Builder, ...]
    written: int  # how many of the leading atoms are destinations
    has_arithmetic: bool  # other than in `[#+#]`
    offsets: tuple[int, ...]  # the atoms that follow the `+` of such an address
    is_plain: bool  # known, and with neither of those, so building its operands cannot fail


def shape_of(opcode: str, between_atoms: Sequence[str]) -> Shape:
    if any("#" in piece for piece in between_atoms):
        raise Malformed("`#` has no place in an instruction")
    return _shape(form_of(opcode), "".join("#".join(between_atoms).split()))


@cache
def _shape(form: Form, pattern: str) -> Shape:
    if len(pattern) - pattern.count("#") - pattern.count(",") > limits.NESTING.most:
        raise Malformed(f"operands nest more than {limits.NESTING.most} deep")
    trees = _trees("call_operands" if form.opcode == "call" else "operands", pattern)
    slots = count()
    builders = tuple(_builder(tree, slots) for tree in trees)
    if form.has_destination and not trees:
        raise Malformed(f"`{form}` has no operands")
    written = 0
    if form.has_destination and (trees[0].data == "arguments" if form.opcode == "call" else trees[0].data != "address"):
        written = sum(1 for _ in trees[0].find_data("atom"))
    plain = re.sub(r"\[#\+-?#\]|[][{}#,]", "", pattern)
    has_arithmetic = bool(plain) or "#[" in pattern
    offsets = tuple(pattern.count("#", 0, found.end()) for found in re.finditer(r"\[#\+", pattern))
    is_plain = form.is_known and not has_arithmetic and not offsets
    return Shape(form, pattern, builders, written, has_arithmetic, offsets, is_plain)


@cache
def _trees(rule: str, pattern: str) -> list[Any]:
    return parse_as(rule, pattern).children


def _builder(tree: Tree[Any], slots: "count[int]") -> Builder:
    if tree.data == "atom":
        return operator.itemgetter(next(slots))
    parts = [_builder(child, slots) for child in tree.children if isinstance(child, Tree)]
    signs = [str(child) for child in tree.children if not isinstance(child, Tree)]
    combine = _COMBINE[tree.data]
    return lambda atoms: combine(*signs, *[part(atoms) for part in parts])


def _address(first: Operand, *rest: Operand) -> Operand:
    return Address(first.base, first.offset, rest) if isinstance(first, Offset) else Address(first, 0, rest)


def _either(left: Operand, right: Operand) -> Operand:
    if isinstance(left, Immediate) and isinstance(right, Immediate):
        return Immediate(left.value | right.value)
    return Pair((left, right))


def _unary(sign: str, operand: Operand) -> Operand:
    if sign == "+":
        return operand
    if not isinstance(operand, Immediate):
        return Modified(operand, sign)
    if operand.float_bits and sign == "-":
        return Immediate(operand.value ^ 1 << operand.float_bits - 1, operand.float_bits)
    return Immediate({"-": -operand.value, "~": ~operand.value, "!": int(not operand.value)}[sign])


def _binary(sign: str, left: Operand, right: Operand) -> Operand:
    if isinstance(left, Immediate) and not isinstance(right, Immediate) and sign == "+":
        left, right = right, left
    if isinstance(right, Immediate) and not right.float_bits and (right.value or sign != "/"):
        if isinstance(left, Immediate) and not left.float_bits:
            value = _FOLD[sign](left.value, right.value)
            return Immediate(value if value.bit_length() <= 64 else value % (1 << 64))
        if sign in "+-" and not isinstance(left, Immediate):
            base, offset = (left.base, left.offset) if isinstance(left, Offset) else (left, 0)
            return Offset(base, _FOLD[sign](offset, right.value))
    raise Malformed(f"cannot work out `{left} {sign} {right}`")


def _element(array: Operand, index: Operand) -> Operand:
    if not isinstance(array, Variable) or not isinstance(index, Immediate):
        raise Malformed(f"`{array}[{index}]` must be an array and a constant")
    return Offset(array, index.value * TYPE_BITS[array.type] // 8)


_COMBINE: dict[str, Callable[..., Operand]] = {
    "vector": lambda *items: Vector(items),
    "arguments": lambda *items: Arguments(items),
    "address": _address,
    "either": _either,
    "unary": _unary,
    "binary": _binary,
    "element": _element,
}
