"""Walking PTX's flow graph, giving each register's every value a node of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from splicer.analysis.flow import Block, Flow, jump_targets, reach
from splicer.analysis.invariants import Invariant
from splicer.analysis.kernel import Kernel
from splicer.analysis.liveness import CARRY, Liveness
from splicer.ir.graph import BasicBlock, Graph, Jump, Node, Value
from splicer.ir.ops.boundary import Argument
from splicer.ir.ops.memory import address_type
from splicer.ptx import Instruction, Register, Variable
from splicer.translate.instructions import translate
from splicer.translate.thread import CLOCK, Thread

Registers = dict[Register, Value]


def empty_graph(code: Kernel, flow: Flow, is_convergent: Callable[[Block], bool]) -> Graph:
    """With the blocks and edges of the PTX, under the same indices."""
    made = {block: BasicBlock(block.index, block.start, is_convergent(block)) for block in (*flow.order, flow.exit)}
    for block in flow.order:
        made[block].successors = [made[successor] for successor in block.successors]
        made[block].predecessors = [made[source] for source in block.predecessors if source in flow.reachable]
    return Graph(code, [made[block] for block in flow.order], made[flow.exit])


def scratch_graph(code: Kernel) -> Graph:
    """For trying instructions out, apart from the code round them."""
    return empty_graph(code, Flow(code.body, 0, 0), lambda block: True)


def placeholder_address(thread: Thread, variable: Variable) -> Value:
    """For a scratch graph, which has no call to bring the real one."""
    word = thread.source(Argument(variable.name, 0, is_per_lane=False))
    return thread.resize(word, address_type(variable.space))


def recompute(thread: Thread, invariant: Invariant, known: dict[Invariant, Registers]) -> Registers:
    """The registers that an invariant writes. `known` keeps its steps for the next; the thread's registers are lost."""
    for step in invariant.steps:
        if step not in known:
            thread.registers = {register: known[source][register] for register, source in step.inputs.items()}
            translate(thread, step.instruction)
            known[step] = thread.registers
    return known[invariant]


class Walker(ABC):
    """`watched` holds the registers to carry from block to block even where no instruction is seen to read them."""

    def __init__(self, thread: Thread, flow: Flow, live_out: Iterable[Register]) -> None:
        self.thread = thread
        self.flow = flow
        self.watched: set[Register] = set()
        self._liveness = Liveness(flow, live_out)
        self._made = dict(zip(flow.order, thread.graph.blocks, strict=True))
        self._at_end: dict[BasicBlock, Registers] = {}
        self._open_phis: list[tuple[Node, Register]] = []

    @abstractmethod
    def inputs(self) -> None:
        """Set the registers and addresses that the code starts with."""

    @abstractmethod
    def outputs(self) -> None: ...

    def is_uniform(self, register: Register) -> bool:
        return False

    def translate(self, instruction: Instruction) -> None:
        translate(self.thread, instruction)

    def reached(self, block: Block, position: int) -> None:
        """Called before each instruction, and with the block's end."""
        return

    def walk(self) -> Graph:
        thread = self.thread
        for block, made in self._made.items():
            thread.enter(made)
            if block is self.flow.entry:
                self.inputs()
            else:
                thread.registers = self._merged(block)
            self._read_block(block)
            self._at_end[made] = thread.registers
        for phi, register in self._open_phis:
            zero = thread.constant(0, phi.results[0].type)
            phi.arguments = tuple(self._at_end[source].get(register, zero) for source in phi.block.predecessors)
        return thread.graph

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
            self._made[block].jumps = self._jumps(block)

    def _jumps(self, block: Block) -> list[Jump]:
        thread = self.thread
        jump = block.jump
        if jump is None:
            return [Jump(None, self._made[block.successors[0]])]
        thread.begin(jump)
        labels = jump_targets(self.flow.body, jump)
        targets = [self.flow.block_at(label.position) for label in labels] or [self.flow.exit]
        jumps = []
        if thread.guard:
            jumps.append(Jump(thread.invert(thread.guard), self._made[self.flow.blocks[block.index + 1]]))
        for number, target in enumerate(targets[:-1]):
            is_chosen = thread.compare("eq", thread.read(jump.operands[0], "u32"), thread.constant(number))
            jumps.append(Jump(is_chosen, self._made[target]))
        return [*jumps, Jump(None, self._made[targets[-1]])]

    def _merged(self, block: Block) -> Registers:
        sources = self._made[block].predecessors
        arrived = [self._at_end[source] for source in sources if source in self._at_end]
        changing = self._changed_round(block, [source for source in sources if source not in self._at_end])
        live = sorted(self._liveness.at_start(block) | self.watched, key=lambda register: register.index)
        registers = {}
        for register in (*self._parts(live), *self._unseen()):
            values = {held.get(register) for held in arrived}
            if changing is None or register in changing or len(values) > 1:
                registers[register] = self._phi(register)
            elif value := values.pop():
                registers[register] = value
        return registers

    def _changed_round(self, block: Block, latches: list[BasicBlock]) -> set[Register] | None:
        """The registers that a loop writes; None, for all, if it can be entered other than at its header."""
        if not latches:
            return set()
        header = self._made[block]
        if not all(self.thread.graph.flow.dominates(header, latch) for latch in latches):
            return None
        written = {CARRY, *self._unseen()}
        for member in reach(latches, lambda each: [] if each is header else each.predecessors):
            for instruction in self.flow.blocks[member.index].instructions:
                written.update(self._parts(instruction.writes))
        return written

    def _phi(self, register: Register) -> Value:
        is_uniform = register.index >= 0 and self.is_uniform(register)
        phi = self.thread.phi(self.thread.type_of(register.type), is_uniform=is_uniform)
        self._open_phis.append((phi, register))
        phi.results[0].name = register.name
        return phi.results[0]

    def _parts(self, registers: Iterable[Register]) -> list[Register]:
        found: list[Register] = []
        for register in registers:
            found += self.thread.parts(register)
        return found

    def _unseen(self) -> list[Register]:
        """The registers that no instruction names, and that liveness therefore knows nothing of."""
        found = [CLOCK] if self.thread.setting.imitates else []
        for words in self.thread.param_words.values():
            found += words
        return found
