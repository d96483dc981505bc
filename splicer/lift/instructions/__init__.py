"""The translation of each PTX opcode into nodes that call the header set."""

from collections.abc import Callable

from splicer.lift.instructions import calls, conversions, floats, images, integers, matrices, memory, moves, warp
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import Instruction, is_float

Translator = Callable[[Thread, Instruction], None]

TRANSLATORS: dict[str, Translator] = {
    **integers.TRANSLATORS,
    **moves.TRANSLATORS,
    **memory.TRANSLATORS,
    **images.TRANSLATORS,
    **warp.TRANSLATORS,
    "call": calls.call,
    "cvt": conversions.convert,
    "mma": matrices.mma,
}


def translate(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    is_on_floats = form.opcode in floats.TRANSLATORS and bool(form.types) and is_float(form.types[-1])
    translator = (floats.TRANSLATORS if is_on_floats else TRANSLATORS).get(form.opcode)
    if calls.is_call_parameter(thread, instruction):
        translator = calls.access_parameter
    if translator is None:
        raise Unsupported
    thread.begin(instruction)
    try:
        translator(thread, instruction)
    except (ValueError, IndexError, KeyError):  # no ptxas has seen this text, so operands and modifiers may not fit
        raise Unsupported("its operands or modifiers are not ones that it takes") from None
