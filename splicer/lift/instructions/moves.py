"""Copies, packing, selection and address conversion."""

from splicer.lift.graph import Value
from splicer.lift.instructions.common import allow
from splicer.lift.instructions.conversions import join_codes
from splicer.lift.instructions.floats import relation
from splicer.lift.instructions.integers import compare
from splicer.lift.thread import SPACES, Thread, address_bits
from splicer.ptx import TYPE_BITS, Instruction, Register, elements


def _move(thread: Thread, instruction: Instruction) -> None:
    form, (targets, sources) = instruction.form, map(elements, instruction.operands)
    allow(form, "v[248]")
    (name,) = form.types
    each = name if form.vector > 1 or len(sources) == 1 else f"b{TYPE_BITS[name] // len(sources)}"
    values: list[Value] = [thread.read(source, each) for source in sources]
    while len(values) > len(targets):
        values = [join_codes(thread, *pair) for pair in zip(values[::2], values[1::2], strict=True)]
    while len(values) < len(targets):
        values = [half for value in values for half in thread.halves(value)]
    for target, value in zip(targets, values, strict=True):
        thread.write(target, value)


def _select(thread: Thread, instruction: Instruction) -> None:
    form, (a, b, condition) = instruction.form, thread.sources(instruction)
    allow(form, "ftz")
    if form.opcode == "slct":
        zero = thread.constant(0)
        is_float = form.types[1] == "f32"
        condition = (
            relation(thread, form, "f32", condition, zero, "ge")
            if is_float
            else compare(thread, "ge", "s32", condition, zero)
        )
    thread.write(instruction.operands[0], thread.select(condition, a, b))


def _convert_address(thread: Thread, instruction: Instruction) -> None:
    form, (address,) = instruction.form, thread.sources(instruction)
    allow(form, "to global shared(::cta)? local const param(::entry)?")
    # Global, constant and parameter addresses are generic as they stand.
    if address_bits(form.space) == 32 and "to" in form:
        address = thread.pure(f"from_generic<{SPACES[form.space]}>({{0}})", [thread.resize(address, 64)], "u32")
    elif address_bits(form.space) == 32:
        address = thread.pure(f"to_generic<{SPACES[form.space]}>({{0}})", [thread.resize(address, 32)], "u64")
    elif "to" not in form and isinstance(instruction.operands[1], Register):
        address = thread.completed(address, form.space)
    thread.write(instruction.operands[0], address)


def _is_in_space(thread: Thread, instruction: Instruction) -> None:
    allow(instruction.form, "global shared(::cta)? local const")
    (address,) = thread.sources(instruction)
    inside = {"const": _is_constant_data(thread, address)}
    for space, name in (("shared", "shared"), ("local", "private")):
        inside[space] = thread.pure(f"__builtin_amdgcn_is_{name}(pointer<GENERIC, char>({{0}}))", [address], "bool")
    is_elsewhere = thread.binary("|", thread.binary("|", inside["shared"], inside["local"]), inside["const"])
    inside["global"] = thread.invert(is_elsewhere)
    thread.write(instruction.operands[0], inside[instruction.form.space])


def _is_constant_data(thread: Thread, address: Value) -> Value:
    """On AMD it lies in global memory, so only the variables' own addresses can tell."""
    found = thread.constant(0, "bool")
    for variable, start in thread.addresses.items():
        if variable.space == "const":
            distance = thread.binary("-", address, start)
            is_inside = compare(thread, "lt", "u64", distance, thread.constant(variable.size, "u64"))
            found = thread.binary("|", found, is_inside)
    return found


def _create_policy(thread: Thread, instruction: Instruction) -> None:
    """A cache policy is only a hint, and those that take one ignore it."""
    thread.write(instruction.operands[0], thread.constant(0, "u64"))


TRANSLATORS = {
    "mov": _move,
    "selp": _select,
    "slct": _select,
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "createpolicy": _create_policy,
}
