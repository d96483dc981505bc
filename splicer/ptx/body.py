"""Parsing one function's body into statements whose names are resolved."""

import gc
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from splicer.ptx.declarations import Declared, Header, read_declaration
from splicer.ptx.operands import Operand, Register, Symbol, Target, Variable
from splicer.ptx.scopes import Scope
from splicer.ptx.shapes import ATOM, Shape, shape_of
from splicer.ptx.statements import Declaration, Directive, Instruction, Label, ScopeClose, ScopeOpen, Statement
from splicer.ptx.syntax import BLANK, COMMENT, NAME, STRING, Malformed, without_comments
from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.source import Span

_TO_SEMICOLON = rf'[^;/"]*+(?:(?:{COMMENT}|{STRING}|/)[^;/"]*+)*+'
_STATEMENT = re.compile(
    rf"""{BLANK}(?:
        (?P<open>\{{) | (?P<close>\}})
      | (?P<label>(?P<name>{NAME})\s*+:(?!:))
      | (?P<instruction>(?:@\s*+(?P<negated>!)?\s*+(?P<guard>{NAME}){BLANK})?
            (?P<opcode>[a-z][\w.:]*+)(?P<operands>{_TO_SEMICOLON});)
      | (?P<directive>\.(?:loc|file)\b[^\r\n]*+ | \.{_TO_SEMICOLON};)
      | (?P<end>\Z) | (?P<junk>.)
    )""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_DIRECTIVE_NAME = re.compile(r"\.\w*")
_DECLARES = (".reg", ".param", ".local", ".shared", ".const", ".global", ".extern")


@dataclass(frozen=True, eq=False)
class Body:
    """`registers` holds those that are used or declared singly; a register's `index` is its place there."""

    statements: list[Statement]
    registers: list[Register]
    results: tuple[Operand, ...]  # Variables, or Registers where the header says `.reg`
    parameters: tuple[Operand, ...]

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [statement for statement in self.statements if type(statement) is Instruction]

    @cached_property
    def variables(self) -> list[Variable]:
        declarations = (statement for statement in self.statements if type(statement) is Declaration)
        return [variable for declaration in declarations for variable in declaration.variables]


def parse_body(span: Span, header: Header, header_span: Span, outer: Mapping[str, Operand]) -> Body:
    """`span` is the text between the function's braces, and `outer` holds the module's names."""
    reader = _BodyReader(span, Scope(None, outer))
    results, parameters = (
        tuple(reader.declare_formal(declared, header_span) for declared in formals)
        for formals in (header.results, header.parameters)
    )
    with collector_paused():
        reader.read()
    return Body(reader.statements, reader.scope.registers, results, parameters)


@contextmanager
def collector_paused() -> Iterator[None]:
    """While a large graph is built nothing in it is garbage, and looking would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _BodyReader:
    def __init__(self, span: Span, scope: Scope) -> None:
        self.span = span
        self.source = span.source
        self.scope = scope
        self.statements: list[Statement] = []
        self.open_scopes: list[ScopeOpen] = []
        self.shapes: dict[tuple[str, ...], Shape] = {}
        self.awaiting_labels: list[tuple[Instruction | Directive, Scope]] = []

    def declare_formal(self, declared: Declared, header_span: Span) -> Operand:
        if declared.space == "reg" and declared.run is None:
            self.scope.declare_registers(declared, -1)
        elif declared.run is None:
            self.scope.declare(declared.name, declared.variables(header_span)[0])
        else:
            raise Malformed("a parameter cannot be a run of registers").at(header_span)
        return self.scope.names[declared.name]

    def read(self) -> None:
        readers = {
            "instruction": self._instruction,
            "open": self._open,
            "close": self._close,
            "label": self._label,
            "directive": self._directive,
            "junk": self._junk,
        }
        statements = self.statements
        for found in _STATEMENT.finditer(self.source.text, self.span.start, self.span.end):
            kind = found.lastgroup or "end"
            if kind == "end":
                break
            start, end = found.span(kind)
            try:
                statements.append(readers[kind](found, start, end, len(statements)))
            except Malformed as error:
                raise error.at(Span(self.source, start, end)) from None
        if self.open_scopes:
            raise Malformed("this `{` is never closed").at(self.open_scopes[-1].span)
        for statement, scope in self.awaiting_labels:
            self._resolve_labels(statement, scope)

    def _instruction(self, found: re.Match[str], start: int, end: int, position: int) -> Statement:
        negated, guard_name, opcode, text = found.group("negated", "guard", "opcode", "operands")
        pieces = ATOM.split(without_comments(text) if "/" in text else text)
        key = (opcode, *pieces[::2])
        shape = self.shapes.get(key) or self.shapes.setdefault(key, shape_of(opcode, key[1:]))
        scope = self.scope
        known = scope.known
        atoms = [known.get(name) or scope.resolve(name) or Symbol(name) for name in pieces[1::2]]
        instruction = Instruction(self.source, start, end, position, shape, atoms, None, bool(negated), [], [])
        writes, reads = instruction.writes, instruction.reads
        for slot, atom in enumerate(atoms):
            into = writes if slot < shape.written else reads
            if type(atom) is Register:
                into.append(atom)
            elif type(atom) is Symbol:
                self.awaiting_labels.append((instruction, scope))
            else:
                into += [leaf for leaf in atom.leaves() if type(leaf) is Register]
        if not shape.form.is_known:
            writes += reads
        if guard_name:
            guard = known.get(guard_name) or scope.resolve(guard_name)
            if not isinstance(guard, Register):
                raise self._undeclared(guard_name, instruction)
            instruction.guard = guard
            reads.append(guard)
        if shape.has_arithmetic:
            _ = instruction.operands
        return instruction

    def _open(self, _: re.Match[str], start: int, end: int, position: int) -> Statement:
        self.open_scopes.append(ScopeOpen(self.source, start, end, position))
        if len(self.open_scopes) > limits.NESTING.most:
            limits.NESTING.check(len(self.open_scopes), self.open_scopes[-1].span)
        self.scope = Scope(self.scope)
        return self.open_scopes[-1]

    def _close(self, _: re.Match[str], start: int, end: int, position: int) -> Statement:
        if self.scope.parent is None:
            raise Malformed("this `}` closes nothing")
        opening = self.open_scopes.pop()
        opening.closed_at = position
        self.scope = self.scope.parent
        return ScopeClose(self.source, start, end, position, opening.position)

    def _label(self, found: re.Match[str], start: int, end: int, position: int) -> Statement:
        name = found["name"]
        if name in self.scope.labels:
            raise Malformed(f"the label `{name}` is defined twice")
        self.scope.labels[name] = Target(name, position)
        return Label(self.source, start, end, position, name)

    def _directive(self, found: re.Match[str], start: int, end: int, position: int) -> Statement:
        name = _DIRECTIVE_NAME.findall(found["directive"][:24])[0]
        if name not in _DECLARES:
            directive = Directive(self.source, start, end, position, name)
            if name == ".branchtargets":
                self.awaiting_labels.append((directive, self.scope))
            return directive
        span = Span(self.source, start, end)
        names, initializer = read_declaration(span)
        variables: list[Variable] = []
        for declared in names:
            if declared.space == "reg":
                limits.REGISTERS.check(declared.run or 0, span)
                self.scope.declare_registers(declared, position)
            else:
                variables += declared.variables(span, position, initializer)
        for variable in variables:
            self.scope.declare(variable.name, variable)
        return Declaration(self.source, start, end, position, names[0].space, tuple(variables))

    def _junk(self, found: re.Match[str], start: int, end: int, position: int) -> Statement:
        raise Malformed("this is not a PTX statement, or it has no `;`")

    def _resolve_labels(self, statement: Instruction | Directive, scope: Scope) -> None:
        def target(name: str) -> Target:
            label = scope.label(name)
            if label is None:
                raise self._undeclared(name, statement)
            return label

        if isinstance(statement, Directive):
            statement.targets = tuple(map(target, ATOM.findall(without_comments(statement.text))[1:]))
            return
        for slot, atom in enumerate(statement.atoms):
            if type(atom) is Symbol and self.scope.names.get(atom.name) != atom and statement.form.is_known:
                statement.atoms[slot] = target(atom.name)

    def _undeclared(self, name: str, statement: Statement) -> SpliceError:
        start = statement.start + max(0, statement.text.find(name))
        return SpliceError(
            f"`{name}` is not declared",
            Span(self.source, start, start + len(name)),
            code="undeclared",
            hint="declare it, or check its spelling and the size of its `.reg` run",
        )
