"""Calls to the module's own functions, and the `.param` variables that carry their arguments and results.

A function becomes a lambda in the body, with an array for the words that go in and one for those that come out.
"""

from collections.abc import Iterable

from splicer.lift.graph import Value
from splicer.lift.instructions.common import allow
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import (
    TYPE_BITS,
    Address,
    Arguments,
    Function,
    Instruction,
    Operand,
    Register,
    Symbol,
    Variable,
    elements,
)


def routine_name(function: Function) -> str:
    return f"function{list(function.module.functions).index(function.name)}"


def registers_of(thread: Thread, formal: Operand) -> list[Register]:
    """A `.param` variable is kept as one register for each of its words."""
    if isinstance(formal, Variable):
        words = range(-(-formal.size // 4))
        return thread.param_words.setdefault(formal, [Register(formal.name, "b32", -2, -1) for _ in words])
    return [leaf for leaf in formal.leaves() if isinstance(leaf, Register)]


def give(thread: Thread, values: Iterable[Value], array: str) -> int:
    """Store values in an array, and count its words."""
    words = [word for value in values for word in thread.words(value)]
    for index, word in enumerate(words):
        thread.effect(f"{array}[{index}] = {{0}}", [word], spaces=())
    return len(words)


def take(thread: Thread, registers: Iterable[Operand], bits: Iterable[int], array: str) -> int:
    index = 0
    for register, width in zip(registers, bits, strict=True):
        count = max(1, width // 32)
        words = [thread.effect(f"{array}[{index + word}]", (), ["u32"], spaces=())[0] for word in range(count)]
        thread.write(register, thread.of_words(words, width))
        index += count
    return index


def is_call_parameter(thread: Thread, instruction: Instruction) -> bool:
    if instruction.form.opcode not in ("ld", "st") or instruction.form.space != "param":
        return False
    return any(type(atom) is Variable and atom not in thread.addresses for atom in instruction.atoms)


def access_parameter(thread: Thread, instruction: Instruction) -> None:
    form, is_load = instruction.form, instruction.form.opcode == "ld"
    allow(form, "param(::func)? v[248]")
    items, place = instruction.operands if is_load else reversed(instruction.operands)
    if not isinstance(place, Address) or not isinstance(place.base, Variable):
        raise Unsupported("a register chooses the part of a call's parameter")
    registers, bits = registers_of(thread, place.base), TYPE_BITS[form.types[0]]
    for index, item in enumerate(elements(items)):
        word, shift = divmod(8 * place.offset + bits * index, 32)
        held = [thread.held(register) for register in registers[word : word + max(1, bits // 32)]]
        if is_load:
            thread.write(item, thread.of_words([thread.shift_right(each, shift) for each in held], bits), form.types[0])
            continue
        for register, old, new in zip(
            registers[word:], held, thread.words(thread.read(item, form.types[0])), strict=False
        ):
            kept = thread.binary("&", old, thread.constant(~((1 << bits) - 1 << shift)))
            thread.write(register, new if bits >= 32 else thread.binary("|", kept, thread.shift_left(new, shift)))


def call(thread: Thread, instruction: Instruction) -> None:
    allow(instruction.form, "uni")
    operands = list(instruction.operands)
    results = elements(operands.pop(0)) if isinstance(operands[0], Arguments) else ()
    callee = thread.functions.get(operands[0].name) if isinstance(operands[0], Symbol) else None
    if callee is None or callee.body_span is None:
        raise Unsupported("it does not name a function that this module defines")
    name, arguments = routine_name(callee), elements(operands[1]) if operands[1:] else ()
    passed = _matched(thread, arguments, callee.body.parameters)
    give(thread, [thread.read(actual, formal.type) for actual, formal in passed], f"{name}_in")
    thread.effect(f"{name}()")
    returned = _matched(thread, results, callee.body.results)
    take(thread, [actual for actual, _ in returned], [formal.bits for _, formal in returned], f"{name}_out")


def _matched(thread: Thread, actuals: Iterable[Operand], formals: Iterable[Operand]) -> list[tuple[Operand, Register]]:
    """A register given for a `.param` formal stands for all of its words."""
    pairs: list[tuple[Operand, Register]] = []
    for actual, formal in zip(actuals, formals, strict=True):
        if isinstance(formal, Variable) and not isinstance(actual, Variable):
            pairs.append((actual, Register(formal.name, formal.type, -2, -1)))
        else:
            given = registers_of(thread, actual) if isinstance(actual, Variable) else elements(actual)
            pairs += zip(given, registers_of(thread, formal), strict=True)
    return pairs
