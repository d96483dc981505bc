"""Phases: runs of consecutive mma, and the shape of the product that their accumulator chains make."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from splicer.ptx import Body, Instruction, Label, Operand, elements
from splicer.ptx.matrices import is_mma, is_sparse, matrix_shape, wmma_product
from splicer.support.errors import SpliceError

# Names the value that an operand holds at an mma. Equal names mean equal values.
Namer = Callable[[Operand, "Mma"], Hashable]


@dataclass(frozen=True, eq=False)
class Mma:
    """D = A x B + C, with each matrix as the operands that one lane holds. `e` is a sparse A's metadata."""

    instruction: Instruction
    m: int
    n: int
    k: int
    d: tuple[Operand, ...]
    a: tuple[Operand, ...]
    b: tuple[Operand, ...]
    c: tuple[Operand, ...]
    e: tuple[Operand, ...] = ()

    @classmethod
    def of(cls, instruction: Instruction) -> "Mma":
        shape = matrix_shape(instruction.form)
        operands = instruction.operands
        if shape is None or len(operands) < 4:
            raise SpliceError("an mma needs a shape and the operands D, A, B and C", instruction.span, code="syntax")
        d, a, b, c = map(elements, operands[:4])
        if product := wmma_product(instruction.form):  # the rest are copies, which it does not read
            a = a[: product.fragment("a").distinct_registers]
            b = b[: product.fragment("b").distinct_registers]
        return cls(instruction, *shape, d, a, b, c, tuple(operands[4:5]) if is_sparse(instruction.form) else ())


@dataclass(frozen=True)
class Chain:
    """mma linked D to C, which together make one tile of a result. `a` and `b` name the fragments it consumes."""

    mmas: list[Mma]
    a: frozenset[Hashable]
    b: frozenset[Hashable]

    @property
    def depth(self) -> int:
        return sum(mma.k for mma in self.mmas)


@dataclass(frozen=True)
class Dimensions:
    """When `is_dense` is false, the chains do not fill the M x N result, or differ in length."""

    m: int
    n: int
    k: int
    is_dense: bool

    @classmethod
    def of(cls, chains: Sequence[Chain]) -> "Dimensions":
        rows = {chain.a: chain.mmas[0].m for chain in chains}
        columns = {chain.b: chain.mmas[0].n for chain in chains}
        depths = {chain.depth for chain in chains}
        is_dense = len(depths) == 1 and len(chains) == len(rows) * len(columns)
        return cls(sum(rows.values()), sum(columns.values()), max(depths), is_dense)


@dataclass(frozen=True, eq=False)
class Phase:
    """`index` is its number, from 1."""

    index: int
    instructions: list[Instruction]

    @property
    def is_wmma(self) -> bool:
        return self.instructions[0].form.opcode == "wmma"

    @property
    def start(self) -> int:
        return self.instructions[0].position

    @property
    def end(self) -> int:
        return self.instructions[-1].position + 1

    @property
    def lines(self) -> tuple[int, int]:
        return self.instructions[0].line, self.instructions[-1].last_line

    @cached_property
    def mmas(self) -> list[Mma]:
        return [Mma.of(instruction) for instruction in self.instructions]

    @cached_property
    def chains(self) -> list[Chain]:
        # Inside a phase only mma write, so a value is a register and the mma that last wrote it.
        last_writer: dict[Operand, Mma] = {}
        names: dict[tuple[Operand, Mma], Hashable] = {}
        for mma in self.mmas:
            for operand in (*mma.a, *mma.b, *mma.c):
                names[operand, mma] = (last_writer[operand].instruction, operand) if operand in last_writer else operand
            last_writer.update(dict.fromkeys(mma.d, mma))
        return link_chains(self.mmas, lambda operand, mma: names[operand, mma])

    @cached_property
    def dimensions(self) -> Dimensions:
        return Dimensions.of(self.chains)


def find_phases(body: Body) -> list[Phase]:
    """In the order of the text. Those of `wmma` are numbered last, as recipes exist whose numbers count only `mma`."""
    runs: list[list[Instruction]] = [[]]
    for statement in body.statements:
        if type(statement) is Instruction and is_mma(statement.shape.form):
            if runs[-1] and runs[-1][0].form.opcode != statement.form.opcode:
                runs.append([])
            runs[-1].append(statement)
        elif runs[-1] and isinstance(statement, Instruction | Label):
            runs.append([])
    by_number = sorted(filter(None, runs), key=lambda run: run[0].form.opcode == "wmma")
    phases = [Phase(index, run) for index, run in enumerate(by_number, 1)]
    return sorted(phases, key=lambda phase: phase.start)


def outer_numbers(phases: Sequence[Phase]) -> tuple[int, int] | None:
    """The first and last number of neighbouring phases: of those of `mma`, if there are both kinds."""
    numbered = [phase for phase in phases if not phase.is_wmma] or phases
    return (numbered[0].index, numbered[-1].index) if numbered else None


def link_chains(mmas: Sequence[Mma], name: Namer) -> list[Chain]:
    """`name` must call a result `(instruction, register)`."""

    def fragment(operands: Sequence[Operand], mma: Mma) -> Hashable:
        return tuple(name(operand, mma) for operand in operands)

    runs: list[list[Mma]] = []
    open_ends: dict[Hashable, list[Mma]] = {}
    for mma in mmas:
        run = open_ends.pop(fragment(mma.c, mma), None)
        if run is None:
            run = []
            runs.append(run)
        run.append(mma)
        open_ends[tuple((mma.instruction, operand) for operand in mma.d)] = run

    chains = []
    for run in runs:
        a = frozenset(fragment(mma.a, mma) for mma in run)
        b = frozenset(fragment(mma.b, mma) for mma in run)
        chains.append(Chain(run, a, b))
    return chains
