"""From a cut, and the functions that it calls, to graphs of their values as NVIDIA's lanes hold them."""

from collections.abc import Iterable

from splicer.analysis.flow import Block, Flow
from splicer.analysis.invariants import Invariant
from splicer.analysis.kernel import Kernel
from splicer.analysis.uniformity import BlockShape
from splicer.analysis.windows import makes_short_pointers
from splicer.ir.graph import Callee, Program, Value
from splicer.ir.ops import TYPE_OF_WIDTH, Type
from splicer.ir.ops.boundary import Argument, LibraryEffect, LocalArray, Probe, Return
from splicer.ir.ops.memory import Load, Store
from splicer.plan import Cut, Slot
from splicer.plan.probes.stages import Stage
from splicer.ptx import Function, Instruction, Operand, Register, Variable
from splicer.support.errors import Refused
from splicer.translate.barrier_counts import setting_of
from splicer.translate.calls import addressed_formals, callee_number, give, registers_of, take
from splicer.translate.refusals import refusal
from splicer.translate.thread import Setting, Thread, Untranslatable
from splicer.translate.walker import Registers, Walker, empty_graph, recompute


def read(cut: Cut, *, renames_lanes: bool, may_prepare: bool) -> Program:
    shape = cut.facts.shape if renames_lanes else None
    has_short_pointers = makes_short_pointers(cut.range.kernel)
    setting = setting_of(cut.range, cut.facts.shape, imitates=cut.imitates)
    reader = _CutReader(cut, shape, has_short_pointers, setting)
    body = reader.thread.graph
    body.are_lanes_renamed = renames_lanes
    body.shape = shape
    reader.walk()
    parameters = cut.range.kernel.function.parameter_offsets
    # C++ would pad such a parameter, and the prep kernel's arguments would lie elsewhere than the kernel's.
    if may_prepare and not any(parameter.size % parameter.align for parameter in parameters):
        addresses = reader.thread.addresses
        body.parameters = {addresses[each]: number for number, each in enumerate(parameters) if each in addresses}
    callees = [_FunctionReader(cut, function, has_short_pointers, setting).callee() for function in cut.range.functions]
    return Program(cut.name, body, callees)


def _argument_words(thread: Thread, slot: Slot, *, is_per_lane: bool) -> list[Value]:
    return [thread.source(Argument(slot.identifier, word, is_per_lane)) for word in range(slot.words)]


def _argument(thread: Thread, slot: Slot, *, is_per_lane: bool) -> Value:
    value = thread.of_words(_argument_words(thread, slot, is_per_lane=is_per_lane), TYPE_OF_WIDTH[slot.bits])
    value.name = slot.identifier
    return value


def _take_addresses(thread: Thread, cut: Cut) -> None:
    for slot in cut.signature.inputs:
        if isinstance(slot.value, Variable):
            thread.addresses[slot.value] = _argument(thread, slot, is_per_lane=False)


class _FunctionReader(Walker):
    def __init__(self, cut: Cut, function: Function, has_short_pointers: bool, setting: Setting) -> None:
        flow = Flow(function.body)
        graph = empty_graph(Kernel(function), flow, lambda block: False)
        thread = Thread(graph, has_short_pointers=has_short_pointers, setting=setting)
        thread.local_formals = addressed_formals(function)
        self.cut = cut
        self.body = function.body
        self.number = callee_number(function)
        self.results = _registers_of_all(thread, function.body.results)
        arrays = [array for array in function.body.variables if array.space == "local"]
        self.arrays = dict(enumerate([*arrays, *thread.local_formals]))
        self.words_in = 0
        self.words_out = 0
        returned = [leaf for result in function.body.results for leaf in result.leaves() if isinstance(leaf, Register)]
        super().__init__(thread, flow, returned)

    def callee(self) -> Callee:
        graph = self.walk()
        return Callee(self.number, graph, self.words_in, self.words_out, self.arrays)

    def inputs(self) -> None:
        thread = self.thread
        _take_addresses(thread, self.cut)
        for index, array in self.arrays.items():
            thread.addresses[array] = thread.source(LocalArray(index))
        formals = _registers_of_all(thread, self.body.parameters)
        self.words_in = take(thread, zip(formals, formals, strict=True), self.number, is_result=False)
        for formal in thread.local_formals:
            for index, word in enumerate(registers_of(thread, formal)):
                thread.effect(Store("local", Type.U32, 1, 4 * index), thread.addresses[formal], thread.held(word))

    def outputs(self) -> None:
        thread = self.thread
        for formal in thread.local_formals:
            for index, word in enumerate(registers_of(thread, formal)):
                thread.write(word, thread.look(Load("local", Type.U32, 1, 4 * index), thread.addresses[formal])[0])
        self.words_out = give(self.thread, map(self.thread.held, self.results), self.number, is_result=True)


class _CutReader(Walker):
    def __init__(self, cut: Cut, shape: BlockShape | None, has_short_pointers: bool, setting: Setting) -> None:
        def is_convergent(block: Block) -> bool:
            return block.start == block.end or cut.facts.uniformity.is_convergent(block.start)

        graph = empty_graph(cut.range.kernel, cut.range.flow, is_convergent)
        thread = Thread(graph, shape, has_short_pointers=has_short_pointers, setting=setting)
        super().__init__(thread, cut.range.flow, cut.range.live_out)
        self.cut = cut
        self.stages = _stages_by_block(cut.range.flow, cut.stages)
        for block, stages in self.stages.items():
            self.watched |= _from_other_blocks(block, stages)

    def is_uniform(self, register: Register) -> bool:
        return self.cut.is_uniform(register)

    def translate(self, instruction: Instruction) -> None:
        try:
            super().translate(instruction)
        except Untranslatable as reason:
            raise Refused.because([refusal(self.cut.range, instruction, reason, self.cut.facts.uniformity)]) from None

    def reached(self, block: Block, position: int) -> None:
        stages = self.stages.get(block, [])
        while stages and stages[0].position <= position:
            self._probe(stages.pop(0))

    def inputs(self) -> None:
        thread = self.thread
        registers: Registers = {}
        for slot in self.cut.signature.inputs:
            if not isinstance(slot.value, Register):
                continue
            is_per_lane = not self.cut.is_uniform(slot.value)
            if slot.bits in TYPE_OF_WIDTH:
                registers[slot.value] = _argument(thread, slot, is_per_lane=is_per_lane)
            else:
                words = _argument_words(thread, slot, is_per_lane=is_per_lane)
                registers.update(zip(thread.parts(slot.value), words, strict=True))
        if thread.setting.partial_barriers:
            thread.effect(LibraryEffect("start_named_barriers", (), ()))
        _take_addresses(thread, self.cut)
        known: dict[Invariant, Registers] = {}
        for register, invariant in self.cut.recomputable_in.items():
            if all(variable in thread.addresses for variable in invariant.variables):
                registers[register] = self._recomputed(invariant, known)[register]
        thread.registers = registers

    def outputs(self) -> None:
        thread = self.thread
        for slot in self.cut.signature.outputs:
            assert isinstance(slot.value, Register)
            is_uniform = all(thread.held(part).known.is_uniform for part in thread.parts(slot.value))
            for index, word in enumerate(thread.held_words(slot.value)):
                thread.effect(Return(slot.identifier, index, is_per_lane=not is_uniform), word)

    def _recomputed(self, invariant: Invariant, known: dict[Invariant, Registers]) -> Registers:
        try:
            return recompute(self.thread, invariant, known)
        except Untranslatable as reason:
            failed = next(step.instruction for step in invariant.steps if step not in known)
            raise Refused.because([refusal(self.cut.range, failed, reason, self.cut.facts.uniformity)]) from None

    def _probe(self, stage: Stage) -> None:
        thread = self.thread
        thread.position = stage.position
        words: list[Value] = []
        for operand in stage.operands:
            words += thread.held_words(operand) if isinstance(operand, Register) else [thread.constant(operand.value)]
        thread.block.probes.append(thread.node(Probe(stage.name, len(words)), words))


def _registers_of_all(thread: Thread, formals: Iterable[Operand]) -> list[Register]:
    registers = []
    for formal in formals:
        registers += registers_of(thread, formal)
    return registers


def _stages_by_block(flow: Flow, stages: Iterable[Stage]) -> dict[Block, list[Stage]]:
    """A stage at a block's start is reported by the block that falls into it, before any jump lands."""
    found: dict[Block, list[Stage]] = {}
    for stage in sorted(stages, key=lambda stage: stage.position):
        block = flow.block_at(stage.position - 1) if stage.position > flow.entry.start else flow.entry
        if block.jump is not None and block.jump.position < stage.position:
            block = flow.block_at(stage.position)
        found.setdefault(block, []).append(stage)
    return found


def _from_other_blocks(block: Block, stages: list[Stage]) -> set[Register]:
    """A stage may name a register that nothing else reads, which must then be carried to it all the same."""
    carried: set[Register] = set()
    for stage in stages:
        earlier = (i.writes for i in block.instructions if i.position < stage.position and i.always_writes)
        carried |= set(stage.registers).difference(*earlier)
    return carried
