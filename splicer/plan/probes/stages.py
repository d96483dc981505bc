"""Stages: named sets of words at a place in a kernel. Their order is defined here, for every probe and report.

`pN` is phase N's results: the D of each chain's last mma, in the order in which the chains start. `pNa`, `pNb` and
`pNc` are its distinct A, B and C fragments, in order of first use, without those that the phase itself makes.
A sparse A is the matrix of its kept elements, and `pNe` is the metadata that places them.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from splicer.analysis.kernel import Kernel
from splicer.analysis.phases import Mma, Phase
from splicer.analysis.ranges import Range
from splicer.plan.declared import registers_named
from splicer.ptx import Immediate, Operand, Register, ScopeClose
from splicer.ptx.matrices import matrix_form
from splicer.recipe import Recipe, StageSpec

Word = Register | Immediate
_OPERANDS = "abce"


@dataclass(frozen=True)
class StageTile:
    """One mma fragment: `words` words from `word` on, whose first element is at `row` and `column` of the stage."""

    matrix: str  # a, b, c, d or e
    type: str
    rows: int
    columns: int
    row: int
    column: int
    word: int = 0
    words: int = 0


@dataclass(frozen=True, eq=False)
class Stage:
    """A probe reads `operands` just before the statement at `position`. An Immediate among them is one word's bits."""

    name: str
    position: int
    line: int
    operands: tuple[Word, ...]
    tiles: tuple[StageTile, ...] = ()  # none in a stage of listed registers
    phase: int | None = None
    type: str | None = None  # of the elements in listed registers, if known

    @property
    def word_names(self) -> tuple[str, ...]:
        return tuple(str(operand) for operand in self.operands for _ in range(words_of(operand)))

    @property
    def words(self) -> int:
        return sum(map(words_of, self.operands))

    @property
    def registers(self) -> list[Register]:
        return [operand for operand in self.operands if isinstance(operand, Register)]

    @property
    def is_operand(self) -> bool:
        return bool(self.tiles) and self.tiles[0].matrix != "d"


def words_of(operand: Word) -> int:
    return operand.words if isinstance(operand, Register) else 1


def stages_of(kernel: Kernel, recipe: Recipe) -> list[Stage]:
    """Every stage, in program order. One of the recipe's replaces a phase's of the same name."""
    automatic: dict[str, Stage] = {}
    for phase in kernel.phases:
        automatic |= {stage.name: stage for stage in _phase_stages(kernel, phase)}
    own = {spec.name: _own_stage(kernel, spec, automatic) for spec in recipe.stages}
    return sorted((automatic | own).values(), key=lambda stage: stage.position)


def _phase_stages(kernel: Kernel, phase: Phase) -> Iterator[Stage]:
    fragments = _fragments(phase)
    top = Range.whole(kernel).start
    for matrix in f"{_OPERANDS}d":
        position, line = (phase.end, phase.lines[1]) if matrix == "d" else (phase.start, phase.lines[0])
        operands: list[Word] = []
        tiles: list[StageTile] = []
        for fragment, tile in _without_collisions(fragments[matrix]):
            if all(_is_readable(kernel, operand, position, top) for operand in fragment):
                words = [word for operand in fragment for word in _as_words(operand, tile.type)]
                first = tiles[-1].word + tiles[-1].words if tiles else 0
                tiles.append(replace(tile, word=first, words=sum(map(words_of, words))))
                operands += words
        if tiles:
            name = f"p{phase.index}{matrix.strip('d')}"
            yield Stage(name, position, line, tuple(operands), tuple(tiles), phase.index)


def _fragments(phase: Phase) -> dict[str, dict[tuple[Operand, ...], StageTile]]:
    """Chains that share their As make a band of rows, and chains that share their Bs a band of columns."""
    rows = _starts((chain.a, chain.mmas[0].m) for chain in phase.chains)
    columns = _starts((chain.b, chain.mmas[0].n) for chain in phase.chains)
    corners: dict[Mma, dict[str, tuple[int, int]]] = {}
    for chain in phase.chains:
        row = rows[chain.a]
        column = columns[chain.b]
        depth = kept = 0
        for mma in chain.mmas:
            corners[mma] = {"a": (row, kept), "b": (depth, column), "e": (row, kept)}
            corners[mma] |= dict.fromkeys("cd", (row, column))
            depth += mma.k
            kept += _columns_of_a(mma)

    found: dict[str, dict[tuple[Operand, ...], StageTile]] = {matrix: {} for matrix in f"{_OPERANDS}d"}
    last_writer: dict[Operand, Mma] = {}
    for mma in phase.mmas:
        for matrix in _OPERANDS:
            fragment = getattr(mma, matrix)
            if fragment and fragment not in found[matrix] and last_writer.keys().isdisjoint(fragment):
                found[matrix][fragment] = _tile(mma, matrix, corners[mma][matrix])
        last_writer.update(dict.fromkeys(mma.d, mma))
    for chain in phase.chains:
        last = chain.mmas[-1]
        if all(last_writer[operand] is last for operand in last.d):
            found["d"][last.d] = _tile(last, "d", corners[last]["d"])
    return found


def _starts(bands: Iterable[tuple[Hashable, int]]) -> dict[Hashable, int]:
    starts: dict[Hashable, int] = {}
    end = 0
    for band, size in bands:
        if band not in starts:
            starts[band] = end
            end += size
    return starts


def _columns_of_a(mma: Mma) -> int:
    return mma.k // 2 if mma.e else mma.k


def _tile(mma: Mma, matrix: str, corner: tuple[int, int]) -> StageTile:
    product = matrix_form(mma.instruction.form)
    size = {"a": (mma.m, _columns_of_a(mma)), "b": (mma.k, mma.n)}.get(matrix, (mma.m, mma.n))
    return StageTile(matrix, getattr(product, matrix, "b32"), *size, *corner)


def _without_collisions(tiles: dict[tuple[Operand, ...], StageTile]) -> Iterator[tuple[tuple[Operand, ...], StageTile]]:
    """A second fragment for one place, as when two chains differ only in C, gets rows of its own below the rest."""
    bottom = max((tile.row + tile.rows for tile in tiles.values()), default=0)
    taken = set()
    for fragment, tile in tiles.items():
        if (tile.row, tile.column) in taken:
            tile = replace(tile, row=bottom)
            bottom += tile.rows
        taken.add((tile.row, tile.column))
        yield fragment, tile


def _is_readable(kernel: Kernel, operand: Operand, position: int, top: int) -> bool:
    if not isinstance(operand, Register):
        return isinstance(operand, Immediate)
    declared = operand.declared_at
    if declared < top:
        return True
    between = kernel.statements[declared:position]
    return declared < position and not any(type(s) is ScopeClose and s.opened_at < declared for s in between)


def _as_words(operand: Operand, type_name: str) -> list[Word]:
    if not isinstance(operand, Immediate):
        return [operand] if isinstance(operand, Register) else []
    if type_name == "f64":
        return [Immediate(half) for half in reversed(divmod(operand.bits("f64"), 1 << 32))]
    return [Immediate(operand.bits("f32" if type_name == "f32" else "b32"))]


def _own_stage(kernel: Kernel, spec: StageSpec, automatic: dict[str, Stage]) -> Stage:
    table = spec.table
    if spec.line is None:
        if f"p{spec.phase}" not in automatic:
            message = f"there is no phase {spec.phase}: {kernel.name} has {len(kernel.phases)}"
            raise table.error("phase", message, "see `splice phases`")
        return replace(automatic[f"p{spec.phase}"], name=spec.name)
    first, last = Range(kernel, 0, len(kernel.statements)).lines
    if not first <= spec.line <= last:
        raise table.error("line", f"line {spec.line} is not in {kernel.name}", f"that has lines {first} to {last}")
    position = Range.of_lines(kernel, spec.line, spec.line).end
    registers = registers_named(kernel, spec.registers, position, table, "registers")
    written = kernel.definitions.may_hold_value(registers, position)
    if unset := [register for register in registers if register not in written]:
        message = f"nothing has written {unset[0]} by line {spec.line}, so the stage `{spec.name}` would hold garbage"
        raise table.error("registers", message, "list it after the line that defines it")
    types = {register.type.removesuffix("x2") for register in registers}
    return Stage(
        spec.name, position, spec.line, tuple(registers), type=spec.type or (types.pop() if len(types) == 1 else None)
    )
