"""What the translators share. No ptxas has seen the text, so each says which operands and modifiers it takes."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from splicer.ir.graph import Value
from splicer.ptx import Form, Instruction, Operand, Pair, elements
from splicer.translate.thread import Thread, Untranslatable

Compute = Callable[[Thread, Form, list[Value]], Value]

INTEGER = "[bus](8|16|32|64)"
CONNECTIVES = ("and", "or", "xor")


@dataclass(frozen=True)
class Translator:
    """`operands` holds the counts that the instruction may have.

    `types` is a pattern for its type modifiers, joined by dots. `modifiers` has one for each other that it may carry,
    so that none is ever ignored.
    """

    run: Callable[[Thread, Instruction], None]
    operands: Collection[int]
    types: str
    modifiers: str = ""

    def check(self, instruction: Instruction) -> None:
        form = instruction.form
        allowed = "|".join(self.modifiers.split())
        for modifier in form.modifiers:
            if modifier not in form.types and not re.fullmatch(allowed, modifier):
                raise Untranslatable(f"it has `.{modifier}`")
        types = ".".join(form.types)
        if not re.fullmatch(self.types, types):
            raise Untranslatable(f"its type is {types or 'missing'}")
        if len(instruction.operands) not in self.operands:
            raise wrong_count(instruction.operands)


def computing(compute: Compute, operands: Collection[int], types: str, modifiers: str = "") -> Translator:
    """For an instruction that writes its first operand with a function of the others."""

    def run(thread: Thread, instruction: Instruction) -> None:
        thread.write(instruction.operands[0], compute(thread, instruction.form, thread.sources(instruction)))

    return Translator(run, operands, types, modifiers)


def wrong_count(operands: Sequence[object]) -> Untranslatable:
    return Untranslatable(f"it has the wrong number of operands ({len(operands)})")


def chosen(form: Form, choices: Iterable[str]) -> str:
    """The one of these modifiers that the form must have."""
    choices = list(choices)
    choice = form.pick(*choices)
    if choice is None:
        raise Untranslatable("it lacks one of " + ", ".join(f".{each}" for each in choices))
    return choice


def items(operand: Operand, *counts: int) -> Sequence[Operand]:
    """The elements of a vector, which must have one of these sizes."""
    found = elements(operand)
    if len(found) not in counts:
        raise Untranslatable(f"`{operand}` has the wrong number of registers")
    return found


def read_wide(thread: Thread, operand: Operand) -> list[Value]:
    """The low and the high half of a b128."""
    words = [thread.read(part, "b32") for part in thread.wide_parts(operand)]
    return [thread.join(*words[:2]), thread.join(*words[2:])]


def write_wide(thread: Thread, operand: Operand, pieces: Sequence[Value]) -> None:
    """From two halves or four words."""
    words: list[Value] = []
    for piece in pieces:
        words += thread.words(piece)
    for part, word in zip(thread.wide_parts(operand), words, strict=False):
        thread.write(part, word)


def unsigned_if_untyped(ptx_type: str) -> str:
    return re.sub(r"^b(?=\d)", "u", ptx_type)


def combined(thread: Thread, form: Form, outcome: Value, others: list[Value]) -> Value:
    """A comparison's outcome joined with the predicate that `.and`, `.or` or `.xor` brings."""
    connective = form.pick(*CONNECTIVES)
    if bool(connective) != bool(others):
        raise Untranslatable("a last predicate and `.and`, `.or` or `.xor` go together")
    return thread.binary(connective, outcome, others[0]) if connective else outcome


def write_predicates(thread: Thread, instruction: Instruction, outcomes: list[Value], others: list[Value]) -> None:
    """setp's `p|q`: the two halves' outcomes, or one outcome and its opposite."""
    destination = instruction.operands[0]
    targets = destination.items if isinstance(destination, Pair) else (destination,)
    for target, outcome in zip(targets, [*outcomes, thread.invert(outcomes[0])], strict=False):
        thread.write(target, combined(thread, instruction.form, outcome, others))


def truth(thread: Thread, outcome: Value, ptx_type: str) -> Value:
    """What `set` writes for an outcome."""
    true = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}.get(ptx_type, -1)
    holder = thread.type_of(ptx_type)
    return thread.select(outcome, thread.constant(true, holder), thread.constant(0, holder))
