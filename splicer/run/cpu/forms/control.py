"""Branches and barriers. The scheduler, splicer/run/cpu/runtime/scheduler.c, runs these itself."""

from splicer.analysis.flow import jump_targets
from splicer.ptx import Form, Function, Immediate, Instruction, Sink
from splicer.run.cpu.abi import BarrierKind, OpKind
from splicer.run.cpu.builder import Builder, Emit
from splicer.run.cpu.forms.registry import choice, handles, operands_of
from splicer.run.cpu.routines import NOTHING


def _targets(builder: Builder, instruction: Instruction) -> list[tuple[Function, int]]:
    return [(builder.function, target.position) for target in jump_targets(builder.function.body, instruction)]


@handles("bra", "uni")
def _branch(_form: Form, _: str) -> Emit:
    return lambda builder, item: builder.jump(OpKind.BRANCH, (), [*_targets(builder, item), builder.meeting])


@handles("brx", "idx uni")
def _indexed_branch(_form: Form, _: str) -> Emit:
    def emit(builder: Builder, instruction: Instruction) -> None:
        index = builder.source(operands_of(instruction, 2)[0], "u32")
        labels = [builder.meeting, *_targets(builder, instruction)]
        after = object()
        if instruction.guard:
            builder.guard ^= 1
            builder.jump(OpKind.BRANCH, (), (after, builder.meeting))
            builder.start(None)
        builder.jump(OpKind.SWITCH, index, labels)
        builder.label(after)

    return emit


@handles("ret exit", "uni")
def _leave(form: Form, _: str) -> Emit:
    def emit(builder: Builder, _instruction: Instruction) -> None:
        function = builder.function
        if function.is_entry or form.opcode == "exit":
            builder.emit(None, (), kind=OpKind.EXIT)
        else:
            builder.jump(OpKind.BRANCH, (), [(function, len(function.body.statements)), builder.meeting])

    return emit


@handles("trap brkpt")
def _trap(_form: Form, _: str) -> Emit:
    return lambda builder, _instruction: builder.emit(None, (), kind=OpKind.TRAP)


@handles("bar barrier", "cta sync arrive red popc and or aligned u32 pred")
def _barrier(form: Form, _: str) -> Emit:
    reduces = "red" in form
    kind = BarrierKind[(choice(form, "popc", "and", "or") if reduces else choice(form, "sync", "arrive")).upper()]

    def emit(builder: Builder, instruction: Instruction) -> None:
        operands = operands_of(instruction, 3, 4) if reduces else operands_of(instruction, 1, 2)
        result, *numbers, vote = operands if reduces else (Sink(), *operands, Immediate(0))
        slots = [*builder.destination(result, 1)]
        for source in (*(*numbers, Immediate(0))[:2], vote):
            slots += builder.source(source, "u32")
        builder.emit(None, [*slots, kind, form.opcode == "bar" or "aligned" in form], kind=OpKind.BARRIER)

    return emit


@handles("bar", "warp sync")
def _warp_barrier(_form: Form, _: str) -> Emit:
    return lambda builder, item: builder.emit(NOTHING, builder.source(operands_of(item, 1)[0], "b32"), kind=OpKind.SYNC)
