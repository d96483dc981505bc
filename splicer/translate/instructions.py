"""The translation of one instruction, chosen by its opcode."""

from splicer.ptx import Instruction, is_float
from splicer.translate import calls, conversions, floats, images, integers, memory, moves, warp
from splicer.translate.common import Translator
from splicer.translate.thread import Thread, Untranslatable

_TRANSLATORS: dict[str, Translator] = {
    **calls.TRANSLATORS,
    **conversions.TRANSLATORS,
    **images.TRANSLATORS,
    **integers.TRANSLATORS,
    **memory.TRANSLATORS,
    **moves.TRANSLATORS,
    **warp.TRANSLATORS,
}


def translate(thread: Thread, instruction: Instruction) -> None:
    translator = _translator_of(thread, instruction)
    translator.check(instruction)
    thread.begin(instruction)
    translator.run(thread, instruction)


def _translator_of(thread: Thread, instruction: Instruction) -> Translator:
    form = instruction.form
    if calls.is_call_parameter(thread, instruction):
        return calls.PARAMETER_ACCESS
    if form.opcode in floats.TRANSLATORS and form.types and is_float(form.types[-1]):
        return floats.TRANSLATORS[form.opcode]
    if form.opcode not in _TRANSLATORS:
        raise Untranslatable
    return _TRANSLATORS[form.opcode]
