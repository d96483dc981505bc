"""One entry with its analyses, each worked out when first needed."""

from functools import cached_property

from splicer.analysis.definitions import Definitions
from splicer.analysis.flow import Flow
from splicer.analysis.liveness import Liveness
from splicer.analysis.phases import Phase, find_phases
from splicer.ptx import Function


class Kernel:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.name = function.name
        self.module = function.module
        self.source = function.span.source
        self.body = function.body
        self.statements = self.body.statements

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.body)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.flow)

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self.flow)

    @cached_property
    def phases(self) -> list[Phase]:
        return find_phases(self.body)

    def phases_numbered(self, first: int, last: int) -> list[Phase]:
        """In the order of the text."""
        return [phase for phase in self.phases if first <= phase.index <= last]

    @property
    def mma_count(self) -> int:
        return sum(len(phase.instructions) for phase in self.phases)

    def counts(self, key: str) -> tuple[int, int]:
        """Of "phases" or of "mma": with `wmma`, and without. A recipe may expect either."""
        sizes = {phase: 1 if key == "phases" else len(phase.instructions) for phase in self.phases}
        return sum(sizes.values()), sum(size for phase, size in sizes.items() if not phase.is_wmma)
