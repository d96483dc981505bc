"""Walking a flow graph, giving each register's every value a node of its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from splicer.analysis.flow import Block, Flow, jump_targets, reach
from splicer.analysis.liveness import CARRY, Liveness
from splicer.lift.graph import Graph, Kind, Node, Value
from splicer.lift.instructions import translate
from splicer.lift.thread import Thread
from splicer.lift.tidying import in_loops
from splicer.ptx import Instruction, Register


class Walker(ABC):
    """`watched` holds the registers to carry from block to block even where no instruction is seen to read them."""

    def __init__(self, thread: Thread, live_out: Iterable[Register]) -> None:
        self.thread = thread
        self.graph: Graph = thread.graph
        self.flow: Flow = thread.graph.flow
        self.liveness = Liveness(self.flow, live_out)
        self.at_end: dict[Block, dict[Register, Value]] = {}
        self.watched: set[Register] = set()

    @abstractmethod
    def inputs(self) -> None:
        """Set the registers and addresses that the code starts with."""

    @abstractmethod
    def outputs(self) -> None: ...

    def is_uniform(self, register: Register) -> bool:
        return False

    def is_convergent(self, block: Block) -> bool:
        return False

    def translate(self, instruction: Instruction) -> None:
        translate(self.thread, instruction)

    def reached(self, block: Block, position: int) -> None:
        """Called before each instruction, and with the block's end."""
        return

    def walk(self) -> Graph:
        self.thread.uneven_loops = {block for block in in_loops(self.graph) if not self.is_convergent(block)}
        for block in self.flow.order:
            self.thread.enter(block, {})
            if block is self.flow.entry:
                self.inputs()
            else:
                self.thread.registers = self._merged(block)
            self._read_block(block)
            self.at_end[block] = self.thread.registers
        for block, region in self.graph.regions.items():
            for phi in region.phis:
                self._complete(phi, block)
        return self.graph

    def _read_block(self, block: Block) -> None:
        for instruction in block.instructions:
            self.reached(block, instruction.position)
            if instruction is not block.jump:
                self.translate(instruction)
        self.reached(block, block.end)
        self.thread.guard = None
        if block is self.flow.exit:
            self.outputs()
        else:
            self.graph.regions[block].jumps = self._jumps(block)

    def _jumps(self, block: Block) -> list[tuple[Value | None, Block]]:
        thread, jump = self.thread, block.jump
        if jump is None:
            return [(None, block.successors[0])]
        thread.begin(jump)
        targets = [self.flow.block_at(t.position) for t in jump_targets(self.flow.body, jump)] or [self.flow.exit]
        cases: list[tuple[Value | None, Block]] = []
        if thread.guard:
            cases.append((thread.invert(thread.guard), self.flow.blocks[block.index + 1]))
        for number, target in enumerate(targets[:-1]):
            index = thread.read(jump.operands[0], "u32")
            cases.append((thread.pure(f"{{0}} == {number}", [index], "bool"), target))
        return [*cases, (None, targets[-1])]

    def _merged(self, block: Block) -> dict[Register, Value]:
        sources = self.graph.predecessors(block)
        arrived = [self.at_end[source] for source in sources if source in self.at_end]
        changing = self._changed_round(block, [source for source in sources if source not in self.at_end])
        registers = {}
        live = sorted(self.liveness.at_start(block) | self.watched, key=lambda register: register.index)
        for register in (*live, *self._param_words()):
            values = {held.get(register) for held in arrived}
            if changing is None or register in changing or len(values) > 1:
                registers[register] = self._phi(register)
            elif value := values.pop():
                registers[register] = value
        return registers

    def _changed_round(self, header: Block, latches: list[Block]) -> set[Register] | None:
        """The registers that a loop writes; None, for all, if it can be entered other than at its header."""
        if not all(self.graph.dominates(header, latch) for latch in latches):
            return None
        body = reach(latches, lambda block: [] if block is header else self.graph.predecessors(block))
        written = {register for block in body for i in block.instructions for register in i.writes}
        return written | {CARRY, *self._param_words()} if latches else written

    def _phi(self, register: Register) -> Value:
        phi = self.thread.node(Kind.PHI, "", (), [self.thread.type_of(register.type)], register)
        self.graph.regions[phi.block].phis.append(phi)
        (value,) = phi.results
        value.is_uniform, value.name = register.index >= 0 and self.is_uniform(register), register.name
        return value

    def _complete(self, phi: Node, block: Block) -> None:
        assert isinstance(phi.data, Register)
        zero = self.thread.constant(0, phi.results[0].type)
        phi.arguments = tuple(self.at_end[source].get(phi.data, zero) for source in self.graph.predecessors(block))

    def _param_words(self) -> list[Register]:
        return [word for words in self.thread.param_words.values() for word in words]
