"""Barriers. AMD has one, for the whole workgroup; what else NVIDIA has is refused, or imitated for `verify`."""

from splicer.ir.graph import Value
from splicer.ir.ops import Type, words
from splicer.ir.ops.boundary import LibraryEffect
from splicer.ir.ops.lanes import Ballot
from splicer.ir.ops.memory import Barrier, CountingBarrier
from splicer.ptx import Instruction, Operand
from splicer.translate.common import Translator, chosen, wrong_count
from splicer.translate.thread import Thread


def number_and_count(barrier: Instruction) -> tuple[Operand, ...]:
    """The count may be left out."""
    return barrier.operands[1:-1] if "red" in barrier.form else barrier.operands


def _barrier(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    setting = thread.setting
    if len(number_and_count(instruction)) not in (1, 2):
        raise wrong_count(instruction.operands)
    is_for_warp = "warp" in form or instruction in setting.warp_barriers
    if reason := setting.partial_barriers.get(instruction):
        if not setting.imitates or "red" in form:
            raise reason
        _imitate(thread, instruction)
    elif "red" in form:
        vote = thread.read(instruction.operands[-1], "pred")
        thread.write(instruction.operands[0], _reduced(thread, chosen(form, ["popc", "and", "or"]), vote, is_for_warp))
    else:
        thread.effect(Barrier("warp" if is_for_warp else "cta"))


def _reduced(thread: Thread, operator: str, vote: Value, is_for_warp: bool) -> Value:
    counted = thread.invert(vote) if operator == "and" else vote
    if is_for_warp:
        thread.effect(Barrier("warp"))
        count = thread.library("count_ones", [], thread.node(Ballot(), [counted]).results, Type.U32)
    else:
        (count,) = thread.effect(CountingBarrier(), counted)
    if operator == "and":
        return thread.is_zero(count)
    return count if operator == "popc" else thread.resize(count, Type.BOOL)


def _imitate(thread: Thread, instruction: Instruction) -> None:
    number, *count = (thread.read(operand, "u32") for operand in instruction.operands)
    waits = "arrive" not in instruction.form
    thread.effect(LibraryEffect("named_barrier", (waits,), words(2)), number, *count or [thread.constant(0)])


TRANSLATORS = dict.fromkeys(
    ["bar", "barrier"], Translator(_barrier, range(1, 5), "|u32|pred", "sync arrive aligned cta warp red popc and or")
)
