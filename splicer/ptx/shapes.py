"""Instruction shapes: an instruction with its names and numbers taken out.

A 60,000-line kernel has under a hundred shapes. Each is parsed once, into a builder that turns the atoms of any
instruction of that shape into operands.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, count
from typing import Any

from lark import Tree

from splicer.ptx import constants
from splicer.ptx.isa import Form, form_of
from splicer.ptx.operands import (
    Address,
    Arguments,
    Immediate,
    Indexed,
    Modified,
    Offset,
    Operand,
    Pair,
    Register,
    Variable,
    Vector,
)
from splicer.ptx.syntax import WARP_SIZE, Malformed, parse_as, parse_number
from splicer.support import limits

# Quick, and right for what compilers write. Where it is wrong the pattern does not parse, and `split_exactly` is used.
ATOM = re.compile(r"([%\w$](?:(?<=\d)\d*+\.?\d*+[eE][+-]\d++|[\w$.]*+))", re.ASCII)
# This one knows of `.5`, of casts, and of `%` as an operator.
_EXACT_ATOM = re.compile(
    r"((?<![\w.])(?:\d++\.?\d*+|\.\d++)[eE][+-]\d++|(?:%[\w$]|(?<![\w.])[\w$]|\.\d)[\w$.]*+)", re.ASCII
)
_SPACED_MODIFIERS = re.compile(r"(?:\s*+\.[\w:]++)*+")
_SPACE_BEFORE_SELECTOR = re.compile(r"(?<=[\w$])\s++(?=\.[A-Za-z])")
# What is left of a pattern without these may be a constant expression.
_NO_EXPRESSION = re.compile(r"^[^,]*\|#(?=,)|\[#\+-?#\]|[]{}#,]|(?<!#)\[")
_BRACKETS: dict[type[Operand], tuple[str, str]] = {Vector: ("{", "}"), Arguments: ("(", ")")}
_ZERO = Immediate(0)

OperandMaker = Callable[[Sequence[Operand]], Operand]


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    form: Form
    pattern: str  # such as "{#,#},[#+#]"
    builders: tuple[OperandMaker, ...]
    written: int  # how many of the leading atoms are destinations
    has_arithmetic: bool  # other than in `[#+#]`
    has_expression: bool  # so its atoms may not be its operands' leaves
    offsets: tuple[int, ...]  # the atoms that follow the `+` of such an address
    is_plain: bool  # known, and with neither of those, so building its operands cannot fail


def shape_of(opcode: str, between_atoms: Sequence[str]) -> Shape:
    if any("#" in piece for piece in between_atoms):
        raise Malformed("`#` has no place in an instruction")
    return _shape(form_of(opcode), "".join("#".join(between_atoms).split()))


def split_exactly(opcode: str, text: str) -> tuple[Shape, list[str]]:
    """The shape and the atoms of an instruction in any legal spelling. `text` is what follows the opcode."""
    modifiers = next(_SPACED_MODIFIERS.finditer(text))[0]
    pieces = _EXACT_ATOM.split(_SPACE_BEFORE_SELECTOR.sub("", text[len(modifiers) :]))
    return shape_of(opcode + "".join(modifiers.split()), pieces[::2]), pieces[1::2]


def in_standard_spelling(form: Form, operands: Sequence[Operand]) -> tuple[Shape, list[Operand]]:
    """The shape and the atoms with every constant worked out and every vector written in full."""
    atoms: list[Operand] = []
    pattern = ",".join([_spell(operand, atoms) for operand in operands])
    return _shape(form, pattern), atoms


def constant_of(text: str) -> Immediate:
    """The value of a constant expression that stands alone."""
    pieces = _EXACT_ATOM.split(text)
    atoms = [WARP_SIZE if atom == "WARP_SZ" else parse_number(atom) for atom in pieces[1::2]]
    values = [build(atoms) for build in shape_of("mov", pieces[::2]).builders]
    if len(values) != 1 or not isinstance(values[0], Immediate):
        raise Malformed(f"`{text:.40}` is not a constant")
    return values[0]


@cache
def _shape(form: Form, pattern: str) -> Shape:
    if len(pattern) - pattern.count("#") - pattern.count(",") > limits.NESTING.most:
        raise Malformed(f"operands nest more than {limits.NESTING.most} deep")
    trees = _trees("call_operands" if form.opcode == "call" else "operands", pattern)
    slots = count()
    builders = tuple(_operand_builder(form, index, tree, slots) for index, tree in enumerate(trees))
    if form.has_destination and not trees:
        raise Malformed(f"`{form}` has no operands")
    written = 0
    if form.has_destination and (trees[0].data == "arguments" if form.opcode == "call" else trees[0].data != "address"):
        written = sum(1 for _ in trees[0].find_data("atom"))
    plain = re.sub(r"\[#\+-?#\]|[][{}#,]", "", pattern)
    has_arithmetic = bool(plain) or "#[" in pattern
    has_expression = bool(_NO_EXPRESSION.sub("", pattern).strip("()" if form.opcode == "call" else ""))
    offsets = tuple(pattern.count("#", 0, found.end()) for found in re.finditer(r"\[#\+", pattern))
    is_plain = form.is_known and not has_arithmetic and not offsets
    return Shape(form, pattern, builders, written, has_arithmetic, has_expression, offsets, is_plain)


@cache
def _trees(rule: str, pattern: str) -> list[Any]:
    return parse_as(rule, pattern).children


def _operand_builder(form: Form, index: int, tree: Tree[Any], slots: Iterator[int]) -> OperandMaker:
    build = _builder(tree, slots)
    if tree.data == "element" and form.is_known and form.operand_type(index) is None:
        return lambda atoms: _address(build(atoms))
    return build


def _builder(tree: Tree[Any], slots: Iterator[int]) -> OperandMaker:
    """For a whole operand, or an item of one. Only there may a name come before a constant."""
    if tree.data in _COMPOUNDS:
        parts = [_builder(child, slots) for child in _subtrees(tree)]
        combine = _COMPOUNDS[tree.data]
        return lambda atoms: combine(*[part(atoms) for part in parts])
    if not _starts_with_sum(tree):
        return _evaluator(tree, slots)
    first = next(slots)
    evaluate = _evaluator(tree, chain([first], slots))
    is_one_number = tree.children[1] == "+" and all(child.data == "atom" for child in _subtrees(tree))

    def build(atoms: Sequence[Operand]) -> Operand:
        base = atoms[first]
        if type(base) is Immediate:
            return evaluate(atoms)
        # All that follows the name is one expression: `table+1<<2` is 4 bytes in.
        offset = atoms[first + 1] if is_one_number else evaluate([*atoms[:first], _ZERO, *atoms[first + 1 :]])
        return Offset(base, constants.signed_value(offset))

    return build


def _evaluator(tree: Tree[Any], slots: Iterator[int]) -> OperandMaker:
    if tree.data == "atom":
        return operator.itemgetter(next(slots))
    parts = [_evaluator(child, slots) for child in _subtrees(tree)]
    signs = [str(child) for child in tree.children if not isinstance(child, Tree)]
    combine = _OPERATORS[tree.data]
    if tree.data == "unary" and tree.children[1].data == "atom":
        combine = _prefixed
    return lambda atoms: combine(*signs, *[part(atoms) for part in parts])


def _subtrees(tree: Tree[Any]) -> list[Tree[Any]]:
    return [child for child in tree.children if isinstance(child, Tree)]


def _starts_with_sum(tree: Tree[Any]) -> bool:
    while tree.data in ("binary", "conditional"):
        if tree.children[0].data == "atom":
            return tree.children[1] in ("+", "-")
        tree = tree.children[0]
    return False


def _address(first: Operand, *rest: Operand) -> Operand:
    return Address(first.base, first.offset, rest) if isinstance(first, Offset) else Address(first, 0, rest)


def _element(array: Operand, index: Operand) -> Operand:
    if isinstance(array, Variable):
        if isinstance(index, Immediate):
            return Offset(array, constants.signed_value(index) * array.element_size)
        register, offset = (index.base, index.offset) if isinstance(index, Offset) else (index, 0)
        if isinstance(register, Register):
            return Indexed(array, register, offset)
    raise Malformed(f"`{array}[{index}]` must be an array, and a constant or a register")


def _prefixed(sign: str, atom: Operand) -> Operand:
    if not isinstance(atom, Immediate) and sign in ("+", "-", "!", "~"):
        return atom if sign == "+" else Modified(atom, sign)
    if isinstance(atom, Immediate) and atom.float_bits == 32 and sign == "-":
        return Immediate(atom.value ^ 1 << 31, 32)  # ptxas has no `-0f...`, but it can mean nothing else
    return constants.unary(sign, atom)


def _binary(sign: str, left: Operand, right: Operand) -> Operand:
    if sign == "|" and not isinstance(left, Immediate | Pair) and not isinstance(right, Immediate):
        return Pair((left, right))
    return constants.binary(sign, left, right)


def _spell(operand: Operand, atoms: list[Operand]) -> str:
    """The operand's pattern. Its atoms are added to `atoms`."""
    match operand:
        case Vector() | Arguments():
            opening, closing = _BRACKETS[type(operand)]
            return opening + ",".join([_spell(item, atoms) for item in operand.items]) + closing
        case Pair():
            return "|".join([_spell(item, atoms) for item in operand.items])
        case Modified(selector=""):
            return operand.prefix + _spell(operand.inner, atoms)
        case Offset():
            return _spell_sum(operand.base, operand.offset, atoms)
        case Indexed():
            return f"{_spell(operand.array, atoms)}[{_spell_sum(operand.index, operand.offset, atoms)}]"
        case Address(base=Indexed()):
            return _spell(operand.base, atoms)
        case Address():
            first = _spell_sum(operand.base, operand.offset, atoms)
            return "[" + ",".join([first, *(_spell(item, atoms) for item in operand.rest)]) + "]"
    atoms.append(operand)
    return "#"


def _spell_sum(base: Operand, offset: int, atoms: list[Operand]) -> str:
    return "+".join([_spell(term, atoms) for term in ((base, Immediate(offset)) if offset else (base,))])


_COMPOUNDS: dict[str, Callable[..., Operand]] = {
    "vector": lambda *items: Vector(items),
    "arguments": lambda *items: Arguments(items),
    "either": lambda *items: Pair(items),
    "address": _address,
    "element": _element,
}
_OPERATORS: dict[str, Callable[..., Operand]] = {
    "group": lambda inner: inner,
    "unary": constants.unary,
    "binary": _binary,
    "conditional": constants.conditional,
    "masked": constants.masked,
}
