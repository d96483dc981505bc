"""A program as text, for people and tests to read.

    block1:  // from block0, convergent
        %4:u32 = lane_load(global, 16 + lane * [64 128 256 512 1024], 16) %3 after !0  // line 18, %r5
        !1 store(shared, u32, 1, 0) %2, %4  // line 19
        goto block2

Values are numbered as they appear, and so are effects, after a `!`. A constant stands where it is used.
"""

import re
from dataclasses import fields, is_dataclass
from itertools import count

from splicer.ir.graph import BasicBlock, Graph, Node, Program, Value
from splicer.ir.lane_tables import LANES, bit_weights, xor_mask
from splicer.ir.ops import EffectOp, Op
from splicer.ir.ordering import cone, prerequisites
from splicer.ir.uses import by_block, needed


def program_text(program: Program) -> str:
    parts = [_GraphText(callee.graph).under(f"callee {callee.number}") for callee in program.callees]
    lanes = "renamed" if program.body.are_lanes_renamed else "unchanged"
    parts.append(_GraphText(program.body).under(f"body {program.name}, lanes {lanes}"))
    if preparation := program.body.preparation:
        heading = f"prep kernel, {preparation.blocks} blocks, {preparation.size} bytes"
        parts.append(_GraphText(preparation.graph).under(heading))
    return "\n".join(parts)


def op_text(op: Op) -> str:
    """Its name and fields. A flag is named if it is set."""
    assert is_dataclass(op)
    details = []
    for field in fields(op):
        content = getattr(op, field.name)
        if content is True:
            details.append(field.name.removeprefix("is_"))
        elif content is not False and field.repr:
            details.append(_field_text(content))
    name = re.sub(r"(?<=.)([A-Z])", r"_\1", type(op).__name__).lower()
    return f"{name}({', '.join(details)})" if details else name


def _field_text(content: object) -> str:
    if isinstance(content, Op):
        return op_text(content)
    if not isinstance(content, tuple):
        return str(content)
    if len(content) == len(LANES) and (mask := xor_mask(content)):
        return f"lane ^ {mask}"
    if len(content) == len(LANES) and (weights := bit_weights(content)):
        return f"{content[0]} + lane * {_listed(weights)}" if any(weights) else str(content[0])
    return _listed(list(content))


def _listed(items: list[int]) -> str:
    return f"[{' '.join(map(str, items))}]"


class _GraphText:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        nodes = needed(graph)
        self.needed = set(nodes)
        self.orders = {block: self._order(block, members) for block, members in by_block(graph, nodes).items()}
        self.names: dict[Value | Node, str] = {}
        values, effects = count(), count()
        for block in self._blocks():
            for node in self.orders[block]:
                self.names.update({result: f"%{next(values)}" for result in node.results})
                if isinstance(node.op, EffectOp):
                    self.names[node] = f"!{next(effects)}"

    def under(self, heading: str) -> str:
        lines = [heading]
        for block in self._blocks():
            lines += self._block(block)
        for first, second in self.graph.tile_form:
            lines.append(f"in tile form: {self._name(first)}, {self._name(second)}")
        return "\n".join([*lines, ""])

    def _blocks(self) -> list[BasicBlock]:
        return sorted(self.graph.blocks, key=lambda block: block.index)

    def _order(self, block: BasicBlock, members: list[Node]) -> list[Node]:
        """Any that is right, for what has not been scheduled."""
        phis = [phi for phi in block.phis if phi in self.needed]
        scheduled = block.order or []
        in_source_order = sorted(members, key=lambda node: node.position)
        return [*phis, *scheduled, *cone(in_source_order, prerequisites(block, members), set(scheduled))]

    def _block(self, block: BasicBlock) -> list[str]:
        notes = [f"from block{source.index}" for source in block.predecessors]
        notes.append("convergent" if block.is_convergent else "divergent")
        lines = [f"block{block.index}:  // {', '.join(notes)}"]
        lines += [f"    {self._node(node)}" for node in self.orders[block]]
        for jump in block.jumps:
            condition = f"if {self._name(jump.condition)} " if jump.condition else ""
            lines.append(f"    {condition}goto block{jump.target.index}")
        return lines

    def _node(self, node: Node) -> str:
        parts = [self.names[node]] if node in self.names else []
        if node.results:
            parts.append(", ".join(f"{self._name(result)}:{result.type}" for result in node.results) + " =")
        parts.append(op_text(node.op))
        if node.arguments:
            parts.append(", ".join(map(self._name, node.arguments)))
        if node.after:
            parts.append(f"after {self.names[node.after]}")
        notes = [
            f"line {statement.line}" for statement in self.graph.code.statements[node.position : node.position + 1]
        ]
        notes += [result.name for result in node.results if result.name]
        if node.results and node.results[0].known.is_uniform:
            notes.append("uniform")
        return " ".join(parts) + (f"  // {', '.join(notes)}" if notes else "")

    def _name(self, value: Value) -> str:
        number = value.constant
        if number is None:
            return self.names[value]
        return str(number) if number < 4096 else hex(number)
