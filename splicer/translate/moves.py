"""Copies, packing, selection and address conversion."""

from splicer.ir.graph import Value
from splicer.ir.ops import Type
from splicer.ir.ops.memory import FromGeneric, IsInSpace, ToGeneric, address_type
from splicer.ptx import TYPE_BITS, Form, Instruction, Operand, Register, elements
from splicer.translate.common import Translator, chosen, computing, items, read_wide, write_wide
from splicer.translate.floats import compared
from splicer.translate.thread import Thread, Untranslatable


def _move(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    (name,) = form.types
    if name == "b128":
        _move_wide(thread, *instruction.operands)
        return
    sizes = [form.vector] if form.vector > 1 else [1, 2, 4]
    targets, sources = (items(operand, *sizes) for operand in instruction.operands)
    parts = max(len(targets), len(sources))
    if form.vector == 1 and parts > 1 and TYPE_BITS[name] < 8 * parts:
        raise Untranslatable("its parts are smaller than a byte")
    each = name if form.vector > 1 or len(sources) == 1 else f"b{TYPE_BITS[name] // len(sources)}"
    values = [thread.read(source, each) for source in sources]
    while len(values) > len(targets):
        if values[0].type is Type.U64:
            raise Untranslatable(f"its type is {name}")
        values = [thread.join(low, high) for low, high in zip(values[::2], values[1::2], strict=True)]
    while len(values) < len(targets):
        halves: list[Value] = []
        for value in values:
            halves += thread.halves(value)
        values = halves
    for target, value in zip(targets, values, strict=True):
        thread.write(target, value)


def _move_wide(thread: Thread, target: Operand, source: Operand) -> None:
    sources = items(source, 1, 2, 4)
    targets = items(target, 1, 2, 4)
    if len(sources) > 1:
        write_wide(thread, target, [thread.read(piece, f"b{128 // len(sources)}") for piece in sources])
    elif len(targets) == 2:
        for half, value in zip(targets, read_wide(thread, source), strict=True):
            thread.write(half, value)
    else:
        words = [thread.read(part, "b32") for part in thread.wide_parts(source)]
        for part, word in zip(targets if len(targets) == 4 else thread.wide_parts(target), words, strict=True):
            thread.write(part, word)


def _select(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, condition = sources
    if form.opcode == "slct" and form.types[1] == "f32":
        condition = compared(thread, form, "ge", "f32", condition, thread.constant(0))
    elif form.opcode == "slct":
        condition = thread.compare("ge", condition, thread.constant(0), is_signed=True)
    return thread.select(condition, a, b)


def _convert_address(thread: Thread, instruction: Instruction) -> None:
    """Global, constant and parameter addresses are generic as they stand."""
    form = instruction.form
    (address,) = thread.sources(instruction)
    is_offset = address_type(form.space) is Type.U32
    if is_offset and "to" in form:
        address = thread.apply(FromGeneric(form.space), thread.resize(address, Type.U64))
    elif is_offset:
        address = thread.apply(ToGeneric(form.space), thread.resize(address, Type.U32))
    elif "to" not in form and isinstance(instruction.operands[1], Register):
        address = thread.completed(address, form.space)
    thread.write(instruction.operands[0], address)


def _is_in_space(thread: Thread, form: Form, sources: list[Value]) -> Value:
    chosen(form, ["global", "shared", "shared::cta", "shared::cluster", "local", "const"])
    (address,) = sources
    inside = {space: thread.apply(IsInSpace(space), address) for space in ("shared", "local")}
    inside["const"] = _is_constant_data(thread, address)
    is_elsewhere = thread.binary("or", thread.binary("or", inside["shared"], inside["local"]), inside["const"])
    inside["global"] = thread.invert(is_elsewhere)
    return inside[form.space]


def _is_constant_data(thread: Thread, address: Value) -> Value:
    """On AMD it lies in global memory, so only the variables' own addresses can tell."""
    found = thread.constant(0, Type.BOOL)
    for variable, start in thread.addresses.items():
        if variable.space == "const":
            distance = thread.binary("sub", address, start)
            is_inside = thread.compare("lt", distance, thread.constant(variable.size, Type.U64))
            found = thread.binary("or", found, is_inside)
    return found


def _create_policy(thread: Thread, instruction: Instruction) -> None:
    """A cache policy is only a hint, and those that take one ignore it."""
    for target in elements(instruction.operands[0]):
        thread.write(target, thread.constant(0, Type.U64))


TRANSLATORS = {
    "mov": Translator(_move, [2], r"\w+", "v[248]"),
    "selp": computing(_select, [4], r"\w+"),
    "slct": computing(_select, [4], r"\w+\.[sf]32", "ftz"),
    "cvta": Translator(
        _convert_address, [2], "[bus](32|64)", "to global shared(::cta|::cluster)? local const param(::entry)?"
    ),
    "isspacep": computing(_is_in_space, [2], "", "global shared(::cta|::cluster)? local const"),
    "createpolicy": Translator(_create_policy, range(1, 6), ".*", ".*"),
}
