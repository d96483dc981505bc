"""A scheduled graph as C++ statements, block by block, for the body's template."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.ops.boundary import Constant, Phi
from splicer.ir.ops.hints import HintOp
from splicer.ir.ops.matrices import Wmma
from splicer.ir.uses import block_of, needed, uses
from splicer.lift.hip.spelling import spell, type_name

_REGISTER_NAME = re.compile(r"(?:r|rd|rs|f|fd|p|h|hh)\d+(?:_t[01])?|lane")
_TYPE_NAMES = ("f16", "f32", "f64")
_OWN_SUFFIXES = ("_next", "_now")  # of the copies that are named after a value
_LONGEST_STEM = 32


@dataclass(frozen=True)
class CodeLine:
    """`heading` starts a section."""

    code: str
    ptx_line: int | None = None
    heading: str | None = None


@dataclass(frozen=True)
class CodeBlock:
    label: str | None
    lines: list[CodeLine]


@dataclass(frozen=True)
class CodeListing:
    """`shared` declares the values that cross blocks, by type: C++ lets no goto pass an initialisation."""

    shared: dict[str, list[str]]
    blocks: list[CodeBlock]


def make_listing(graph: Graph) -> CodeListing:
    return _Lister(graph).listing()


class _Lister:
    def __init__(self, graph: Graph) -> None:
        nodes = needed(graph)
        self.graph = graph
        self.needed = set(nodes)
        self.crossing = {value for value, user in uses(graph, nodes) if value.node.block is not block_of(user)}
        self.names: dict[Value, str] = {}
        self.taken: Counter[str] = Counter(_TYPE_NAMES)
        self.shared: dict[str, list[str]] = {}
        self.phase_starts = [phase.start for phase in graph.code.phases]
        self.phase = 0

    def listing(self) -> CodeListing:
        blocks = sorted(self.graph.blocks, key=lambda block: (block is self.graph.exit, block.index))
        following = dict(pairwise(blocks))
        gotos = {}
        targets: set[BasicBlock] = set()
        for block in blocks:
            gotos[block] = [jump for jump in block.jumps if jump.condition or jump.target is not following.get(block)]
            targets.update(jump.target for jump in gotos[block])
        made = []
        for block in blocks:
            lines = self._statements(block)
            for jump in gotos[block]:
                condition = f"if ({self._name(jump.condition)}) " if jump.condition else ""
                lines.append(CodeLine(f"{condition}goto {_label(jump.target)};"))
            if lines or block in targets:
                made.append(CodeBlock(_label(block) if block in targets else None, lines))
        return CodeListing(self.shared, made)

    def _statements(self, block: BasicBlock) -> list[CodeLine]:
        """A phi reads a variable of its own, which each predecessor sets last of all."""
        assert block.order is not None
        lines = [CodeLine(self._define(phi.results, self._incoming(phi))) for phi in self._phis(block)]
        lines += map(self._statement, block.order)
        for target in dict.fromkeys(jump.target for jump in block.jumps):
            way = target.predecessors.index(block)
            for phi in self._phis(target):
                lines.append(CodeLine(f"{self._incoming(phi)} = {self._name(phi.arguments[way])};"))
        return lines

    def _phis(self, block: BasicBlock) -> list[Node]:
        return [phi for phi in block.phis if phi in self.needed]

    def _incoming(self, phi: Node) -> str:
        return f"{self._name(phi.results[0])}_next"

    def _statement(self, node: Node) -> CodeLine:
        code = self._define(node.results, spell(node.op, [self._name(argument) for argument in node.arguments]))
        statements = self.graph.code.statements
        has_line = node.position < len(statements) and not isinstance(node.op, HintOp)
        heading = self._heading(node) if isinstance(node.op, Wmma) else None
        return CodeLine(code, statements[node.position].line if has_line else None, heading)

    def _heading(self, tile: Node) -> str | None:
        number = bisect_right(self.phase_starts, tile.position)
        if number == self.phase:
            return None
        self.phase = number
        phase = self.graph.code.phases[number - 1]
        size = f"{phase.dimensions.m} x {phase.dimensions.n} x {phase.dimensions.k}"
        return f"Phase {phase.index}: {size}, lines {phase.lines[0]} to {phase.lines[1]}"

    def _define(self, results: tuple[Value, ...], expression: str) -> str:
        if not results:
            return f"{expression};"
        if len(results) == 1:
            declaration = "" if results[0] in self.crossing else f"{type_name(results[0].type)} "
            return f"{declaration}{self._name(results[0])} = {expression};"
        bound = []
        copies = ""
        for value in results:
            name = self._name(value)
            if value in self.crossing:
                copies += f" {name} = {name}_now;"
                name += "_now"
            bound.append(name)
        return f"auto [{', '.join(bound)}] = {expression};{copies}"

    def _name(self, value: Value) -> str:
        if isinstance(value.op, Constant):
            return spell(value.op, [])
        if value not in self.names:
            name = self.names[value] = self._unused(_stem(value.name))
            if value in self.crossing:
                self.shared.setdefault(type_name(value.type), []).append(name)
            if isinstance(value.op, Phi):
                self.shared.setdefault(type_name(value.type), []).append(f"{name}_next")
        return self.names[value]

    def _unused(self, stem: str) -> str:
        name = stem
        while self.taken[name]:
            self.taken[stem] += 1
            name = f"{stem}_{self.taken[stem]}"
        self.taken[name] += 1
        return name


def _stem(register: str) -> str:
    """The register's own name, where that cannot clash with anything in the headers."""
    stem = re.sub(r"\W+", "_", register.lstrip("%"))[-_LONGEST_STEM:]
    if not _REGISTER_NAME.fullmatch(stem):
        stem = f"v_{stem.strip('_')}".rstrip("_")
    return f"{stem}_0" if stem.endswith(_OWN_SUFFIXES) else stem


def _label(block: BasicBlock) -> str:
    return f"block{block.index}"
