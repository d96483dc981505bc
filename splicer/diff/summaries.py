"""What a long stretch holds, to show in place of its lines."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import hazards
from splicer.diff.model import Excerpt, Summary
from splicer.ptx import Function
from splicer.ptx.syntax import NAME, count_mma, without_comments
from splicer.support.errors import SpliceError

# Phases and registers need the whole function analysed, which two unrelated modules would ask for hundreds of times.
_MOST_ANALYSED = 8
_CALL = re.compile(rf"call(?<![\w$%.]call)(?:\.uni)?(?![\w$])\s*+(?:\([^()]*+\)\s*+,\s*+)?({NAME})")


def summarize(stretches: Sequence[tuple[Excerpt, Function | None]]) -> None:
    """Give each side its summary. The function is the one that it lies in."""
    kernel_of = cache(Kernel)
    for rank, (side, function) in enumerate(sorted(stretches, key=lambda stretch: -stretch[0].statements)):
        text = without_comments(side.span.text)
        side.summary = Summary(count_mma(text), tuple(dict.fromkeys(_CALL.findall(text))))
        if function and rank < _MOST_ANALYSED:
            with suppress(SpliceError):  # a diff is also wanted of code that is wrong
                stretch = Range.of_lines(kernel_of(function), side.lines[0], side.lines[-1])
                side.summary = _analysed(side.summary, stretch)


def _analysed(summary: Summary, stretch: Range) -> Summary:
    if phases := stretch.phase_numbers:
        summary = replace(summary, phases=phases)
    if not stretch.instructions or hazards(stretch):
        return summary
    return replace(summary, live_in=tuple(map(str, stretch.live_in)), live_out=tuple(map(str, stretch.live_out)))
