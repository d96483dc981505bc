"""Which registers may still be read, at any place in a flow graph."""

from collections.abc import Iterable, Iterator

from splicer.analysis.flow import Block, Flow
from splicer.ptx import Effect, Instruction, Register

# The carry flag is live and dead just as a register is.
CARRY = Register("the carry flag", "pred", -1, -1)
_CARRY_EFFECTS = Effect.CARRY_IN | Effect.CARRY_OUT


class Liveness:
    """Only registers that are live across a block's edge get a bit, which keeps the sets small.

    `whole` is the liveness of the function that `flow` is part of. Blocks that they share are not walked again.
    """

    def __init__(self, flow: Flow, live_at_exit: Iterable[Register] = (), whole: "Liveness | None" = None) -> None:
        self.flow = flow
        forms = {instruction.shape.form for instruction in flow.instructions}
        self._carrying = {form for form in forms if form.effects & _CARRY_EFFECTS}
        self._read_first: dict[tuple[int, int], set[Register]] = dict(whole._read_first) if whole else {}
        for block in flow.blocks:
            if (block.start, block.end) not in self._read_first:
                self._read_first[block.start, block.end] = self._walk(set(), block.instructions)
        exposed = {block: self._read_first[block.start, block.end] for block in flow.blocks}
        exposed[flow.exit] = set(live_at_exit)
        self._registers = list({register for registers in exposed.values() for register in registers})
        self._bit = {register: bit for bit, register in enumerate(self._registers)}
        self._live_in = {block: self._mask(exposed[block]) for block in flow.blocks}
        kept = {block: ~self._mask(self._killed(block)) for block in flow.blocks}

        pending = dict.fromkeys(flow.blocks)
        while pending:
            block, _ = pending.popitem()
            live = self._live_in[block] | self._live_out(block) & kept[block]
            if live != self._live_in[block]:
                self._live_in[block] = live
                pending.update(dict.fromkeys(block.predecessors))

    def at_start(self, block: Block) -> set[Register]:
        return self._set(self._live_in[block])

    def before(self, position: int) -> set[Register]:
        block = self.flow.block_at(position)
        if position <= block.start or block is self.flow.exit:
            return self.at_start(block)
        tail = [instruction for instruction in block.instructions if instruction.position >= position]
        return self._walk(self._set(self._live_out(block)), tail)

    def counts(self) -> Iterator[tuple[Instruction, int]]:
        """How many registers are live before each instruction, last instruction first."""
        for block in reversed(self.flow.blocks):
            live = self._set(self._live_out(block))
            for instruction in reversed(block.instructions):
                yield instruction, len(self._walk(live, [instruction]))

    def _walk(self, live: set[Register], instructions: list[Instruction]) -> set[Register]:
        carrying = self._carrying
        for instruction in reversed(instructions):
            if instruction.always_writes:
                live.difference_update(instruction.writes)
            live.update(instruction.reads)
            if carrying and instruction.shape.form in carrying:
                if instruction.form.effects & Effect.CARRY_IN:
                    live.add(CARRY)
                elif instruction.always_writes:
                    live.discard(CARRY)
        return live

    def _killed(self, block: Block) -> set[Register]:
        """Those of the registers with a bit that the block is sure to write."""
        wanted = self._bit.keys()
        carrying = self._carrying
        touching = [i for i in block.instructions if not wanted.isdisjoint(i.writes) or i.shape.form in carrying]
        sure = [instruction for instruction in touching if instruction.always_writes]
        sets_carry = any(instruction.form.effects & Effect.CARRY_OUT for instruction in sure)
        return {register for instruction in sure for register in instruction.writes} | (
            {CARRY} if sets_carry else set()
        )

    def _live_out(self, block: Block) -> int:
        live = 0
        for successor in block.successors:
            live |= self._live_in[successor]
        return live

    def _mask(self, registers: Iterable[Register]) -> int:
        bits = {self._bit[register] for register in registers if register in self._bit}
        return sum(1 << bit for bit in bits)

    def _set(self, mask: int) -> set[Register]:
        return {self._registers[bit] for bit, digit in enumerate(reversed(f"{mask:b}")) if digit == "1"}
