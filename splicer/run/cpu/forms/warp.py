"""Instructions that read other lanes. The routines are in splicer/run/cpu/runtime/registers.c."""

from collections.abc import Sequence

from splicer.ptx import Form, Instruction
from splicer.run.cpu.abi import OpKind
from splicer.run.cpu.builder import Builder, Emit
from splicer.run.cpu.forms.registry import choice, handles, operands_of, type_of, with_predicate
from splicer.run.cpu.routines import Routine

_ACTIVE_MASK = Routine("registers", "activemask")


def _across_lanes(form: Form, name: str, outputs: int, inputs: Sequence[str], words: int = 1) -> Emit:
    """The members are the last operand. The old forms without `.sync` have none, and take the active lanes."""
    routine = Routine("registers", name)
    names_members = "sync" in form

    def emit(builder: Builder, instruction: Instruction) -> None:
        destination, *sources = operands_of(instruction, len(inputs) + (2 if names_members else 1))
        slots = [builder.destination(item, 1)[0] for item in with_predicate(destination)[:outputs]]
        for source, type_name in zip(sources, inputs, strict=False):
            slots += (*builder.source(source, type_name), builder.zero)[:words]
        if names_members:
            builder.emit(routine, [*slots, *builder.source(sources[-1], "b32")], kind=OpKind.SYNC, outputs=outputs)
        else:
            builder.emit(routine, [*slots, *builder.number(-1, 1)])

    return emit


@handles("shfl", "sync up down bfly idx b32")
def _shuffle(form: Form, _: str) -> Emit:
    return _across_lanes(form, "shfl_" + choice(form, "up", "down", "bfly", "idx"), 2, ["b32"] * 3)


@handles("vote", "sync all any uni ballot pred b32")
def _vote(form: Form, _: str) -> Emit:
    return _across_lanes(form, "vote_" + choice(form, "all", "any", "uni", "ballot"), 1, ["pred"])


@handles("match", "sync any all b32 b64")
def _match(form: Form, _: str) -> Emit:
    return _across_lanes(form, "match_" + choice(form, "any", "all"), 2, [type_of(form)], words=2)


@handles("redux", "sync add and or xor u32 s32 b32")
@handles("redux", "sync min max u32 s32")
def _reduce(form: Form, _: str) -> Emit:
    name = form.pick("add", "and", "or", "xor") or f"{choice(form, 'min', 'max')}_{type_of(form)}"
    return _across_lanes(form, "redux_" + name, 1, ["b32"])


@handles("elect", "sync")
def _elect(form: Form, _: str) -> Emit:
    return _across_lanes(form, "elect", 2, [])


@handles("activemask", "b32")
def _active_mask(_form: Form, _: str) -> Emit:
    return lambda builder, item: builder.emit(_ACTIVE_MASK, builder.destination(operands_of(item, 1)[0], 1))


@handles("movmatrix", "sync aligned m8n8 trans b16")
def _transpose(_form: Form, _: str) -> Emit:
    routine = Routine("registers", "movmatrix")

    def emit(builder: Builder, instruction: Instruction) -> None:
        to, source = operands_of(instruction, 2)
        builder.emit(routine, (*builder.destination(to, 1), *builder.source(source, "b32")), kind=OpKind.ALIGNED)

    return emit
