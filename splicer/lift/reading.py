"""From a cut's instructions and control flow to the graph of its values, as NVIDIA's lanes hold them."""

from collections.abc import Iterable

from splicer.analysis.flow import Block, jump_targets, reach
from splicer.analysis.invariants import Invariant
from splicer.analysis.liveness import CARRY, Liveness
from splicer.analysis.uniformity import BlockShape
from splicer.lift.graph import Graph, Kind, Node, Value
from splicer.lift.instructions import translate
from splicer.lift.support import refusal
from splicer.lift.thread import Thread, Unsupported
from splicer.plan import Cut, Slot
from splicer.plan.stages import Stage
from splicer.ptx import Effect, Instruction, Register, Variable
from splicer.support.errors import Refused


def read_cut(cut: Cut, shape: BlockShape | None) -> Graph:
    return _Reader(cut, shape).read()


class _Reader:
    def __init__(self, cut: Cut, shape: BlockShape | None) -> None:
        self.cut = cut
        self.flow = cut.range.flow
        self.graph = Graph(self.flow)
        self.thread = Thread(self.graph, shape)
        self.liveness = Liveness(self.flow, cut.range.live_out)
        self.at_end: dict[Block, dict[Register, Value]] = {}
        self.stages = self._stages_by_block(cut.stages)
        self.watched = {r for block, stages in self.stages.items() for r in _from_other_blocks(block, stages)}

    def read(self) -> Graph:
        for block in self.flow.order:
            self.thread.enter(block, {})
            self.thread.registers = self._inputs() if block is self.flow.entry else self._merged(block)
            self._read_block(block)
            self.at_end[block] = self.thread.registers
        for block, region in self.graph.regions.items():
            for phi in region.phis:
                self._complete(phi, block)
        return self.graph

    def _read_block(self, block: Block) -> None:
        stages = self.stages.get(block, [])
        for instruction in block.instructions:
            while stages and stages[0].position <= instruction.position:
                self._probe(stages.pop(0))
            if instruction is not block.jump:
                self._translate(instruction)
        for stage in stages:
            self._probe(stage)
        if block is self.flow.exit:
            self._outputs()
        else:
            self.graph.regions[block].jumps = self._jumps(block)

    def _translate(self, instruction: Instruction) -> None:
        try:
            translate(self.thread, instruction)
        except Unsupported as reason:
            raise Refused.because([refusal(self.cut.range, instruction, reason)]) from None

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
        for register in sorted(self.liveness.at_start(block) | self.watched, key=lambda register: register.index):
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
        return written | {CARRY} if latches and self.cut.range.effects & Effect.CARRY_OUT else written

    def _phi(self, register: Register) -> Value:
        phi = self.thread.node(Kind.PHI, "", (), [self.thread.type_of(register.type)], register)
        self.graph.regions[phi.block].phis.append(phi)
        (value,) = phi.results
        value.is_uniform, value.name = register is not CARRY and self.cut.is_uniform(register), register.name
        return value

    def _complete(self, phi: Node, block: Block) -> None:
        assert isinstance(phi.data, Register)
        zero = self.thread.constant(0, phi.results[0].type)
        phi.arguments = tuple(self.at_end[source].get(phi.data, zero) for source in self.graph.predecessors(block))

    def _inputs(self) -> dict[Register, Value]:
        thread, registers = self.thread, {}
        for slot in self.cut.signature.inputs:
            if isinstance(slot.value, Variable):
                thread.addresses[slot.value] = self._argument(slot, varies=False)
            elif slot.value.bits <= 64:
                registers[slot.value] = self._argument(slot, varies=not self.cut.is_uniform(slot.value))
        known: dict[Invariant, dict[Register, Value]] = {}
        for register, invariant in self.cut.recomputable_in.items():
            if all(variable in thread.addresses for variable in invariant.variables):
                for step in (step for step in invariant.steps if step not in known):
                    thread.registers = {r: known[source][r] for r, source in step.inputs.items()}
                    self._translate(step.instruction)
                    known[step] = thread.registers
                registers[register] = known[invariant][register]
        return registers

    def _argument(self, slot: Slot, *, varies: bool) -> Value:
        texts = [f"in[SPLICE_IN_{slot.identifier}{' + 1' * word}]" for word in range(slot.words)]
        words = [self.thread.source(f"L::enter({text})" if varies else text, varies=varies) for text in texts]
        for word in words:
            word.is_invariant = not varies
        value = self.thread.of_words(words, slot.bits)
        value.name = slot.identifier
        return value

    def _outputs(self) -> None:
        thread = self.thread
        for slot in self.cut.signature.outputs:
            assert isinstance(slot.value, Register)
            value = thread.held(slot.value)
            for index, word in enumerate(thread.words(value)):
                text = "{0}" if value.is_uniform else "L::leave({0})"
                thread.effect(f"out[SPLICE_OUT_{slot.identifier}{' + 1' * index}] = {text}", [word], spaces=())

    def _stages_by_block(self, stages: Iterable[Stage]) -> dict[Block, list[Stage]]:
        """A stage at a block's start is reported by the block that falls into it, before any jump lands."""
        found: dict[Block, list[Stage]] = {}
        for stage in sorted(stages, key=lambda stage: stage.position):
            block = (
                self.flow.block_at(stage.position - 1) if stage.position > self.flow.entry.start else self.flow.entry
            )
            is_past_jump = block.jump is not None and block.jump.position < stage.position
            found.setdefault(self.flow.block_at(stage.position) if is_past_jump else block, []).append(stage)
        return found

    def _probe(self, stage: Stage) -> None:
        thread = self.thread
        thread.position = stage.position
        values = [thread.held(o) if isinstance(o, Register) else thread.constant(o.value) for o in stage.operands]
        words = [word for value in values for word in thread.words(value)]
        text = f"SPLICE_STAGE_AS(L::id(), {stage.name}{''.join(f', {{{index}}}' for index in range(len(words)))})"
        self.graph.regions[thread.block].probes.append(thread.node(Kind.PROBE, text, words, []))


def _from_other_blocks(block: Block, stages: list[Stage]) -> set[Register]:
    """A stage may name a register that nothing else reads, which must then be carried to it all the same."""
    return {
        register
        for stage in stages
        for register in set(stage.registers).difference(
            *(i.writes for i in block.instructions if i.position < stage.position and i.always_writes)
        )
    }
