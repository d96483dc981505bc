"""What the translators share."""

import re

from splicer.lift.graph import Value
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import Form, Instruction, Pair, is_signed

_CONNECTIVES = {"and": "&", "or": "|", "xor": "^"}


def allow(form: Form, modifiers: str = "") -> None:
    """Refuse any modifier but a type or those named, so that none is ever ignored. Names may be patterns."""
    pattern = re.compile("|".join(modifiers.split()))
    for modifier in form.modifiers:
        if modifier not in form.types and not pattern.fullmatch(modifier):
            raise Unsupported(f"it has `.{modifier}`")


def call(function: str, count: int) -> str:
    return f"{function}({', '.join(f'{{{index}}}' for index in range(count))})"


def integer_type(ptx_type: str) -> str:
    """The C++ name of an integer type."""
    if not re.fullmatch(r"[bus](8|16|32|64)", ptx_type):
        raise Unsupported(f"its type is {ptx_type}")
    return ("s" if is_signed(ptx_type) else "u") + ptx_type[1:]


def flag(is_set: bool) -> str:
    return str(is_set).lower()


def combined(thread: Thread, form: Form, outcome: Value, others: list[Value]) -> Value:
    """A comparison's outcome joined with the predicate that `.and`, `.or` or `.xor` brings."""
    connective = form.pick(*_CONNECTIVES)
    return thread.binary(_CONNECTIVES[connective], outcome, others[0]) if connective else outcome


def write_predicates(thread: Thread, instruction: Instruction, outcomes: list[Value], others: list[Value]) -> None:
    """setp's `p|q`: the two halves' outcomes, or one outcome and its opposite."""
    destination = instruction.operands[0]
    targets = destination.items if isinstance(destination, Pair) else (destination,)
    for target, outcome in zip(targets, [*outcomes, thread.invert(outcomes[0])], strict=False):
        thread.write(target, combined(thread, instruction.form, outcome, others))


def truth(thread: Thread, outcome: Value, ptx_type: str) -> Value:
    """What `set` writes for an outcome."""
    true = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}.get(ptx_type, -1)
    type_name = thread.type_of(ptx_type)
    return thread.select(outcome, thread.constant(true, type_name), thread.constant(0, type_name))
