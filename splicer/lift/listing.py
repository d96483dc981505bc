"""The placed graph as C++ statements, block by block, for the body's template."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, pairwise

from splicer.analysis.flow import Block
from splicer.analysis.kernel import Kernel
from splicer.lift.graph import Access, Graph, Kind, Node, Value, Writes
from splicer.lift.pressure import Pressure, stretches, to_keep_packed
from splicer.lift.schedule import prerequisites, schedule, with_probes
from splicer.lift.tidying import in_loops, live_at_ends, merge_loads, needed, sink, uses
from splicer.support.gpus import Gpu

_REGISTER_NAME = re.compile(r"(?:r|rd|rs|f|fd|p|h|hh)\d+(?:_t[01])?|lane")
_TYPE_NAMES = ("f16", "f32", "f64")
_OWN_SUFFIXES = ("_next", "_now")  # of the copies that are named after a value


@dataclass(frozen=True)
class Line:
    """`heading` starts a section."""

    code: str
    ptx_line: int | None = None
    heading: str | None = None


@dataclass
class Section:
    label: str | None
    lines: list[Line] = field(default_factory=list)


@dataclass(frozen=True)
class Listing:
    """`shared` declares the values that cross blocks, by type: C++ lets no goto pass an initialisation."""

    shared: dict[str, list[str]]
    sections: list[Section]


def make_listing(graph: Graph, kernel: Kernel, gpu: Gpu) -> Listing:
    real = needed(graph, by_probes=False)
    merge_loads(real)
    merge_loads(needed(graph, by_probes=True) - real)
    real, nodes = needed(graph, by_probes=False), needed(graph, by_probes=True)
    sink(graph, nodes)
    return _Writer(graph, kernel, gpu, real, nodes).listing()


class _Writer:
    def __init__(self, graph: Graph, kernel: Kernel, gpu: Gpu, real: set[Node], nodes: set[Node]) -> None:
        self.graph, self.kernel, self.real, self.nodes = graph, kernel, real, nodes
        half_words = 8 if gpu.generation == 11 else 4
        self.sizes = {"bool": 0, "u64": 2, "HalfOperand": half_words, "Fp8Operand": 2 if gpu.native_fp8 else half_words}
        self.members: dict[Block, list[Node]] = {block: [] for block in graph.regions}
        for node in sorted(nodes, key=lambda node: node.number):
            if node.kind not in (Kind.CONSTANT, Kind.PHI):
                self.members[node.block].append(node)
        self.crossing = {v for v, user in uses(graph, nodes) if v.node.block is not getattr(user, "block", user)}
        self.outlives = live_at_ends(graph, real)
        self.looping = in_loops(graph)
        self.names: dict[Value, str] = {}
        self.taken: Counter[str] = Counter(_TYPE_NAMES)
        self.shared: dict[str, list[str]] = {}
        self.phase_starts = [phase.start for phase in kernel.phases]
        self.phase = 0
        self.written = {
            s for r in graph.regions.values() for e in r.effects if isinstance(e.data, Writes) for s in e.data.spaces
        }
        self.fetched_for_others = {
            n.data.space for n in real if isinstance(n.data, Access) and n.data.is_for_other_lanes
        }

    def listing(self) -> Listing:
        blocks = sorted(self.graph.regions, key=lambda block: block.index)
        following = dict(pairwise(blocks))
        gotos = {
            target
            for block in blocks
            for condition, target in self.graph.regions[block].jumps
            if condition or target is not following.get(block)
        }
        sections = [Section(_label(b) if b in gotos else None, self._block(b, following.get(b))) for b in blocks]
        return Listing(self.shared, [section for section in sections if section.label or section.lines])

    def _block(self, block: Block, following: Block | None) -> list[Line]:
        region = self.graph.regions[block]
        lines = [Line(self._define(phi.results, f"{self._name(phi.results[0])}_next")) for phi in self._phis(block)]
        real = [node for node in self.members[block] if node in self.real]
        if block in self.looping and any(node.kind is Kind.MMA for node in real):
            lines.append(Line("keep_single();"))
        before, pressure = prerequisites(real, region.effects), Pressure(self.outlives[block], self._size)
        pieces = stretches(schedule(before, pressure), before, pressure)
        fenced = {piece[0] for piece in pieces if piece and len(pieces) > 1}
        packed = to_keep_packed([*chain(*pieces)], pressure) if real else set()
        order = with_probes([*chain(*pieces)], prerequisites(self.members[block], region.effects))
        unfenced = {"write", "fetch"}
        for node in order:
            lines += [Line("keep_order();")] if node in fenced else []
            # A lane may fetch what another stored. The hardware keeps a wave's accesses in order, and so must LLVM.
            if access := self._cross_lane_access(node):
                lines += [Line("wave_barrier();")] if unfenced - {access} else []
                unfenced = {access}
            lines.append(self._statement(node))
            if names := [self._name(value) for value in node.results if value in packed]:
                lines.append(Line(f"keep_packed({', '.join(names)});"))
        for target in dict.fromkeys(target for _, target in region.jumps):
            index = self.graph.predecessors(target).index(block)
            for phi in self._phis(target):
                lines.append(Line(f"{self._name(phi.results[0])}_next = {self._name(phi.arguments[index])};"))
        for condition, target in region.jumps:
            if condition or target is not following:
                lines.append(Line(f"{f'if ({self._name(condition)}) ' if condition else ''}goto {_label(target)};"))
        return lines

    def _cross_lane_access(self, node: Node) -> str | None:
        if isinstance(node.data, Access) and node.data.is_for_other_lanes and node.data.space in self.written:
            return "fetch"
        return "write" if isinstance(node.data, Writes) and node.data.spaces & self.fetched_for_others else None

    def _phis(self, block: Block) -> list[Node]:
        return [phi for phi in self.graph.regions[block].phis if phi in self.nodes]

    def _size(self, value: Value) -> int:
        return 0 if value.is_uniform else self.sizes.get(value.type, 1)

    def _statement(self, node: Node) -> Line:
        code = self._define(node.results, node.text.format(*map(self._name, node.arguments)))
        phase = bisect_right(self.phase_starts, node.position) if node.kind is Kind.MMA else self.phase
        heading = None
        if phase != self.phase:
            self.phase, found = phase, self.kernel.phases[phase - 1]
            size = f"{found.dimensions.m} x {found.dimensions.n} x {found.dimensions.k}"
            heading = f"Phase {phase}: {size}, lines {found.lines[0]} to {found.lines[1]}"
        statements = self.kernel.statements
        return Line(code, statements[node.position].line if node.position < len(statements) else None, heading)

    def _define(self, results: tuple[Value, ...], expression: str) -> str:
        names = [self._name(value) for value in results]
        if len(results) < 2:
            declared = "".join(f"{value.type} " for value in results if value not in self.crossing)
            return f"{declared}{names[0]} = {expression};" if results else f"{expression};"
        bound = [f"{name}_now" if value in self.crossing else name for value, name in zip(results, names, strict=True)]
        copies = [f" {name} = {local};" for name, local in zip(names, bound, strict=True) if name != local]
        return f"auto [{', '.join(bound)}] = {expression};{''.join(copies)}"

    def _name(self, value: Value) -> str:
        """After the register that held it, where that cannot clash with anything in the headers."""
        if value.node.kind is Kind.CONSTANT:
            return value.node.text
        if value not in self.names:
            stem = re.sub(r"\W+", "_", value.name.lstrip("%"))[-32:] if value.name else ""
            stem = stem if _REGISTER_NAME.fullmatch(stem) else f"v_{stem.strip('_')}".rstrip("_")
            stem += "_0" if stem.endswith(_OWN_SUFFIXES) else ""
            name = stem
            while self.taken[name]:
                self.taken[stem] += 1
                name = f"{stem}_{self.taken[stem]}"
            self.taken[name] += 1
            self.names[value] = name
            wanted = [name] * (value in self.crossing) + [f"{name}_next"] * (value.node.kind is Kind.PHI)
            if wanted:
                self.shared.setdefault(value.type, []).extend(wanted)
        return self.names[value]


def _label(block: Block) -> str:
    return f"block{block.index}"
