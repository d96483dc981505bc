"""The statements of a function's body, each with its place in the source."""

from dataclasses import dataclass

from splicer.ptx.isa import Form
from splicer.ptx.operands import Operand, Register, Target, Variable
from splicer.ptx.shapes import Shape
from splicer.support.source import Source, Span


@dataclass(eq=False, slots=True, repr=False)
class Statement:
    """`position` is the index in `Body.statements`; `start` and `end` are offsets in the source."""

    source: Source
    start: int
    end: int
    position: int

    @property
    def span(self) -> Span:
        return Span(self.source, self.start, self.end)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.line_of(self.start)

    @property
    def last_line(self) -> int:
        return self.source.line_of(self.end - 1)

    def __repr__(self) -> str:
        return f"<{self.line}: {' '.join(self.text.split())}>"


@dataclass(eq=False, slots=True, repr=False)
class Instruction(Statement):
    """`reads` includes the guard. An unknown instruction may read, and may write, every register it names."""

    shape: Shape
    atoms: list[Operand]  # the names and numbers as written, resolved, left to right
    guard: Register | None
    negated: bool
    reads: list[Register]
    writes: list[Register]

    @property
    def form(self) -> Form:
        return self.shape.form

    @property
    def operands(self) -> tuple[Operand, ...]:
        """Built on each use, since most passes need only `reads` and `writes`."""
        return tuple(build(self.atoms) for build in self.shape.builders)

    @property
    def is_copy(self) -> bool:
        """Whether it is a `mov` of one atom, `atoms[1]`, which packs and unpacks nothing. It may have a guard."""
        return self.shape.pattern == "#,#" and self.shape.form.opcode == "mov"

    @property
    def always_writes(self) -> bool:
        return self.guard is None and self.shape.form.is_known

    def __str__(self) -> str:
        """One line in a standard spelling."""
        guard = f"@{'!' if self.negated else ''}{self.guard} " if self.guard else ""
        return f"{guard}{self.form} {', '.join(map(str, self.operands))}".rstrip() + ";"


@dataclass(eq=False, slots=True, repr=False)
class Label(Statement):
    name: str


@dataclass(eq=False, slots=True, repr=False)
class Declaration(Statement):
    """Declares registers (`space` is "reg", and `variables` is empty) or variables."""

    space: str
    variables: tuple[Variable, ...]


@dataclass(eq=False, slots=True, repr=False)
class Directive(Statement):
    """Such as `.loc` or `.pragma`. A `.branchtargets` follows the label that names it, and fills `targets`."""

    name: str
    targets: tuple[Target, ...] = ()


@dataclass(eq=False, slots=True, repr=False)
class ScopeOpen(Statement):
    closed_at: int = -1


@dataclass(eq=False, slots=True, repr=False)
class ScopeClose(Statement):
    opened_at: int = -1
