"""Calls to the module's own functions, and the `.param` variables that carry their arguments and results."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from splicer.ir.graph import Value
from splicer.ir.ops.boundary import Invoke, PassWord, TakeWord, Trap
from splicer.ptx import Address, Arguments, Function, Instruction, Operand, Register, Symbol, Variable, elements
from splicer.ptx.isa import form_of
from splicer.translate.common import Translator, wrong_count
from splicer.translate.thread import Thread, Untranslatable, stand_in

ASSERT_FAILED = "__assertfail"
PRINT = "vprintf"


def callee_number(function: Function) -> int:
    return list(function.module.functions).index(function.name)


def registers_of(thread: Thread, formal: Operand) -> list[Register]:
    """A `.param` variable is kept as one register for each of its words."""
    if not isinstance(formal, Variable):
        registers: list[Register] = []
        for leaf in formal.leaves():
            registers += thread.parts(leaf) if isinstance(leaf, Register) else ()
        return registers
    if formal not in thread.param_words:
        thread.param_words[formal] = [stand_in(formal.name, "b32") for _ in range(0, formal.size, 4)]
    return thread.param_words[formal]


def give(thread: Thread, values: Iterable[Value], callee: int, *, is_result: bool) -> int:
    """Hand values over, and count their words."""
    words: list[Value] = []
    for value in values:
        words += thread.words(value)
    for index, word in enumerate(words):
        thread.effect(PassWord(callee, is_result, index), word)
    return len(words)


def take(thread: Thread, pairs: Iterable[tuple[Operand, Register]], callee: int, *, is_result: bool) -> int:
    """Write each operand with a value as wide as its formal, and count the words."""
    taken = 0
    for actual, formal in pairs:
        count = max(1, formal.bits // 32)
        words = [thread.effect(TakeWord(callee, is_result, taken + index))[0] for index in range(count)]
        thread.write(actual, thread.of_words(words, thread.type_of(formal.type)))
        taken += count
    return taken


def addressed_formals(function: Function) -> list[Variable]:
    """The `.param` parameters and results whose address a called function takes. They lie in its local memory."""
    if function.is_entry:
        return []
    body = function.body
    formals = [formal for formal in (*body.parameters, *body.results) if isinstance(formal, Variable)]
    addressed: set[Operand] = set()
    for instruction in body.instructions:
        if any(atom is formal for atom in instruction.atoms for formal in formals) and not _names_a_part(instruction):
            addressed.update(instruction.atoms)
    return [formal for formal in formals if formal in addressed]


def _names_a_part(instruction: Instruction) -> bool:
    """Whether it needs no address: it is a call, or an access at a constant offset."""
    if instruction.form.opcode == "call":
        return True
    places = [operand for operand in instruction.operands if isinstance(operand, Address)]
    return instruction.form.space == "param" and any(isinstance(place.base, Variable) for place in places)


def in_local_memory(thread: Thread, instruction: Instruction) -> Instruction:
    """A `.param` access or conversion that goes to an addressed formal, as the `.local` one that it is."""
    form = instruction.form
    if form.space != "param" or not thread.local_formals or "param::entry" in form:
        return instruction
    if any(type(atom) is Variable and atom not in thread.local_formals for atom in instruction.atoms):
        return instruction
    local = form_of(re.sub(r"\.param(::func)?", ".local", form.text))
    return replace(instruction, shape=replace(instruction.shape, form=local))


def is_call_parameter(thread: Thread, instruction: Instruction) -> bool:
    if instruction.form.opcode not in ("ld", "st") or instruction.form.space != "param":
        return False
    return any(type(atom) is Variable and atom not in thread.addresses for atom in instruction.atoms)


def _access_parameter(thread: Thread, instruction: Instruction) -> None:
    (ptx_type,) = instruction.form.types
    is_load = instruction.form.opcode == "ld"
    vector, place = instruction.operands if is_load else reversed(instruction.operands)
    if not isinstance(place, Address) or not isinstance(place.base, Variable):
        raise Untranslatable("a register chooses the part of a call's parameter")
    registers = registers_of(thread, place.base)
    parts = elements(vector)
    if ptx_type == "b128":
        parts = tuple(thread.wide_parts(vector))
        ptx_type = "b32"
    holder = thread.type_of(ptx_type)
    count = max(1, holder.bits // 32)
    for index, item in enumerate(parts):
        word, shift = divmod(8 * place.offset + holder.bits * index, 32)
        if word < 0 or word + count > len(registers):
            raise Untranslatable(f"it reaches outside `{place.base}`")
        touched = registers[word : word + count]
        if is_load:
            words = [thread.shift_right(thread.held(register), shift) for register in touched]
            thread.write(item, thread.of_words(words, holder), ptx_type)
        else:
            _store_parameter(thread, touched, thread.read(item, ptx_type), shift)


def _store_parameter(thread: Thread, registers: list[Register], value: Value, shift: int) -> None:
    for register, word in zip(registers, thread.words(value), strict=True):
        if value.bits < 32:
            others = thread.constant(~((1 << value.bits) - 1 << shift))
            kept = thread.binary("and", thread.held(register), others)
            word = thread.binary("or", kept, thread.shift_left(word, shift))
        thread.write(register, word)


def _call(thread: Thread, instruction: Instruction) -> None:
    operands = list(instruction.operands)
    results = elements(operands.pop(0)) if isinstance(operands[0], Arguments) else ()
    named = operands[0] if operands else None
    callee = thread.graph.code.module.functions.get(named.name) if isinstance(named, Symbol) else None
    if callee is None:
        raise Untranslatable("it calls through a pointer, and a body's functions have no addresses")
    if callee.body_span is None:
        _call_runtime(thread, callee.name, results)
        return
    number = callee_number(callee)
    passed = _matched(thread, elements(operands[1]) if operands[1:] else (), callee.body.parameters)
    give(thread, [thread.read(actual, formal.type) for actual, formal in passed], number, is_result=False)
    thread.effect(Invoke(number))
    take(thread, _matched(thread, results, callee.body.results), number, is_result=True)


def _call_runtime(thread: Thread, name: str, results: Sequence[Operand]) -> None:
    """AMD's code has no way to print here. A failed assertion still ends the kernel."""
    if name == ASSERT_FAILED:
        thread.effect(Trap())
    elif name != PRINT:
        raise Untranslatable(f"this module does not define `{name}`")
    for result in results:
        for register in registers_of(thread, result):
            thread.write(register, thread.constant(0))


def _matched(thread: Thread, actuals: Sequence[Operand], formals: Sequence[Operand]) -> list[tuple[Operand, Register]]:
    """A register given for a `.param` formal stands for all of its words."""
    if len(actuals) != len(formals):
        raise wrong_count(actuals)
    pairs: list[tuple[Operand, Register]] = []
    for actual, formal in zip(actuals, formals, strict=True):
        if isinstance(formal, Variable) and not isinstance(actual, Variable):
            pairs.append((actual, stand_in(formal.name, formal.type)))
            continue
        given = registers_of(thread, actual) if isinstance(actual, Variable | Register) else elements(actual)
        wanted = registers_of(thread, formal)
        if len(given) != len(wanted):
            raise Untranslatable(f"`{actual}` is not the size of `{formal}`")
        pairs += zip(given, wanted, strict=True)
    return pairs


PARAMETER_ACCESS = Translator(_access_parameter, [2], r"\w+", "param(::func)? v[248]")
TRANSLATORS = {"call": Translator(_call, range(1, 5), "", "uni")}
