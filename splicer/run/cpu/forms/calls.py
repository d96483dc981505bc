"""`call`: direct, recursive, through a pointer, or of a function that the executor has itself."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product

from splicer.ptx import Arguments, Form, Function, Immediate, Instruction, Operand, Register, Variable
from splicer.run.cpu.abi import SLOT, BarrierKind, Element, OpKind
from splicer.run.cpu.builder import BadOperands, Builder, Emit, Unsupported
from splicer.run.cpu.callgraph import callee_of
from splicer.run.cpu.forms.matrix import WMMA, WmmaForm
from splicer.run.cpu.forms.registry import handles, operands_of
from splicer.run.cpu.routines import FORGET, NOTHING, Routine

_PUSH = Routine("registers", "push")
_POP = Routine("registers", "pop")
_STACK_WORDS = 8192  # in each thread, for recursion

Native = Callable[[Builder, Sequence[int], Sequence[int]], None]  # given the slots of the results and the arguments


def _native(routine: Routine, results: int, arguments: int, settings: Sequence[int] = ()) -> Native:
    def emit(builder: Builder, outputs: Sequence[int], inputs: Sequence[int]) -> None:
        if (len(outputs), len(inputs)) != (results, arguments):
            raise BadOperands(f"this function takes {arguments} words and returns {results}")
        builder.emit(routine, [*settings, *outputs, *inputs])

    return emit


def _wmma(form: WmmaForm) -> Native:
    return _native(WMMA, form.sum_words, 2 * form.factor_words + form.sum_words, form.settings)


def _bare_barrier(builder: Builder, _outputs: Sequence[int], _inputs: Sequence[int]) -> None:
    """As `bar.sync 0`, but with no fence of its own."""
    zero = builder.zero
    builder.emit(None, [builder.discard, zero, zero, zero, BarrierKind.BARE, True], kind=OpKind.BARRIER)


def _print(builder: Builder, outputs: Sequence[int], _inputs: Sequence[int]) -> None:
    """Nothing is printed, and the result is unset."""
    builder.emit(NOTHING, ())
    for slot in outputs:
        builder.emit(FORGET, (slot, 1))


def _wmma_natives() -> Iterator[tuple[str, Native]]:
    for generation, element in product((11, 12), (Element.F16, Element.BF16)):
        name = f"__splice_wmma_gfx{generation}_{element.name.lower()}"
        yield name, _wmma(WmmaForm(generation, element, element))
        yield f"{name}_narrow", _wmma(WmmaForm(generation, element, element, sums=element))
    fp8 = {"fp8": Element.E4M3, "bf8": Element.E5M2}
    for a, b in product(fp8, fp8):
        yield f"__splice_wmma_gfx12_{a}_{b}", _wmma(WmmaForm(12, fp8[a], fp8[b]))
    for generation, bits, depth in ((11, 8, 16), (11, 4, 16), (12, 8, 16), (12, 4, 32)):
        for a, b in product("su", repeat=2):
            form = WmmaForm(
                generation, Element[f"{a.upper()}{bits}"], Element[f"{b.upper()}{bits}"], Element.S32, depth
            )
            yield f"__splice_wmma_gfx{generation}_i{bits}_k{depth}_{a}{b}", _wmma(form)


# Functions that a module only declares, and the executor runs in one step under the active mask. Retargeted AMD code
# calls them for what PTX cannot say. Results and arguments are flat runs of 32-bit words, however they are declared.
_NATIVES: dict[str, Native] = {
    "__splice_lane_read": _native(Routine("registers", "lane_read"), 1, 2),
    "__splice_bare_barrier": _bare_barrier,
    **dict(_wmma_natives()),
    "vprintf": _print,
    "__assertfail": lambda builder, _outputs, _inputs: builder.emit(None, (), kind=OpKind.TRAP),
}


def _words(builder: Builder, owner: Function, leaf: Operand) -> Sequence[int]:
    if isinstance(leaf, Register):
        return builder.frames[owner][leaf]
    if isinstance(leaf, Variable) and leaf in builder.layout.local:
        return builder.local_words(leaf)
    raise Unsupported(f"the argument `{leaf}`")


def _formal_words(builder: Builder, callee: Function, formals: Sequence[Operand]) -> list[int]:
    slots: list[int] = []
    for formal in formals:
        for leaf in formal.leaves():
            slots += _words(builder, callee, leaf)
    return slots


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
    caller = builder.function
    layout = builder.layout
    if any(variable.space == "local" for variable in caller.body.variables):
        raise Unsupported("recursion in a function that has local memory")
    builder.stack = builder.stack or builder.take(_STACK_WORDS)[0]
    slots = set(chain.from_iterable(builder.frames[caller].values()))
    for item in (*caller.body.results, *caller.body.parameters, *caller.body.variables):
        if item in layout.local:
            slots.update(_words(builder, caller, item))
    return [layout.stack_pointer // 4 * SLOT, builder.stack, _STACK_WORDS, len(slots), *sorted(slots)]


def _crossing(builder: Builder, callee: Function, operands: Sequence[Operand]) -> tuple[list[int], list[int]]:
    """The caller's slots for the results and for the arguments."""
    results = operands[0].items if isinstance(operands[0], Arguments) else ()
    arguments = next((group.items for group in operands[1:] if isinstance(group, Arguments)), ())
    outputs = _actual_words(builder, results, callee.body.results)
    inputs = _actual_words(builder, arguments, callee.body.parameters)
    return outputs, inputs


def _call(builder: Builder, callee: Function, operands: Sequence[Operand]) -> None:
    outputs, inputs = _crossing(builder, callee, operands)
    results: Sequence[int] = _formal_words(builder, callee, callee.body.results)
    frame = _own_frame(builder) if builder.layout.calls.leads_back(callee, builder.function) else None
    if frame:
        builder.emit(_PUSH, frame)
    builder.copy(_formal_words(builder, callee, callee.body.parameters), inputs)
    builder.jump(OpKind.CALL, (), [callee])
    if frame:
        returned = results
        results = builder.temporary(len(results))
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
    pointer = operands[1] if isinstance(operands[0], Arguments) else operands[0]
    wrong = object()
    after = object()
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
        callee = callee_of(builder.function, instruction)
        operands = operands_of(instruction, 1, 4)
        if callee is None and len(operands) > 1:
            builder.guarded(lambda: _call_through_pointer(builder, operands))
        elif callee is None or callee.is_entry:
            raise BadOperands("it names no `.func`")
        elif callee.body_span:
            builder.guarded(lambda: _call(builder, callee, operands))
        elif callee.name in _NATIVES:
            _NATIVES[callee.name](builder, *_crossing(builder, callee, operands))
        else:
            raise Unsupported(f"`{callee.name}`, which this module does not define")

    return emit
