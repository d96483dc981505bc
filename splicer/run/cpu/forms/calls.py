"""`call`: direct, recursive, through a pointer, or of a function that the executor has itself."""

from collections.abc import Sequence

from splicer.ptx import Arguments, Form, Function, Immediate, Instruction, Operand, Register, Variable
from splicer.run.cpu.abi import SLOT, OpKind
from splicer.run.cpu.builder import BadOperands, Builder, Emit, Unsupported
from splicer.run.cpu.callgraph import callee_of
from splicer.run.cpu.forms.natives import NATIVES
from splicer.run.cpu.forms.registry import handles, operands_of
from splicer.run.cpu.routines import Routine

_PUSH, _POP = Routine("registers", "push"), Routine("registers", "pop")
_STACK_WORDS = 8192  # in each thread, for recursion


def _words(builder: Builder, owner: Function, leaf: Operand) -> Sequence[int]:
    if isinstance(leaf, Register):
        return builder.frames[owner][leaf]
    if isinstance(leaf, Variable) and leaf in builder.layout.local:
        return builder.local_words(leaf)
    raise Unsupported(f"the argument `{leaf}`")


def _formal_words(builder: Builder, callee: Function, formals: Sequence[Operand]) -> list[int]:
    return [slot for formal in formals for leaf in formal.leaves() for slot in _words(builder, callee, leaf)]


def _actual_words(builder: Builder, actuals: Sequence[Operand], formals: Sequence[Operand]) -> list[int]:
    if len(actuals) != len(formals):
        raise BadOperands(f"the function is declared with {len(formals)} where the call has {len(actuals)}")
    slots: list[int] = []
    for actual, formal in zip(actuals, formals, strict=True):
        if isinstance(actual, Immediate) and isinstance(formal, Register | Variable):
            slots += builder.source(actual, formal.type)
        else:
            slots += _formal_words(builder, builder.function, [actual])
    return slots


def _own_frame(builder: Builder) -> list[int]:
    """The operands of `push` and `pop`. Frames are static, so a recursive caller puts its own aside."""
    caller, layout = builder.function, builder.layout
    if any(variable.space == "local" for variable in caller.body.variables):
        raise Unsupported("recursion in a function that has local memory")
    builder.stack = builder.stack or builder.take(_STACK_WORDS)[0]
    variables = [
        item for item in (*caller.body.results, *caller.body.parameters, *caller.body.variables) if item in layout.local
    ]
    slots = {slot for item in variables for slot in _words(builder, caller, item)}
    slots.update(slot for words in builder.frames[caller].values() for slot in words)
    return [layout.stack_pointer // 4 * SLOT, builder.stack, _STACK_WORDS, len(slots), *sorted(slots)]


def _crossing(builder: Builder, callee: Function, operands: Sequence[Operand]) -> tuple[list[int], list[int]]:
    """The caller's slots for the results and for the arguments."""
    results = operands[0].items if isinstance(operands[0], Arguments) else ()
    arguments = next((group.items for group in operands[1:] if isinstance(group, Arguments)), ())
    return _actual_words(builder, results, callee.body.results), _actual_words(
        builder, arguments, callee.body.parameters
    )


def _call(builder: Builder, callee: Function, operands: Sequence[Operand]) -> None:
    outputs, inputs = _crossing(builder, callee, operands)
    results: Sequence[int] = _formal_words(builder, callee, callee.body.results)
    frame = _own_frame(builder) if builder.layout.calls.leads_back(callee, builder.function) else None
    if frame:
        builder.emit(_PUSH, frame)
    builder.copy(_formal_words(builder, callee, callee.body.parameters), inputs)
    builder.jump(OpKind.CALL, (), [callee])
    if frame:
        returned, results = results, builder.temporary(len(results))
        builder.copy(results, returned)
        builder.emit(_POP, frame)
    builder.copy(outputs, results)


def _fits(builder: Builder, callee: Function, operands: Sequence[Operand]) -> bool:
    try:
        given = _crossing(builder, callee, operands)
    except BadOperands:
        return False
    wanted = (_formal_words(builder, callee, formals) for formals in (callee.body.results, callee.body.parameters))
    return list(map(len, given)) == list(map(len, wanted))


def _call_through_pointer(builder: Builder, operands: Sequence[Operand]) -> None:
    """A pointer to anything but a function of the right signature traps."""
    pointer, wrong, after = operands[isinstance(operands[0], Arguments)], object(), object()
    ways = {callee: object() for callee in builder.layout.calls.pointed_to if _fits(builder, callee, operands)}
    table = [ways.get(function, wrong) for function in builder.function.module.functions.values()]
    builder.jump(OpKind.SWITCH, builder.source(pointer, "u32"), [after, wrong, *table])
    for callee, label in ways.items():
        builder.label(label)
        _call(builder, callee, operands)
        builder.jump(OpKind.BRANCH, (), (after, after))
    builder.label(wrong)
    builder.emit(None, (), kind=OpKind.TRAP)
    builder.label(after)
    builder.emit(None, (), kind=OpKind.JOIN)


@handles("call", "uni")
def _any_call(_form: Form, _: str) -> Emit:
    def emit(builder: Builder, instruction: Instruction) -> None:
        callee, operands = callee_of(builder.function, instruction), operands_of(instruction, 1, 4)
        if callee is None and len(operands) > 1:
            builder.guarded(lambda: _call_through_pointer(builder, operands))
        elif callee is None or callee.is_entry:
            raise BadOperands("it names no `.func`")
        elif callee.body_span:
            builder.guarded(lambda: _call(builder, callee, operands))
        elif callee.name in NATIVES:
            NATIVES[callee.name](builder, *_crossing(builder, callee, operands))
        else:
            raise Unsupported(f"`{callee.name}`, which this module does not define")

    return emit
