"""Branches, calls and barriers. The scheduler, templates/run/scheduler.c, runs these itself."""

from collections.abc import Sequence

from splicer.analysis.flow import jump_targets
from splicer.ptx import Arguments, Form, Function, Immediate, Instruction, Operand, Register, Sink, Variable
from splicer.run.cpu.abi import BarrierKind, OpKind
from splicer.run.cpu.builder import BadOperands, Builder, Emit, Unsupported
from splicer.run.cpu.forms.natives import NATIVES
from splicer.run.cpu.forms.registry import choice, handles, operands_of
from splicer.run.cpu.layout import callee_of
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
        labels, after = [builder.meeting, *_targets(builder, instruction)], object()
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


def _formal_words(builder: Builder, callee: Function, formals: Sequence[Operand]) -> list[int]:
    slots: list[int] = []
    for leaf in (leaf for formal in formals for leaf in formal.leaves()):
        slots += builder.frames[callee][leaf] if isinstance(leaf, Register) else _words(builder, leaf)
    return slots


def _words(builder: Builder, leaf: Operand) -> Sequence[int]:
    if isinstance(leaf, Register):
        return builder.slots[leaf]
    if isinstance(leaf, Variable) and leaf in builder.layout.local:
        return builder.local_words(leaf)
    raise Unsupported(f"the argument `{leaf}`")


def _actual_words(builder: Builder, actuals: Sequence[Operand], formals: Sequence[Operand]) -> list[int]:
    if len(actuals) != len(formals):
        raise BadOperands(f"the function is declared with {len(formals)} where the call has {len(actuals)}")
    slots: list[int] = []
    for actual, formal in zip(actuals, formals, strict=True):
        if isinstance(actual, Immediate) and isinstance(formal, Register | Variable):
            slots += builder.source(actual, formal.type)
        else:
            slots += (slot for leaf in actual.leaves() for slot in _words(builder, leaf))
    return slots


@handles("call", "uni")
def _call(_form: Form, _: str) -> Emit:
    def emit(builder: Builder, instruction: Instruction) -> None:
        callee, operands = callee_of(builder.function, instruction), operands_of(instruction, 1, 4)
        if callee is None or callee.is_entry:
            raise Unsupported("a pointer to a function")
        if callee.body_span is None and callee.name not in NATIVES:
            raise Unsupported(f"`{callee.name}`, which this module does not define")
        results = operands[0].items if isinstance(operands[0], Arguments) else ()
        arguments = next((group.items for group in operands[1:] if isinstance(group, Arguments)), ())
        outputs = _actual_words(builder, results, callee.body.results)
        inputs = _actual_words(builder, arguments, callee.body.parameters)
        if callee.body_span is None:
            NATIVES[callee.name](builder, outputs, inputs)
            return

        def call() -> None:
            builder.copy(_formal_words(builder, callee, callee.body.parameters), inputs)
            builder.jump(OpKind.CALL, (), [callee])
            builder.copy(outputs, _formal_words(builder, callee, callee.body.results))

        builder.guarded(call)

    return emit


@handles("bar barrier", "cta sync arrive red popc and or aligned u32 pred")
def _barrier(form: Form, _: str) -> Emit:
    reduces = "red" in form
    kind = BarrierKind[(choice(form, "popc", "and", "or") if reduces else choice(form, "sync", "arrive")).upper()]

    def emit(builder: Builder, instruction: Instruction) -> None:
        operands = operands_of(instruction, 1 + 2 * reduces, 2 + 2 * reduces)
        result, *numbers, vote = operands if reduces else (Sink(), *operands, Immediate(0))
        slots = [*builder.destination(result, 1)]
        for source in (*(*numbers, Immediate(0))[:2], vote):
            slots += builder.source(source, "u32")
        builder.emit(None, [*slots, kind, form.opcode == "bar" or "aligned" in form], kind=OpKind.BARRIER)

    return emit


@handles("bar", "warp sync")
def _warp_barrier(_form: Form, _: str) -> Emit:
    return lambda builder, item: builder.emit(NOTHING, builder.source(operands_of(item, 1)[0], "b32"), kind=OpKind.SYNC)
