"""From an entry and the functions it calls to one program. What cannot be run is refused here, before any run."""

from collections import defaultdict
from collections.abc import Sequence

from splicer.analysis.flow import Flow
from splicer.ptx import Function, Instruction, Operand, Register
from splicer.ptx.body import collector_paused
from splicer.run.cpu.abi import OpKind
from splicer.run.cpu.builder import BadOperands, Builder, PtxProgram, Unsupported
from splicer.run.cpu.forms import emitter
from splicer.run.cpu.layout import VariablePlaces
from splicer.run.cpu.memory import Memory
from splicer.run.cpu.program import WORD, refuse
from splicer.run.cpu.routines import FORGET, WATCH
from splicer.run.cpu.slots import assign_slots
from splicer.run.interface import Options, RegisterHalf, Watch, whole_of
from splicer.support.errors import Diagnostic, SpliceError


def lower(layout: VariablePlaces, memory: Memory, options: Options) -> PtxProgram:
    builder = Builder(layout, memory, options.numerics, options.gpu)
    watches = options.watches
    refusals: dict[str, Diagnostic] = {}
    with collector_paused():
        lowerings = [_Lowering(builder, f, watches if f.is_entry else (), refusals) for f in layout.calls.functions]
        for lowering in lowerings:  # by now a caller can see the slots of its callee's parameters
            lowering.emit()
    refuse(list(refusals.values()))
    return builder.finish()


def _registers(formals: Sequence[Operand]) -> list[Register]:
    registers: list[Register] = []
    for formal in formals:
        registers += [leaf for leaf in formal.leaves() if isinstance(leaf, Register)]
    return registers


class _Lowering:
    """Labels are a function, for its first op, or a function and a position in its body."""

    def __init__(
        self, builder: Builder, function: Function, watches: Sequence[Watch], refusals: dict[str, Diagnostic]
    ) -> None:
        self.builder = builder
        self.function = function
        self.refusals = refusals
        body = function.body
        self.flow = Flow(body)
        self.watches: defaultdict[int, list[tuple[int, Watch]]] = defaultdict(list)
        for number, watch in enumerate(watches):
            if not 0 <= watch.position <= len(body.statements):
                raise ValueError(f"`{function.name}` has no statement {watch.position}")
            self.watches[watch.position].append((number, watch))
        kept = _registers(body.results)
        for watch in watches:
            kept += map(whole_of, watch.registers)
        parameters = _registers(body.parameters)
        builder.frames[function], self.to_forget = assign_slots(self.flow, parameters, kept, builder.take)

    def emit(self) -> None:
        builder = self.builder
        function = self.function
        flow = self.flow
        builder.function = function
        builder.slots = builder.frames[function]
        first_ops = builder.program.first_ops[function] = []
        statements = function.body.statements
        ops = builder.program.ops
        meetings = {flow.post_dominator[block] for block in flow.blocks if len(block.successors) > 1}
        builder.start(None)
        builder.label(function)
        builder.emit(FORGET, (self.to_forget[0], len(self.to_forget)))
        for block in flow.blocks[1:-1]:
            builder.start(None)
            builder.label((function, block.start))
            if block in meetings:
                builder.emit(None, (), kind=OpKind.JOIN)
            builder.meeting = (function, flow.post_dominator[block].start)
            for statement in statements[block.start : block.end]:
                if statement.position in self.watches:
                    self._watch(statement.position)
                if type(statement) is Instruction:
                    first_ops.append(len(ops))
                    self._instruction(statement)
        self._watch(len(statements))
        builder.label((function, len(statements)))
        builder.emit(None, (), kind=OpKind.JOIN)
        builder.emit(None, (), kind=OpKind.EXIT if function.is_entry else OpKind.RETURN)

    def _instruction(self, instruction: Instruction) -> None:
        form = instruction.shape.form
        self.builder.start(instruction)
        try:
            emitter(form, self.builder.numerics)(self.builder, instruction)
        except Unsupported as error:
            message = f"the CPU executor cannot run `{form}`" + (f" with {error}" if error.args else "")
            hint = "docs/verify.md lists what it runs; `--device cuda` runs anything that an NVIDIA GPU does"
            self.refusals.setdefault(message, Diagnostic("unsupported", message, instruction.span, hint))
        except BadOperands as error:
            message = f"the operands do not suit `{form}`: {error}"
            raise SpliceError(message, instruction.span, code="syntax", hint="check them against the PTX ISA") from None

    def _watch(self, position: int) -> None:
        builder = self.builder
        builder.start(None)
        for number, watch in self.watches.get(position, ()):
            slots_and_bits = []
            for register in watch.registers:
                slots = builder.slots[whole_of(register)]
                for slot in slots[2:] if isinstance(register, RegisterHalf) and register.is_upper else slots[:2]:
                    slots_and_bits += [slot, WORD >> max(0, 32 - register.bits)]
            builder.emit(WATCH, [number, len(slots_and_bits) // 2, *slots_and_bits])
