"""The translation of one instruction, chosen by its opcode."""

from splicer.ptx import Instruction, is_float
from splicer.ptx.matrices import is_sparse
from splicer.translate import (
    barriers,
    calls,
    conversions,
    floats,
    images,
    integers,
    mbarriers,
    memory,
    moves,
    sparse,
    video,
    warp,
    wmma,
)
from splicer.translate.common import Translator
from splicer.translate.thread import Thread, Untranslatable

_TRANSLATORS: dict[str, Translator] = {
    **barriers.TRANSLATORS,
    **calls.TRANSLATORS,
    **conversions.TRANSLATORS,
    **images.TRANSLATORS,
    **integers.TRANSLATORS,
    **memory.TRANSLATORS,
    **moves.TRANSLATORS,
    **video.TRANSLATORS,
    **warp.TRANSLATORS,
    **wmma.TRANSLATORS,
}
_ON_CLUSTERS = ("mapa", "getctarank")


def translate(thread: Thread, instruction: Instruction) -> None:
    instruction = calls.in_local_memory(thread, instruction)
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
    if is_sparse(form):
        return sparse.SPARSE
    if mbarriers.is_beyond_amd(form):
        return mbarriers.translator_of(thread, form)
    if form.opcode in _ON_CLUSTERS or "cluster" in form.modifiers[:1]:
        raise Untranslatable("AMD's gfx11 and gfx12 have no clusters of blocks", is_beyond_amd=True)
    if form.opcode in ("ret", "exit"):
        raise Untranslatable("it ends the thread from inside a called function")
    if form.opcode not in _TRANSLATORS:
        raise Untranslatable("the lifter has no translation for it")
    return _TRANSLATORS[form.opcode]
