"""Which registers are the same in all lanes of a warp, and which code a warp runs with all its lanes together."""

from math import prod

from splicer.analysis.flow import Block, chain
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.ptx import Effect, Immediate, Instruction, Register, Special, Variable

WARP_LANES = 32
# The ISA allows these only where all 32 lanes arrive together, so they prove that of their block.
_ALIGNED = ("mma", "wmma", "ldmatrix", "stmatrix", "movmatrix")
_SAME_IN_A_BLOCK = ("%ntid", "%ctaid", "%nctaid", "%dynamic_smem_size", "%total_smem_size", "%gridid", "%nwarpid")
_OPAQUE = Effect.WARP | Effect.STORE | Effect.CALL | Effect.CARRY_IN | Effect.UNKNOWN

BlockShape = tuple[int, int, int]


class Uniformity:
    """Errs towards "varies" and "diverges". `shape` is the launch's block, if known."""

    def __init__(self, kernel: Kernel, shape: BlockShape | None) -> None:
        self.kernel = kernel
        self.shape = shape
        self._varying: set[Register] = set()
        self._divergent: set[Block] = set()
        self._aligned: set[Block] = set()
        for block in kernel.flow.blocks:
            if any(instruction.shape.form.opcode in _ALIGNED for instruction in block.instructions):
                self._aligned.add(block)
        self._spread()

    def is_uniform(self, register: Register) -> bool:
        return register not in self._varying

    def is_convergent(self, position: int) -> bool:
        """Whether all the lanes that a warp has run this statement together."""
        return self.kernel.flow.block_at(position) not in self._divergent

    def doubt_about_full_warps(self, cut: Range) -> str | None:
        """Why all 32 lanes may not enter the range together; None when they do."""
        flow = self.kernel.flow
        first = cut.instructions[0].position
        unavoidable = chain(cut.flow.post_dominator, cut.flow.entry)
        if any(i.form.opcode in _ALIGNED for block in unavoidable for i in block.instructions):
            return None
        if not self.is_convergent(first):
            return "the call may be made under divergence"
        block = flow.block_at(first)
        if block in flow.reachable and not self._aligned.isdisjoint(chain(flow.dominator, block)):
            return None
        if self.shape is None:
            return "the block's size is unknown, so a warp may be partial; name a launch file in the recipe"
        return None if prod(self.shape) % WARP_LANES == 0 else f"a block of {prod(self.shape)} has a partial warp"

    def _spread(self) -> None:
        readers: dict[Register, list[Instruction]] = {}
        for instruction in self.kernel.body.instructions:
            for register in instruction.reads:
                readers.setdefault(register, []).append(instruction)
        pending = [instruction for instruction in self.kernel.body.instructions if self._is_source(instruction)]
        seen = set(pending)
        while pending:
            instruction = pending.pop()
            block = self.kernel.flow.block_at(instruction.position)
            written = list(instruction.writes)
            if instruction is block.jump and "uni" not in instruction.form:
                for diverged in self._diverge(block):
                    for member in diverged.instructions:
                        written += member.writes
            for register in set(written) - self._varying:
                self._varying.add(register)
                fresh = [i for i in readers.get(register, ()) if i not in seen and not self._hides(i, register)]
                seen.update(fresh)
                pending += fresh

    def _diverge(self, branch: Block) -> list[Block]:
        """Mark what a branch on a varying condition controls, directly or not, and return the newly marked."""
        # A way that leads to an aligned instruction takes all lanes or none, so parting needs two others.
        if sum(self._aligned.isdisjoint(side) for side in self._sides(branch)) < 2:
            return []
        marked = []
        pending = [branch]
        while pending:
            for side in self._sides(pending.pop()):
                if self._aligned.isdisjoint(side):
                    fresh = [block for block in side if block not in self._divergent]
                    self._divergent.update(fresh)
                    marked += fresh
                    pending += fresh
        return marked

    def _sides(self, branch: Block) -> list[list[Block]]:
        """For each way out of a block, the blocks that run exactly because it was taken."""
        parent = self.kernel.flow.post_dominator
        sides: list[list[Block]] = []
        for block in branch.successors if len(branch.successors) > 1 else ():
            sides.append([])
            while block is not parent[branch] and block is not self.kernel.flow.exit:
                sides[-1].append(block)
                block = parent[block]
        return sides

    def _is_source(self, instruction: Instruction) -> bool:
        form = instruction.shape.form
        if form.opcode in ("vote", "redux", "activemask") or _is_broadcast(instruction):
            return False
        if form.effects & _OPAQUE or (form.effects & Effect.LOAD and form.space in ("local", "generic")):
            return True
        if form.opcode == "ld" and form.space == "param":  # a call's result, unlike a kernel's parameter, varies
            return any(type(atom) is Variable and atom.declared_at >= 0 for atom in instruction.atoms)
        return any(type(atom) is Special and not self._is_same_in_warp(atom.name) for atom in instruction.atoms)

    def _is_same_in_warp(self, name: str) -> bool:
        if name in ("%tid.x", "%tid.y", "%tid.z") and self.shape:
            axis = "xyz".index(name[-1])
            return self.shape[axis] == 1 or prod(self.shape[:axis]) % WARP_LANES == 0
        return name.startswith(_SAME_IN_A_BLOCK)

    def _hides(self, instruction: Instruction, register: Register) -> bool:
        """Whether the result is uniform although this operand varies: a broadcast, or the warp's number."""
        if instruction.reads.count(register) > 1 or register is instruction.guard:
            return False
        if _is_broadcast(instruction):
            return instruction.operands[1] is register
        shift = instruction.atoms[-1] if instruction.form.opcode == "shr" else None
        if not (isinstance(shift, Immediate) and shift.value >= 5 and self.shape and self.shape[0] % WARP_LANES == 0):
            return False
        source = self.kernel.definitions.only(register, instruction.position)
        return source is not None and source.is_copy and source.atoms[1] == Special("%tid.x")


def _is_broadcast(instruction: Instruction) -> bool:
    form = instruction.shape.form
    return form.opcode == "shfl" and "idx" in form and instruction.operands[3:4] == (Immediate(31),)
