"""Whether a hand-written body still stands for its cut. A generated one follows the new code by itself."""

from collections import Counter
from collections.abc import Hashable, Iterable

from splicer.analysis.ranges import Range
from splicer.ptx import Effect, Register
from splicer.rebase.value_names import Dataflow, ValueNames

_SEEN_OUTSIDE = Effect.STORE | Effect.IMAGE_WRITE | Effect.BARRIER | Effect.CALL


def behaviour(
    flow: Dataflow,
    span: Range,
    live_in: Iterable[Register],
    live_out: Iterable[Register],
    table: dict[Hashable, int],
    *,
    in_full: bool,
) -> Hashable:
    """A cut's results and effects in terms of its input words. Unless `in_full`, less addresses, branches and order."""
    inputs = {register: word for word, register in enumerate(live_in)}
    names = ValueNames(flow, table, addresses=in_full, inside=range(span.start, span.end), inputs=inputs)
    wanted = _SEEN_OUTSIDE | Effect.LOAD | Effect.BRANCH | Effect.EXIT if in_full else _SEEN_OUTSIDE
    effects = [name for instruction, name in names.of_instruction.items() if instruction.form.effects & wanted]
    results = tuple(names.of_register(register, span.continuation) for register in live_out)
    return results, tuple(effects) if in_full else frozenset(Counter(effects).items())
