"""Reading declarations, function headers and initializers."""

import re
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

from splicer.ptx.isa import SPACES
from splicer.ptx.operands import Immediate, Offset, Operand, Symbol, Variable
from splicer.ptx.syntax import COMMENT, NAME, STRING, Malformed, parse_as, parse_number, without_comments
from splicer.ptx.types import TYPE_BITS
from splicer.support import limits
from splicer.support.source import Span

_TO_EQUALS = re.compile(rf"(?:[^=/]++|{COMMENT}|/)*+=")
_MOST_DIMENSIONS = 16
_ADDRESS_ITEM = re.compile(rf"(?:(0[xX]\w+)\()?(generic\()?({NAME})\)?(?:\+(\d{{1,20}}))?\)?")


@dataclass(frozen=True)
class Declared:
    """One name of a declaration. `run` is the N of `%r<N>`."""

    name: str
    space: str
    type: str
    vector: int
    align: int | None
    dimensions: tuple[int, ...]
    run: int | None
    is_extern: bool

    def variables(self, span: Span, declared_at: int = -1, initializer: Span | None = None) -> list[Variable]:
        count = self.vector * prod(self.dimensions)
        if not count and initializer:
            count = initializer.text.count(",") + 1
        align = self.align or self.vector * max(1, TYPE_BITS[self.type] // 8)
        limits.VARIABLES.check(self.run or 0, span)
        names = [self.name] if self.run is None else [f"{self.name}{index}" for index in range(self.run)]
        shape = (self.space, self.type, count, align, span, self.is_extern)
        return [Variable(name, *shape, initializer, declared_at) for name in names]


@dataclass(frozen=True)
class Header:
    results: tuple[Declared, ...]
    parameters: tuple[Declared, ...]
    tuning: dict[str, tuple[int, ...]]


@dataclass(frozen=True, slots=True)
class AddressItem(Operand):
    """An initializer's item that holds an address, or with `mask` one byte of it."""

    place: Offset
    is_generic: bool
    mask: int | None


def read_declaration(span: Span) -> tuple[tuple[Declared, ...], Span | None]:
    """The names that a statement declares, and its initializer."""
    text = span.text.removesuffix(";")
    found = _TO_EQUALS.match(text)
    equals = found.end() - 1 if found else 0
    initializer = Span(span.source, span.start + equals + 1, span.start + len(text)) if equals else None
    try:
        return _declared_names(without_comments(text[:equals] if equals else text)), initializer
    except Malformed as error:
        raise error.at(span) from None


def read_header(span: Span) -> Header:
    text = re.sub(rf"\.pragma\s*+{STRING}\s*+;", "", without_comments(span.text))
    try:
        _, results, _, parameters, *tuning = parse_as("header", text).children
        return Header(_parameters(results), _parameters(parameters), dict(map(_tuning, tuning)))
    except Malformed as error:
        raise error.at(span) from None


def initial_values(variable: Variable) -> list[Immediate | AddressItem]:
    """A variable's initializer, flattened. Elements that it leaves out are zero."""
    if variable.initializer is None:
        return []
    text = re.sub(r"[\s{}]", "", without_comments(variable.initializer.text))
    try:
        return [_initial_value(item) for item in text.split(",") if item]
    except Malformed as error:
        raise error.at(variable.span) from None


def _initial_value(item: str) -> Immediate | AddressItem:
    if found := _ADDRESS_ITEM.fullmatch(item):
        mask, generic, name, offset = found.groups()
        return AddressItem(Offset(Symbol(name), int(offset or 0)), bool(generic), _whole(mask) if mask else None)
    number = parse_number(item.removeprefix("-"))
    if not item.startswith("-"):
        return number
    sign = 1 << number.float_bits - 1 if number.float_bits else 0
    return Immediate(number.value ^ sign if sign else -number.value, number.float_bits)


@lru_cache(maxsize=4096)
def _declared_names(text: str) -> tuple[Declared, ...]:
    qualifiers, *declarators = parse_as("declaration", text).children
    return tuple(_declared(qualifiers, declarator) for declarator in declarators)


def _parameters(tree: Any) -> tuple[Declared, ...]:
    return tuple(_declared(*parameter.children) for parameter in tree.children) if tree else ()


def _tuning(tree: Any) -> tuple[str, tuple[int, ...]]:
    name, *numbers = tree.children
    return name[1:], tuple(map(_whole, numbers))


def _declared(qualifiers: Any, declarator: Any) -> Declared:
    words: dict[str, int | None] = {}
    for word, *number in (qualifier.children for qualifier in qualifiers.children):
        if word == ".ptr":  # what follows describes the pointee
            break
        words[word[1:].partition("::")[0]] = _whole(number[0]) if number and number[0] else None
    space = next((word for word in words if word in (*SPACES, "reg", "tex")), None)
    type_name = next((word for word in words if word in TYPE_BITS), None)
    if space is None or type_name is None:
        raise Malformed("a declaration needs a state space and a type")
    name, run, *dimensions = declarator.children
    if len(dimensions) > _MOST_DIMENSIONS:
        raise Malformed(f"an array has at most {_MOST_DIMENSIONS} dimensions")
    return Declared(
        name=str(name),
        space=space,
        type=type_name,
        vector=next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1),
        align=words.get("align"),
        dimensions=tuple(_whole(dimension.children[0] or "0") for dimension in dimensions),
        run=_whole(run) if run else None,
        is_extern="extern" in words,
    )


def _whole(text: str) -> int:
    return parse_number(text).value
