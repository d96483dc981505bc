"""Parsing one function's body into statements whose names are resolved."""

import gc
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from splicer.ptx.declarations import Declared, Header, read_declaration
from splicer.ptx.operands import Immediate, Operand, Register, Symbol, Target, Variable, Vector
from splicer.ptx.scopes import Scope
from splicer.ptx.shapes import ATOM, Shape, in_standard_spelling, shape_of, split_exactly
from splicer.ptx.statements import Declaration, Directive, Instruction, Label, ScopeClose, ScopeOpen, Statement
from splicer.ptx.syntax import BLANK, COMMENT, FILE, NAME, STRING, Malformed, without_comments
from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.source import Span

_TO_SEMICOLON = rf'[^;/"]*+(?:(?:{COMMENT}|{STRING}|/)[^;/"]*+)*+'
# `.loc` has no `;`. It ends with its operands, and an instruction may follow on the same line.
_NUMBER = rf"{BLANK}\d\w*+"
_INLINED = rf"{BLANK},{BLANK}(?:function_name{BLANK}[\w$%.]++(?:{BLANK}\+{_NUMBER})?|inlined_at(?:{_NUMBER}){{3}})"
_LOC = rf"\.loc\b(?:{_NUMBER}){{3}}(?:{_INLINED})*+"
_STATEMENT = re.compile(
    rf"""{BLANK}(?:
        (?P<open>\{{) | (?P<close>\}})
      | (?P<label>(?P<name>{NAME}){BLANK}:(?!:))
      | (?P<instruction>(?:@{BLANK}(?P<negated>!)?{BLANK}(?P<guard>{NAME}){BLANK})?
            (?P<opcode>[a-z][\w.:]*+)(?P<operands>{_TO_SEMICOLON});)
      | (?P<directive>{_LOC} | {FILE} | \.(?!loc\b|file\b){_TO_SEMICOLON};)
      | (?P<end>\Z) | (?P<junk>.)
    )""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_OPEN, _CLOSE, _INSTRUCTION, _GUARD, _OPCODE, _OPERANDS, _END = (
    _STATEMENT.groupindex[name] for name in ("open", "close", "instruction", "guard", "opcode", "operands", "end")
)
_DIRECTIVE_NAME = re.compile(r"\.\w*")
_LISTED_LABEL = re.compile(rf"({NAME})\s*+(?:<\s*+(\d{{1,9}})\s*+>)?")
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
    results = tuple(reader.declare_formal(declared, header_span) for declared in header.results)
    parameters = tuple(reader.declare_formal(declared, header_span) for declared in header.parameters)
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


def _listed_labels(table: Directive) -> Iterator[str]:
    """`L<3>` stands for L0, L1 and L2."""
    for name, run in _LISTED_LABEL.findall(without_comments(table.text).removeprefix(table.name)):
        if run:
            yield from (f"{name}{index}" for index in range(int(run)))
        else:
            yield name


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
        """Instructions and braces are nearly all of a body, so they are handled here and not in calls of their own."""
        source = self.source
        statements = self.statements
        open_scopes = self.open_scopes
        shapes = self.shapes
        scope = self.scope
        split = ATOM.split
        deepest = limits.NESTING.most
        start = end = 0
        try:
            for position, found in enumerate(_STATEMENT.finditer(source.text, self.span.start, self.span.end)):
                kind = found.lastindex or _END
                start, end = found.span(kind)
                if kind == _INSTRUCTION:
                    guard, opcode, text = found.group(_GUARD, _OPCODE, _OPERANDS)
                    pieces = split(without_comments(text) if "/" in text else text)
                    key = (opcode, *pieces[::2])
                    try:
                        shape = shapes.get(key) or shapes.setdefault(key, shape_of(opcode, key[1:]))
                        names = pieces[1::2]
                    except Malformed:
                        shape, names = split_exactly(opcode, without_comments(text))
                    known = scope.known
                    atoms = []
                    registers = []
                    for name in names:
                        atom = known.get(name) or scope.resolve(name) or Symbol(name)
                        atoms.append(atom)
                        if type(atom) is Register:
                            registers.append(atom)
                    reads = registers[shape.written :]
                    writes = registers[: shape.written]
                    instruction = Instruction(source, start, end, position, shape, atoms, None, False, reads, writes)
                    statements.append(instruction)
                    if guard or len(registers) < len(atoms) or not shape.is_plain:
                        self._complete(instruction, guard, bool(found["negated"]))
                        scope = self.scope
                elif kind == _OPEN:
                    opening = ScopeOpen(source, start, end, position)
                    statements.append(opening)
                    open_scopes.append(opening)
                    if len(open_scopes) > deepest:
                        limits.NESTING.check(len(open_scopes), opening.span)
                elif kind == _CLOSE:
                    if not open_scopes:
                        raise Malformed("this `}` closes nothing")
                    opening = open_scopes.pop()
                    opening.closed_at = position
                    statements.append(ScopeClose(source, start, end, position, opening.position))
                    if scope.depth > len(open_scopes):
                        scope = self.scope = scope.parent or scope
                elif kind == _END:
                    break
                else:
                    read = {"label": self._label, "directive": self._directive}.get(found.lastgroup or "", self._junk)
                    scope = self._innermost_scope()
                    statements.append(read(found, start, end, position))
        except Malformed as error:
            raise error.at(Span(source, start, end)) from None
        if open_scopes:
            raise Malformed("this `{` is never closed").at(open_scopes[-1].span)
        for statement, scope in self.awaiting_labels:
            self._resolve_labels(statement, scope)

    def _innermost_scope(self) -> Scope:
        """Most braces declare nothing, so they get a Scope only when something needs it."""
        while self.scope.depth < len(self.open_scopes):
            self.scope = Scope(self.scope, self.scope.outer)
        return self.scope

    def _complete(self, instruction: Instruction, guard_name: str | None, negated: bool) -> None:
        """For one that is more than a known opcode on plain registers."""
        if instruction.shape.has_expression or Vector in map(type, instruction.atoms):
            instruction.shape, instruction.atoms = in_standard_spelling(instruction.form, instruction.operands)
        shape = instruction.shape
        awaits_label = False
        reads: list[Register] = []
        writes: list[Register] = []
        for slot, atom in enumerate(instruction.atoms):
            if type(atom) is Register:
                (writes if slot < shape.written else reads).append(atom)
            elif type(atom) is Symbol:
                awaits_label = True
            elif type(atom) is not Immediate:
                (writes if slot < shape.written else reads).extend(r for r in atom.leaves() if type(r) is Register)
        if awaits_label:
            self.awaiting_labels.append((instruction, self._innermost_scope()))
        instruction.reads = reads
        instruction.writes = writes if shape.form.is_known else writes + reads
        if guard_name:
            guard = self.scope.known.get(guard_name) or self.scope.resolve(guard_name)
            if not isinstance(guard, Register):
                raise self._undeclared(guard_name, instruction)
            instruction.guard = guard
            instruction.negated = negated
            reads.append(guard)
        is_doubtful = shape.has_arithmetic
        for slot in shape.offsets:
            base, offset = instruction.atoms[slot - 1 : slot + 1]
            if type(base) is Immediate or type(offset) is not Immediate or offset.float_bits > 0:
                is_doubtful = True
        if is_doubtful:  # a fault must show now, while its place is known
            _ = instruction.operands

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
        names = read_declaration(span)
        variables: list[Variable] = []
        for declared in names:
            if declared.space == "reg":
                limits.REGISTERS.check(declared.run or 0, span)
                self.scope.declare_registers(declared, position)
            else:
                variables += declared.variables(span, position)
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
            statement.targets = tuple(map(target, _listed_labels(statement)))
            return
        for slot, atom in enumerate(statement.atoms):
            if type(atom) is Symbol and atom.name not in scope.outer and statement.form.is_known:
                statement.atoms[slot] = target(atom.name)

    def _undeclared(self, name: str, statement: Statement) -> SpliceError:
        found = re.search(rf"(?<![\w$%.]){re.escape(name)}(?![\w$])", statement.text)
        start = statement.start + (found.start() if found else 0)
        return SpliceError(
            f"`{name}` is not declared",
            Span(self.source, start, start + len(name)),
            code="undeclared",
            hint="declare it, or check its spelling and the size of its `.reg` run",
        )
