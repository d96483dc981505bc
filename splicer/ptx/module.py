"""A PTX module and its functions. A function is parsed when first asked for, so one entry never pays for another."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from splicer.ptx.body import Body, parse_body
from splicer.ptx.declarations import Header, read_declaration, read_header
from splicer.ptx.operands import Operand, Symbol, Variable
from splicer.ptx.specials import RESERVED_SHARED, RESERVED_SHARED_BYTES
from splicer.support.errors import SpliceError, suggest
from splicer.support.files import encode
from splicer.support.source import Source, Span


@dataclass(eq=False)
class Function:
    module: "Module" = field(repr=False)
    name: str
    is_entry: bool
    span: Span = field(repr=False)  # from its first directive to its closing brace or semicolon
    header_span: Span = field(repr=False)
    body_span: Span | None = field(repr=False)  # between the braces; None for a declaration

    @cached_property
    def header(self) -> Header:
        return read_header(self.header_span)

    @cached_property
    def body(self) -> Body:
        """For a function that is only declared, its parameters and no statements."""
        span = self.body_span or Span(self.span.source, self.span.end, self.span.end)
        return parse_body(span, self.header, self.header_span, self.module.names)

    @cached_property
    def parameter_offsets(self) -> dict[Variable, int]:
        """Where each parameter lies in a kernel's argument block."""
        offsets = {}
        end = 0
        for parameter in self.body.parameters:
            if isinstance(parameter, Variable):
                offsets[parameter] = -(-end // parameter.align) * parameter.align
                end = offsets[parameter] + parameter.size
        return offsets


@dataclass(eq=False)
class Module:
    source: Source = field(repr=False)
    version: tuple[int, int] = (0, 0)
    target: tuple[str, ...] = ()
    header_end: int = 0  # offset just past `.version`, `.target` and `.address_size`
    functions: dict[str, Function] = field(default_factory=dict, repr=False)  # a definition replaces its prototype
    declarations: list[Span] = field(default_factory=list, repr=False)
    pragmas: list[Span] = field(default_factory=list, repr=False)  # those outside all functions

    @property
    def entries(self) -> list[Function]:
        return [function for function in self.functions.values() if function.is_entry and function.body_span]

    def entry(self, name: str, *, named_at: Span | None = None) -> Function:
        function = self.functions.get(name)
        if function is None or not function.is_entry or function.body_span is None:
            hint = suggest(name, (entry.name for entry in self.entries))
            raise SpliceError(f"{self.source.name} has no entry `{name}`", named_at, hint=hint, code="unknown-entry")
        return function

    @cached_property
    def variables(self) -> dict[str, Variable]:
        found = {}
        for span in self.declarations:
            for declared in read_declaration(span):
                found.update({variable.name: variable for variable in declared.variables(span)})
        if (start := self.source.text.find(RESERVED_SHARED)) >= 0:
            span = Span(self.source, start, start + len(RESERVED_SHARED))
            found[RESERVED_SHARED] = Variable(RESERVED_SHARED, "shared", "b8", RESERVED_SHARED_BYTES, 16, span)
        return found

    @cached_property
    def names(self) -> dict[str, Operand]:
        return {**{name: Symbol(name) for name in self.functions}, **self.variables}

    @cached_property
    def data(self) -> bytes:
        """The bytes that a loader would see, which is what hashes are taken of."""
        return encode(self.source.text)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()
