"""Which registers are the same in all lanes of a warp, and which code a warp runs with all its lanes together."""

from functools import cached_property
from math import prod

from splicer.analysis.flow import Block, chain, reach
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.ptx import Effect, Immediate, Instruction, Register, Special, Variable

WARP_LANES = 32
# The ISA allows these only where all 32 lanes arrive together, so they prove that of their block.
_ALIGNED = ("mma", "wmma", "ldmatrix", "stmatrix", "movmatrix")
_SAME_IN_A_BLOCK = ("%ntid", "%ctaid", "%nctaid", "%dynamic_smem_size", "%total_smem_size", "%gridid", "%nwarpid")
_SAME_IN_A_WARP = (*_SAME_IN_A_BLOCK, "%warpid", "%smid", "%nsmid")
_OPAQUE = Effect.WARP | Effect.STORE | Effect.CALL | Effect.CARRY_IN | Effect.UNKNOWN

BlockShape = tuple[int, int, int]
SHAPE_HINT = "write `block = [x, y, z]` under [kernel], or give `--launch`"  # where the shape is all that is lacking
# What lanes can differ in: a register's value, an instruction's result or way, and whether they come to a block.
_Asked = Register | Instruction | Block


class Uniformity:
    """Errs towards "varies" and "diverges". `shape` is the launch's block, if known.

    A question looks only at what its answer depends on, which is mostly a small part of the kernel.
    """

    def __init__(self, kernel: Kernel, shape: BlockShape | None) -> None:
        self.kernel = kernel
        self.shape = shape
        self._answers: dict[_Asked, bool] = {}
        self._aligned: set[Block] = set()
        for block in kernel.flow.blocks:
            if any(instruction.shape.form.opcode in _ALIGNED for instruction in block.instructions):
                self._aligned.add(block)

    def is_uniform(self, register: Register) -> bool:
        return not self._varies(register)

    def is_convergent(self, position: int) -> bool:
        """Whether all the lanes that a warp has run this statement together."""
        return not self._varies(self.kernel.flow.block_at(position))

    def doubt_about_full_warps(self, cut: Range) -> str | None:
        """Why all 32 lanes may not enter the range together; None when they do."""
        flow = self.kernel.flow
        first = cut.instructions[0].position
        unavoidable = chain(cut.flow.post_dominator, cut.flow.entry)
        if any(i.form.opcode in _ALIGNED for block in unavoidable for i in block.instructions):
            return None
        if self._is_idle_without_matrices(cut):
            return None
        if not self.is_convergent(first):
            return "the call may be made under divergence"
        block = flow.block_at(first)
        if block in flow.reachable and not self._aligned.isdisjoint(chain(flow.dominator, block)):
            return None
        if self.shape is None:
            return "the block's size is unknown, so a warp may be partial"
        return None if prod(self.shape) % WARP_LANES == 0 else f"a block of {prod(self.shape)} has a partial warp"

    def _is_idle_without_matrices(self, cut: Range) -> bool:
        """Whether a warp that meets no aligned instruction does nothing, as when a block beyond the edge returns.

        Only such a warp can be partial. Its ids are then wrong, so they must not choose its way.
        """
        flow = cut.flow
        plain = {block for block in flow.blocks if all(i.form.opcode not in _ALIGNED for i in block.instructions)}
        from_entry = reach([flow.entry], lambda block: [after for after in block.successors if after in plain])
        to_exit = reach([flow.exit], lambda block: [before for before in block.predecessors if before in plain])
        for block in from_entry & to_exit:
            if not all(map(_is_idle, block.instructions)):
                return False
            if block.jump and not all(map(self.is_uniform, block.jump.reads)):
                return False
        return not cut.live_out

    def _varies(self, asked: _Asked) -> bool:
        """Go back to the sources and to what is settled, then settle all that was passed on the way."""
        if asked in self._answers:
            return self._answers[asked]
        dependents: dict[_Asked, list[_Asked]] = {asked: []}
        sources = []
        pending = [asked]
        while pending:
            subject = pending.pop()
            if subject in self._answers:
                if self._answers[subject]:
                    sources.append(subject)
            elif isinstance(subject, Instruction) and self._is_source(subject):
                sources.append(subject)
            else:
                for cause in self._causes(subject):
                    if cause not in dependents:
                        dependents[cause] = []
                        pending.append(cause)
                    dependents[cause].append(subject)
        varying = reach(sources, dependents.__getitem__)
        for subject in dependents:
            self._answers[subject] = subject in varying
        return self._answers[asked]

    def _causes(self, subject: _Asked) -> list[_Asked]:
        """It varies if any of these does."""
        if isinstance(subject, Block):
            return self._controls.get(subject, [])
        if isinstance(subject, Instruction):
            if origin := self._copied_from(subject):
                return [origin, self.kernel.flow.block_at(origin.position)]
            return [register for register in subject.reads if not self._hides(subject, register)]
        writers = self.kernel.definitions.writers.get(subject, [])
        return [*writers, *(self.kernel.flow.block_at(writer.position) for writer in writers)]

    def _copied_from(self, instruction: Instruction) -> Instruction | None:
        """nvcc starts a loop's counter as a copy of any register that is zero, even of a sum that varies later."""
        if not instruction.is_copy or instruction.guard or len(instruction.reads) != 1:
            return None
        (register,) = instruction.reads
        definitions = self.kernel.definitions
        has_others = len(definitions.writers.get(register, [])) > 1
        return definitions.only(register, instruction.position) if has_others else None

    @cached_property
    def _controls(self) -> dict[Block, list[_Asked]]:
        """For each block that can diverge, the branches that decide on it, and their jumps if these may part lanes."""
        controls: dict[Block, list[_Asked]] = {}
        for branch in self.kernel.flow.blocks:
            # A way that leads to an aligned instruction takes all lanes or none, so parting needs two others.
            sides = [side for side in self._sides(branch) if self._aligned.isdisjoint(side)]
            causes: list[_Asked] = [branch]
            if len(sides) > 1 and branch.jump and "uni" not in branch.jump.form:
                causes.append(branch.jump)
            for side in sides:
                for block in side:
                    controls.setdefault(block, []).extend(causes)
        return controls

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
        return name.startswith(_SAME_IN_A_WARP)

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


def _is_idle(instruction: Instruction) -> bool:
    """Whether it only computes, jumps or reads a parameter that it names."""
    form = instruction.form
    if form.opcode == "ld" and form.space == "param":
        return all(register is instruction.guard for register in instruction.reads)
    return not form.effects & ~(Effect.BRANCH | Effect.EXIT | Effect.CARRY_IN | Effect.CARRY_OUT)


def _is_broadcast(instruction: Instruction) -> bool:
    form = instruction.shape.form
    return form.opcode == "shfl" and "idx" in form and instruction.operands[3:4] == (Immediate(31),)
