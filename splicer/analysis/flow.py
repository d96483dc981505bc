"""The control-flow graph of a function or of a range of its statements, with dominators both ways."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

from splicer.ptx import Body, Directive, Effect, Instruction, Target
from splicer.support.errors import SpliceError

B = TypeVar("B")  # a block, of PTX or of the lifter's IR


@dataclass(eq=False)
class Block:
    """The statements at positions `start` up to `end`. A conditional jump's targets come before its fall-through."""

    index: int
    start: int
    end: int
    instructions: list[Instruction] = field(default_factory=list, repr=False)
    successors: list["Block"] = field(default_factory=list, repr=False)
    predecessors: list["Block"] = field(default_factory=list, repr=False)

    @property
    def jump(self) -> Instruction | None:
        return self.instructions[-1] if self.instructions and ends_block(self.instructions[-1]) else None


def ends_block(instruction: Instruction) -> bool:
    return instruction.shape.form.opcode in _JUMPS


_JUMPS = frozenset(("bra", "brx", "ret", "exit"))


def jump_targets(body: Body, jump: Instruction) -> tuple[Target, ...]:
    """The labels that a `bra` or `brx` can go to."""
    if not jump.form.effects & Effect.BRANCH:
        return ()
    label = jump.atoms[-1] if jump.atoms else None
    if isinstance(label, Target) and jump.form.opcode == "bra":
        return (label,)
    if isinstance(label, Target):
        table = body.statements[min(label.position + 1, len(body.statements) - 1)]
        if isinstance(table, Directive) and table.targets:
            return table.targets
    raise SpliceError("this branch names no label", jump.span, code="syntax", hint="name a label of this function")


class Flow:
    """`entry` and `exit` are empty blocks. A jump out of the range, and every `ret`, goes to `exit`."""

    def __init__(self, body: Body, start: int = 0, end: int | None = None) -> None:
        end = len(body.statements) if end is None else end
        self.body = body
        self.instructions = [s for s in body.statements[start:end] if type(s) is Instruction]
        jumps = [instruction for instruction in self.instructions if ends_block(instruction)]
        targets = {target.position for jump in jumps for target in jump_targets(body, jump)}
        leaders = {start, end, *(jump.position + 1 for jump in jumps), *(p for p in targets if start <= p < end)}
        bounds = [(start, start), *pairwise(sorted(leaders)), (end, end)]
        self.blocks = [Block(index, *bound) for index, bound in enumerate(bounds)]
        self.entry = self.blocks[0]
        self.exit = self.blocks[-1]
        self._starts = [block.start for block in self.blocks]

        positions = [instruction.position for instruction in self.instructions]
        for block, following in pairwise(self.blocks):
            first = bisect_right(positions, block.start - 1)
            last = bisect_right(positions, block.end - 1)
            block.instructions = self.instructions[first:last]
            block.successors = list(dict.fromkeys(self._successors(block, following)))
            for successor in block.successors:
                successor.predecessors.append(block)

    def block_at(self, position: int) -> Block:
        inside = self.entry.start <= position < self.exit.start
        return self.blocks[bisect_right(self._starts, position) - 1] if inside else self.exit

    def _successors(self, block: Block, following: Block) -> list[Block]:
        jump = block.jump
        if jump is None:
            return [following]
        taken = [self.block_at(target.position) for target in jump_targets(self.body, jump)] or [self.exit]
        return [*taken, following] if jump.guard else taken

    @cached_property
    def order(self) -> list[Block]:
        """The reachable blocks, each before its successors except along back edges."""
        return reverse_postorder(self.entry, lambda block: block.successors)

    @cached_property
    def reachable(self) -> set[Block]:
        return set(self.order)

    @cached_property
    def dominator(self) -> dict[Block, Block]:
        """Each reachable block's immediate dominator; the entry's is itself."""
        return immediate_dominators(self.order, lambda block: block.predecessors)

    @cached_property
    def post_dominator(self) -> dict[Block, Block]:
        """Each block's immediate post-dominator; for the exit, and inside an endless loop, it is the exit."""
        order = reverse_postorder(self.exit, lambda block: block.predecessors)
        found = immediate_dominators(order, lambda block: block.successors)
        return {block: found.get(block, self.exit) for block in self.blocks}


def chain(parent: dict[B, B], block: B) -> Iterable[B]:
    """A block and its ancestors in a dominator tree."""
    yield block
    while parent[block] is not block:
        block = parent[block]
        yield block


def reach(starts: Iterable[B], neighbours: Callable[[B], Sequence[B]]) -> set[B]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = [block for block in neighbours(pending.pop()) if block not in found]
        found.update(fresh)
        pending += fresh
    return found


def reverse_postorder(root: B, neighbours: Callable[[B], Sequence[B]]) -> list[B]:
    order = []
    seen = {root}
    stack = [(root, iter(neighbours(root)))]
    while stack:
        block = next((block for block in stack[-1][1] if block not in seen), None)
        if block is None:
            order.append(stack.pop()[0])
        else:
            seen.add(block)
            stack.append((block, iter(neighbours(block))))
    return order[::-1]


def immediate_dominators(order: list[B], incoming: Callable[[B], Sequence[B]]) -> dict[B, B]:
    # Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".
    rank = {block: index for index, block in enumerate(order)}
    parent = {order[0]: order[0]}
    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            common, *others = (source for source in incoming(block) if source in parent)
            for other in others:
                while common is not other:
                    if rank[common] > rank[other]:
                        common = parent[common]
                    else:
                        other = parent[other]
            if parent.get(block) is not common:
                parent[block] = common
                changed = True
    return parent
