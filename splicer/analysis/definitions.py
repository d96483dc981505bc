"""Which instructions may have written a register, and which may read what one wrote."""

from bisect import bisect_left
from collections.abc import Iterable

from splicer.analysis.flow import Block, Flow, reach
from splicer.ptx import Instruction, Register


class Definitions:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.writers: dict[Register, list[Instruction]] = {}
        for block in flow.blocks:
            for instruction in block.instructions if block in flow.reachable else ():
                for register in instruction.writes:
                    self.writers.setdefault(register, []).append(instruction)
        self._entering: dict[tuple[Register, Block], list[Instruction]] = {}

    def may_hold_value(self, registers: Iterable[Register], position: int) -> set[Register]:
        """Those that some path from the entry has written on falling through to `position`, or jumping there."""
        return self._written(registers, self.flow.block_at(position), position)

    def written_by_now(self, registers: Iterable[Register], position: int) -> set[Register]:
        """Those that some path from the entry has written once the statement at `position` has run."""
        return self._written(registers, self.flow.block_at(position), position + 1)

    def _written(self, registers: Iterable[Register], block: Block, position: int) -> set[Register]:
        earlier = reach(block.predecessors, lambda block: block.predecessors)

        def is_earlier(writer: Instruction) -> bool:
            return block.start <= writer.position < position or self.flow.block_at(writer.position) in earlier

        return {
            register
            for register in registers
            if register.declared_at < 0 or any(map(is_earlier, self.writers.get(register, ())))
        }

    def reaching(self, register: Register, position: int) -> list[Instruction]:
        """The writes whose value a read at `position` may see. A register's only write is taken to reach."""
        writers = self.writers.get(register, [])
        if len(writers) < 2:
            return writers
        block = self.flow.block_at(position)
        found, is_killed = self._last_writes(writers, block.start, position)
        return found if is_killed else list(dict.fromkeys([*found, *self._writes_entering(register, block)]))

    def only(self, register: Register, position: int) -> Instruction | None:
        found = self.reaching(register, position)
        return found[0] if len(found) == 1 and found[0].always_writes else None

    def next_read(self, register: Register, position: int) -> Instruction | None:
        """A nearest instruction that reads the value that `register` holds before `position`."""
        queue = [(self.flow.block_at(position), position)]
        seen = set()
        for block, first in queue:
            for instruction in (i for i in block.instructions if i.position >= first):
                if register in instruction.reads:
                    return instruction
                if register in instruction.writes and instruction.always_writes:
                    break
            else:
                queue += [(successor, 0) for successor in block.successors if successor not in seen]
                seen.update(block.successors)
        return None

    def _writes_entering(self, register: Register, block: Block) -> list[Instruction]:
        if (register, block) not in self._entering:
            found: list[Instruction] = []

            def look_further(source: Block) -> list[Block]:
                writes, is_killed = self._last_writes(self.writers[register], source.start, source.end)
                found.extend(writes)
                return [] if is_killed else source.predecessors

            reach(block.predecessors, look_further)
            self._entering[register, block] = sorted(found, key=lambda writer: writer.position)
        return self._entering[register, block]

    @staticmethod
    def _last_writes(writers: list[Instruction], start: int, end: int) -> tuple[list[Instruction], bool]:
        found = []
        index = bisect_left(writers, end, key=lambda writer: writer.position) - 1
        while index >= 0 and writers[index].position >= start:
            found.append(writers[index])
            if writers[index].always_writes:
                return found, True
            index -= 1
        return found, False
