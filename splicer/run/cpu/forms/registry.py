"""Finding the code for a form, and the common case: a form that is one C expression in each lane."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from string import ascii_lowercase
from typing import TypeVar

from splicer.analysis.liveness import CARRY
from splicer.ptx import TYPE_BITS, Effect, Form, Instruction, Operand, Sink, elements, is_signed
from splicer.run.cpu.builder import BadOperands, Builder, Emit, Unsupported
from splicer.run.cpu.routines import NOTHING, Loop, words_of

INTEGERS = "u16 u32 u64 s16 s32 s64"
BITS = "b16 b32 b64"
HALVES = "f16 f16x2 bf16 bf16x2"
FLOATS = f"{HALVES} f32 f64"

Factory = Callable[[Form, str], Emit]  # given a form and the numerics
O = TypeVar("O", bound=Operand)  # noqa: E741

_FACTORIES: defaultdict[str, list[tuple[frozenset[str], Factory]]] = defaultdict(list)


def handles(opcodes: str, modifiers: str = "") -> Callable[[Factory], Factory]:
    """Registers a factory for the forms all of whose modifiers and types are listed. Any other form is refused."""

    def register(factory: Factory) -> Factory:
        for opcode in opcodes.split():
            _FACTORIES[opcode].append((frozenset(modifiers.split()), factory))
        return factory

    return register


@cache
def emitter(form: Form, numerics: str) -> Emit:
    for known, factory in _FACTORIES.get(form.opcode, ()):
        if known.issuperset(form.modifiers):
            return factory(form, numerics)
    raise Unsupported


def types_of(form: Form, count: int) -> tuple[str, ...]:
    if len(form.types) != count:
        raise Unsupported
    return form.types


def type_of(form: Form) -> str:
    return types_of(form, 1)[0]


def choice(form: Form, *choices: str) -> str:
    """The modifier that the form must have one of."""
    chosen = form.pick(*choices)
    if chosen is None:
        raise Unsupported
    return chosen


def operands_of(instruction: Instruction, least: int, most: int | None = None) -> tuple[Operand, ...]:
    operands = instruction.operands
    if not least <= len(operands) <= (most or least):
        raise BadOperands(f"it takes {least}{f' to {most}' if most else ''}, not {len(operands)}")
    return operands


def items_of(operand: Operand, count: int) -> tuple[Operand, ...]:
    if len(elements(operand)) != count:
        raise BadOperands(f"`{operand}` should have {count} elements")
    return elements(operand)


def flags_where(conditions: Mapping[int, object]) -> int:
    """Those flags whose conditions hold."""
    return sum(flag for flag, holds in conditions.items() if holds)


def memory_and_registers(operands: Sequence[Operand], is_store: bool) -> tuple[Operand, Operand]:
    """The destination comes first, so a store names its address first and a load its registers."""
    return (operands[0], operands[1]) if is_store else (operands[1], operands[0])


def with_predicate(operand: Operand) -> tuple[Operand, ...]:
    """Both parts of `d|p`, the second of which may be left out."""
    return (*elements(operand), Sink())[:2]


def must_be(operand: Operand, kind: type[O]) -> O:
    if not isinstance(operand, kind):
        raise BadOperands(f"`{operand}` is no {kind.__name__.lower()}")
    return operand


def do_nothing(builder: Builder, _: Instruction) -> None:
    builder.emit(NOTHING, ())


def c_type(type_name: str) -> str:
    """Floats are passed as their bits."""
    bits = 32 if type_name == "pred" else TYPE_BITS[type_name]
    return f"{'s' if is_signed(type_name) and 'x' not in type_name else 'u'}{bits}"


class PerLane:
    """Emits a form from the C expressions of its outputs. `inputs` are PTX types; the carry flag comes last.

    `unset` gives the outputs' unset bits. By default a whole output is unset if any bit of any input is.
    """

    def __init__(
        self,
        outputs: Sequence[tuple[str, str]],
        inputs: Sequence[str],
        unset: Sequence[str] | None = None,
        effects: Effect = Effect.NONE,
    ) -> None:
        self.inputs = tuple(inputs)
        self.carry_in = bool(effects & Effect.CARRY_IN)
        self.carry_out = bool(effects & Effect.CARRY_OUT)
        self.widths = [words_of(c_type(type_name)) for type_name, _ in outputs]
        types = tuple(map(c_type, inputs))
        if self.carry_in:
            types += ("u32",)
        self.loop = Loop(tuple(zip((text for _, text in outputs), self.widths, strict=True)), types)
        if unset is None:  # one loop then serves all forms of the same widths
            types = tuple("u" + name[1:] for name in types)
            any_input = " | ".join("u" + letter for letter in ascii_lowercase[: len(types)]) or "0"
            unset = [f"{any_input} ? -1 : 0"] * len(outputs)
        self.track = Loop(tuple(zip(unset, self.widths, strict=True)), types, tracks_unset=True)

    def __call__(self, builder: Builder, instruction: Instruction) -> None:
        destination, *sources = operands_of(instruction, 1 + len(self.inputs))
        named_outputs = self.widths[:-1] if self.carry_out else self.widths
        destinations = (destination,) if len(named_outputs) == 1 else with_predicate(destination)
        self.emit(builder, destinations, sources)

    def emit(self, builder: Builder, destinations: Sequence[Operand], sources: Sequence[Operand]) -> None:
        slots: list[int] = []
        for operand, words in zip(destinations, self.widths, strict=False):
            slots += builder.destination(operand, words)
        if self.carry_out:
            slots += builder.slots[CARRY]
        for operand, type_name in zip(sources, self.inputs, strict=True):
            slots += builder.source(operand, type_name)
        if self.carry_in:
            slots += builder.slots[CARRY]
        builder.emit(self.loop, slots, self.track)


def per_lane(form: Form, inputs: int, expression: str, unset: str | None = None) -> PerLane:
    """A form with one output, whose operands have the types that the instruction table gives."""
    types = [form.operand_type(index) or "" for index in range(1 + inputs)]
    if not all(types):
        raise Unsupported
    return PerLane([(types[0], expression)], types[1:], [unset] if unset else None)


def in_halves(template: str, cast: str = "") -> str:
    """Applies an expression in {a}, {b} and {c} to each half of a word. Without a cast, the low one keeps the high."""
    lows = {name: f"{cast}{name}" for name in "abc"}
    return f"halves({template.format(**lows)}, {template.format(**{name: f'{cast}({name} >> 16)' for name in 'abc'})})"


def unset_by_half(inputs: int) -> str:
    unset = " | ".join("u" + letter for letter in ascii_lowercase[:inputs])
    return f"halves((u16)({unset}) ? -1 : 0, ({unset}) >> 16 ? -1 : 0)"
