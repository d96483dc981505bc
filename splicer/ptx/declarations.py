"""Reading declarations, function headers and initializers."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

from splicer.ptx.constants import signed_value
from splicer.ptx.isa import SPACES
from splicer.ptx.operands import Immediate, Offset, Operand, Symbol, Variable
from splicer.ptx.shapes import constant_of
from splicer.ptx.syntax import COMMENT, NAME, STRING, WARP_SIZE, Malformed, parse_as, parse_number, without_comments
from splicer.ptx.types import TYPE_BITS
from splicer.support import limits
from splicer.support.source import Span

_TO_EQUALS = re.compile(rf"(?:[^=/]++|{COMMENT}|/)*+=")
_TO_BRACE = re.compile(rf"(?:[^{{}}/]++|{COMMENT}|/)*+([{{}}])")
_TO_COMMA_OR_BRACE = re.compile(rf"(?:[^{{,/]++|{COMMENT}|/)*+")
_INNERMOST_LIST = re.compile(r"\{[^{}]*+\}")
_WARP_SZ = re.compile(r"(?<![\w$%])WARP_SZ(?![\w$])")
_MOST_DIMENSIONS = 16
_ADDRESS_ITEM = re.compile(
    rf"""(?:(?P<mask>0[xX]\w++)\s*+\(\s*+)?
        (?P<generic>generic\s*+\(\s*+)? (?!WARP_SZ\b)(?P<name>{NAME})\s*+ (?(generic)\)\s*+)
        (?:\+(?P<offset>.+))? (?(mask)\))""",
    re.VERBOSE | re.DOTALL,
)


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
    initializer: Span | None = None

    def variables(self, span: Span, declared_at: int = -1) -> list[Variable]:
        count = self.vector * prod(self.dimensions)
        if not count and self.initializer:
            count = _outermost_items(self.initializer) * self.vector * prod(self.dimensions[1:])
        align = self.align or self.vector * max(1, TYPE_BITS[self.type] // 8)
        limits.VARIABLES.check(self.run or 0, span)
        names = [self.name] if self.run is None else [f"{self.name}{index}" for index in range(self.run)]
        shape = (self.space, self.type, count, align, span, self.is_extern)
        return [Variable(name, *shape, self.initializer, declared_at) for name in names]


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


def read_declaration(span: Span) -> tuple[Declared, ...]:
    """The names that a statement declares, each with its own initializer."""
    text = span.text.removesuffix(";")
    heads: list[str] = []  # the text before, between and after the initializers
    initializers: list[Span] = []
    end = 0
    while equals := _TO_EQUALS.match(text, end):
        heads.append(without_comments(equals[0][:-1]))
        end = _initializer_end(text, equals.end())
        initializers.append(Span(span.source, span.start + equals.end(), span.start + end))
    heads.append(without_comments(text[end:]))
    try:
        names = list(_declared_names(" ".join(heads)))
    except Malformed as error:
        raise error.at(span) from None
    owner = len(names) - 1
    for initializer, following in zip(reversed(initializers), reversed(heads), strict=False):
        owner = max(0, owner - following.count(","))
        names[owner] = replace(names[owner], initializer=initializer)
    return tuple(names)


def read_header(span: Span) -> Header:
    text = re.sub(rf"\.pragma\s*+{STRING}\s*+;", "", without_comments(span.text))
    try:
        _, results, _, parameters, *tuning = _parse("header", text).children
        return Header(_parameters(results), _parameters(parameters), dict(map(_tuning, tuning)))
    except Malformed as error:
        raise error.at(span) from None


def initial_values(variable: Variable) -> list[Immediate | AddressItem]:
    """A variable's initializer, flattened. As in ptxas, zeros pad only its end, and no short inner list."""
    if variable.initializer is None:
        return []
    items = re.sub(r"[{}]", " ", without_comments(variable.initializer.text)).split(",")
    try:
        return [_initial_value(item) for item in map(str.strip, items) if item]
    except Malformed as error:
        raise error.at(variable.span) from None


def _initializer_end(text: str, start: int) -> int:
    first = _TO_COMMA_OR_BRACE.match(text, start)
    end = first.end() if first else start
    if not text.startswith("{", end):
        return end
    depth = 0
    while brace := _TO_BRACE.match(text, end):
        end = brace.end()
        depth += 1 if brace[1] == "{" else -1
        if depth == 0:
            break
    return end


def _outermost_items(initializer: Span) -> int:
    inside = without_comments(initializer.text).strip()[1:-1]
    for _ in range(_MOST_DIMENSIONS):
        inside = _INNERMOST_LIST.sub("", inside)
    return inside.count(",") + 1


@lru_cache(maxsize=4096)
def _initial_value(item: str) -> Immediate | AddressItem:
    if found := _ADDRESS_ITEM.fullmatch(item):
        offset = signed_value(constant_of(found["offset"])) if found["offset"] else 0
        mask = _whole(found["mask"]) if found["mask"] else None
        return AddressItem(Offset(Symbol(found["name"]), offset), bool(found["generic"]), mask)
    return parse_number(item) if item.isalnum() else constant_of(item)


def _parse(rule: str, text: str) -> Any:
    """ptxas takes no expression in a size or an alignment, but it does take `WARP_SZ`."""
    return parse_as(rule, _WARP_SZ.sub(str(WARP_SIZE), text))


@lru_cache(maxsize=4096)
def _declared_names(text: str) -> tuple[Declared, ...]:
    qualifiers, *declarators = _parse("declaration", text).children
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
