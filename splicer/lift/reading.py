"""From a cut, or a function that it calls, to the graph of its values as NVIDIA's lanes hold them."""

from collections.abc import Iterable

from splicer.analysis.flow import Block, Flow
from splicer.analysis.invariants import Invariant
from splicer.analysis.uniformity import BlockShape
from splicer.analysis.windows import makes_short_pointers
from splicer.lift.graph import Graph, Kind, Value
from splicer.lift.instructions.calls import give, registers_of, routine_name, take
from splicer.lift.support import refusal
from splicer.lift.thread import Thread, Unsupported
from splicer.lift.walker import Walker
from splicer.plan import Cut, Slot
from splicer.plan.stages import Stage
from splicer.ptx import Function, Instruction, Register, Variable
from splicer.support.errors import Refused


def _argument(thread: Thread, slot: Slot, *, varies: bool) -> Value:
    texts = [f"in[SPLICE_IN_{slot.identifier}{' + 1' * word}]" for word in range(slot.words)]
    words = [thread.source(f"L::enter({text})" if varies else text, varies=varies) for text in texts]
    for word in words:
        word.is_invariant = not varies
    value = thread.of_words(words, slot.bits)
    value.name = slot.identifier
    return value


class FunctionReader(Walker):
    """Once walked, `words_in` and `words_out` are the sizes of the function's two arrays."""

    def __init__(self, cut: Cut, function: Function) -> None:
        thread = Thread(Graph(Flow(function.body)), function.module, None)
        thread.has_short_pointers = makes_short_pointers(cut.range.kernel)
        self.cut, self.function, self.name = cut, function, routine_name(function)
        self.results = [register for formal in function.body.results for register in registers_of(thread, formal)]
        self.arrays = {f"array{i}": v for i, v in enumerate(function.body.variables) if v.space == "local"}
        self.words_in = self.words_out = 0
        super().__init__(thread, [register for register in self.results if register.index >= 0])

    def inputs(self) -> None:
        thread = self.thread
        for slot in self.cut.signature.inputs:
            if isinstance(slot.value, Variable):
                thread.addresses[slot.value] = _argument(thread, slot, varies=False)
        for name, array in self.arrays.items():
            thread.addresses[array] = thread.source(f"from_generic<LOCAL>(u64({name}))")
        registers = [register for formal in self.function.body.parameters for register in registers_of(thread, formal)]
        self.words_in = take(thread, registers, [register.bits for register in registers], f"{self.name}_in")

    def outputs(self) -> None:
        self.words_out = give(self.thread, map(self.thread.held, self.results), f"{self.name}_out")


class CutReader(Walker):
    def __init__(self, cut: Cut, shape: BlockShape | None) -> None:
        super().__init__(Thread(Graph(cut.range.flow), cut.range.kernel.module, shape), cut.range.live_out)
        self.thread.has_short_pointers = makes_short_pointers(cut.range.kernel)
        self.cut = cut
        self.stages = self._stages_by_block(cut.stages)
        self.watched = {r for block, stages in self.stages.items() for r in _from_other_blocks(block, stages)}

    def is_uniform(self, register: Register) -> bool:
        return self.cut.is_uniform(register)

    def is_convergent(self, block: Block) -> bool:
        return block.start == block.end or self.cut.facts.uniformity.is_convergent(block.start)

    def translate(self, instruction: Instruction) -> None:
        try:
            super().translate(instruction)
        except Unsupported as reason:
            raise Refused.because([refusal(self.cut.range, instruction, reason)]) from None

    def reached(self, block: Block, position: int) -> None:
        stages = self.stages.get(block, [])
        while stages and stages[0].position <= position:
            self._probe(stages.pop(0))

    def inputs(self) -> None:
        thread, registers = self.thread, {}
        for slot in self.cut.signature.inputs:
            if isinstance(slot.value, Variable):
                thread.addresses[slot.value] = _argument(thread, slot, varies=False)
            elif slot.value.bits <= 64:
                registers[slot.value] = _argument(thread, slot, varies=not self.cut.is_uniform(slot.value))
        known: dict[Invariant, dict[Register, Value]] = {}
        for register, invariant in self.cut.recomputable_in.items():
            if all(variable in thread.addresses for variable in invariant.variables):
                for step in (step for step in invariant.steps if step not in known):
                    thread.registers = {r: known[source][r] for r, source in step.inputs.items()}
                    self.translate(step.instruction)
                    known[step] = thread.registers
                registers[register] = known[invariant][register]
        thread.registers = registers

    def outputs(self) -> None:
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
