"""Warp operations that lanes meet from different places.

On NVIDIA, a `shfl.sync`, a vote or a barrier waits for all its members, and they may arrive at any instruction of the
same form. A wave runs the arms of a branch one after the other, so there it would read lanes that are switched off.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, permutations, product

from splicer.analysis.calls import called_functions
from splicer.analysis.flow import Block, reach
from splicer.analysis.invariants import Invariants
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.uniformity import WARP_LANES, BlockShape, Uniformity
from splicer.ir.graph import Known
from splicer.ir.lane_tables import LANES
from splicer.ptx import Effect, Immediate, Instruction, Modified, Operand, Register
from splicer.support.errors import Diagnostic
from splicer.translate.known_warps import known_in_warps

_WAITING_OPCODES = frozenset(["shfl", "vote", "redux", "match", "elect", "bar", "barrier"])
_ONE_WARP: BlockShape = (WARP_LANES, 1, 1)


@dataclass(frozen=True)
class _Meeting:
    """A waiting instruction, and where the function under study comes to it: itself, or a call."""

    site: Instruction
    waits: Instruction


def split_meetings(cut: Range, analyse: Callable[[], Uniformity]) -> list[Diagnostic]:
    """A problem if lanes can meet one of the range's warp operations from two places."""
    if not any(form.opcode in _WAITING_OPCODES or form.opcode == "call" for form in cut.forms):
        return []
    uniformity = analyse()
    searches = [_Search(cut, uniformity)]
    for function in cut.functions:
        searches.append(_Search(Range.whole(Kernel(function)), None))
    for search in searches:
        for first, second, parting in search.pairs():
            return [_problem(first, second, parting, uniformity.shape)]
    return []


def _problem(first: _Meeting, second: _Meeting, parting: Instruction, shape: BlockShape | None) -> Diagnostic:
    message = f"lanes that part on line {parting.line} may meet in `{first.waits.form}` from two places"
    message += ", but a wave runs one way at a time"
    hint = "move the operation to where the ways have joined, or leave both out of the cut"
    if shape is None:
        hint += "; if whole warps go one way, `block = [x, y, z]` under [kernel] may show it"
    return Diagnostic("split-warp-operation", message, first.site.span, hint, ((second.site.span, "the other place"),))


class _Search:
    """`uniformity` is None in a called function, where any branch may part lanes."""

    def __init__(self, cut: Range, uniformity: Uniformity | None) -> None:
        self.cut = cut
        self.kernel = cut.kernel
        self.uniformity = uniformity
        self.invariants = Invariants(cut.kernel)

    def pairs(self) -> Iterator[tuple[_Meeting, _Meeting, Instruction]]:
        meetings = list(self._meetings(self.cut.instructions))
        for meeting in meetings:
            if meeting.site.guard and (other := self._partner_of_guarded(meeting)):
                yield meeting, other, meeting.site
        exposed = {self._block(m) for m in meetings if not self._is_convergent(m.site)}
        if not exposed:
            return
        upstream = reach(exposed, lambda block: block.predecessors)
        for block in self.kernel.flow.order:
            if block in upstream and len(block.successors) > 1:
                yield from self._pairs_after(block)

    def _pairs_after(self, branch: Block) -> Iterator[tuple[_Meeting, _Meeting, Instruction]]:
        jump = branch.jump
        assert jump is not None
        condition = jump.operands[0] if jump.form.opcode == "brx" else jump.guard
        if "uni" in jump.form or condition is None:
            return
        does_part = self._does_part(condition, jump)
        if does_part is False:
            return
        arms = self._arms(branch)
        candidates: list[tuple[_Meeting, _Meeting]] = []
        for one, other in combinations(arms.values(), 2):
            candidates += product(one, other)
        # Where the branch is only in doubt, one arm's operation is taken to be for whole warps, as it nearly always is.
        if does_part:
            for way, other_way in permutations(arms, 2):
                later = [m for m in self._before_barrier(other_way, other_way.start) if m not in arms[way]]
                candidates += product(arms[way], later)
        for first, second in candidates:
            if first.site.position not in self.cut:
                first, second = second, first
            is_ours = first.site.position in self.cut and (does_part or not _is_aligned(first.waits))
            if is_ours and self._may_pair(first, second) and not self._keeps_members(condition, jump, first):
                yield first, second, jump

    def _arms(self, branch: Block) -> dict[Block, list[_Meeting]]:
        """For each way out of a branch, the meetings that only it leads to before the ways join."""
        join = self.kernel.flow.post_dominator[branch]
        reached = {}
        for way in branch.successors:
            reached[way] = reach([way], lambda block: [] if block in (join, branch) else block.successors) - {join}
        arms: dict[Block, list[_Meeting]] = {}
        for way, blocks in reached.items():
            own = blocks.difference(*(others for other, others in reached.items() if other is not way))
            arms[way] = []
            for block in sorted(own, key=lambda block: block.index):
                arms[way] += [m for m in self._meetings(block.instructions) if not self._is_convergent(m.site)]
        return arms

    def _partner_of_guarded(self, meeting: _Meeting) -> _Meeting | None:
        """The operation that the lanes whose guard is false go on to."""
        site = meeting.site
        assert site.guard is not None
        does_part = self._does_part(site.guard, site)
        if does_part is False or (_is_aligned(meeting.waits) and not does_part):
            return None
        if self._keeps_members(site.guard, site, meeting):
            return None
        for other in self._before_barrier(self._block(meeting), site.position + 1):
            has_same_guard = other.site.guard is site.guard
            is_for_the_rest = other.site.negated != site.negated if has_same_guard else does_part
            if is_for_the_rest and self._may_pair(meeting, other):
                return other
        return None

    def _before_barrier(self, start: Block, position: int) -> list[_Meeting]:
        """The meetings that lanes can come to from here, up to and with the first barrier on each way."""
        found: list[_Meeting] = []
        pending = [(start, position)]
        seen = set()
        while pending:
            block, first = pending.pop()
            for meeting in self._meetings(i for i in block.instructions if i.position >= first):
                found.append(meeting)
                if _is_block_barrier(meeting.site) and not meeting.site.guard:
                    break
            else:
                pending += [(successor, 0) for successor in block.successors if successor not in seen]
                seen.update(block.successors)
        return found

    def _meetings(self, instructions: Iterable[Instruction]) -> Iterator[_Meeting]:
        for site in instructions:
            opcode = site.shape.form.opcode
            if opcode == "call":
                for function in called_functions(self.kernel.module, [site]):
                    yield from (_Meeting(site, i) for i in function.body.instructions if _does_wait(i))
            elif opcode in _WAITING_OPCODES and _does_wait(site):
                yield _Meeting(site, site)

    def _may_pair(self, first: _Meeting, second: _Meeting) -> bool:
        """Two operations pair when they have one form and one member mask."""
        if _is_block_barrier(first.waits) or _is_block_barrier(second.waits):
            return _is_block_barrier(first.waits) and _is_block_barrier(second.waits)
        if first.waits.form is not second.waits.form:
            return False
        one, other = self._members(first), self._members(second)
        if "own" in (one, other):
            return False
        return one is None or other is None or one == other

    def _members(self, meeting: _Meeting) -> object:
        """A name for the member mask that is equal for equal masks; "own" if it follows the lanes' way; else None."""
        mask = meeting.waits.operands[-1]
        if meeting.site is not meeting.waits and not isinstance(mask, Immediate):
            return None
        return self._mask(mask, meeting.waits.position)

    def _mask(self, mask: Operand, position: int) -> object:
        if isinstance(mask, Immediate):
            return mask.bits("b32")
        source = self.kernel.definitions.only(mask, position) if isinstance(mask, Register) else None
        if source is None or source.position >= position:
            return None
        opcode = source.form.opcode
        operands = source.operands
        if opcode == "match" or (opcode == "activemask" and not self._is_convergent(source)):
            return "own"
        if opcode == "vote":
            return operands[1].leaves()[0], isinstance(operands[1], Modified)
        inner = [self._mask(operand, source.position) for operand in operands[1:3]]
        match opcode, inner:
            case "mov", [same]:
                return same
            case "not", [int(number)]:
                return ~number & 0xFFFFFFFF
            case "not", [(predicate, is_negated)]:
                return predicate, not is_negated
            case "selp", [one, other] if None not in (one, other) and one != other:
                return "own"
        return None

    def _does_part(self, condition: Operand, at: Instruction) -> bool | None:
        """Whether a warp's lanes differ in the condition; None if that depends on data or on the block's shape."""
        if self.uniformity is None or not isinstance(condition, Register):
            return None
        if self.uniformity.is_uniform(condition):
            return False
        in_warps = self._in_warps(condition, at)
        if any(known.table and not known.is_uniform for known in in_warps):
            return True
        return False if self.uniformity.shape and all(known.is_uniform for known in in_warps) else None

    def _keeps_members(self, condition: Operand, at: Instruction, meeting: _Meeting) -> bool:
        """Whether all the lanes that an operation names are known to go one way."""
        mask = None if _is_block_barrier(meeting.waits) else self._members(meeting)
        if not isinstance(mask, int) or not isinstance(condition, Register) or self.uniformity is None:
            return False
        members = [lane for lane in LANES if mask >> lane & 1]
        tables = [known.table for known in self._in_warps(condition, at)]
        return all(table and len({table[lane] for lane in members}) == 1 for table in tables)

    def _in_warps(self, register: Register, at: Instruction) -> list[Known]:
        """What is known of a register in each warp of the block, or in a first warp if the block is unknown."""
        shape = (self.uniformity.shape if self.uniformity else None) or _ONE_WARP
        return known_in_warps(self.invariants, register, at, shape)

    def _is_convergent(self, instruction: Instruction) -> bool:
        return self.uniformity is not None and self.uniformity.is_convergent(instruction.position)

    def _block(self, meeting: _Meeting) -> Block:
        return self.kernel.flow.block_at(meeting.site.position)


def _does_wait(instruction: Instruction) -> bool:
    return instruction.form.opcode in _WAITING_OPCODES and ("sync" in instruction.form or "red" in instruction.form)


def _is_block_barrier(instruction: Instruction) -> bool:
    return bool(instruction.form.effects & Effect.BARRIER)


def _is_aligned(instruction: Instruction) -> bool:
    """PTX allows these only where a warp's lanes arrive together."""
    return _is_block_barrier(instruction) and (instruction.form.opcode == "bar" or "aligned" in instruction.form)
