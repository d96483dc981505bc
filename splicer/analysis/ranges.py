"""Ranges of a kernel's statements: what crosses their ends, and what they hold."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from splicer.analysis.calls import called_functions
from splicer.analysis.flow import Flow, ends_block, jump_targets
from splicer.analysis.kernel import Kernel
from splicer.analysis.liveness import CARRY, Liveness
from splicer.analysis.phases import Phase, outer_numbers
from splicer.ptx import Declaration, Effect, Form, Function, Instruction, Register, Statement, Variable
from splicer.ptx.matrices import is_mma


@dataclass(frozen=True)
class Range:
    """The statements at positions `start` up to, but not including, `end`.

    The labels, by position, are those in its middle that outside code may jump to, since the call site keeps them.
    """

    kernel: Kernel
    start: int
    end: int
    labels_before_call: tuple[int, ...] = ()
    labels_after_call: tuple[int, ...] = ()

    @classmethod
    def of_lines(cls, kernel: Kernel, first: int, last: int) -> "Range":
        """Every statement with a character on those lines."""
        statements = kernel.statements
        source = kernel.source
        start = bisect_right(statements, source.line_start(first), key=lambda statement: statement.end)
        end = bisect_left(statements, source.line_start(last + 1), key=lambda statement: statement.start)
        return cls(kernel, start, max(start, end))

    @classmethod
    def of_phases(cls, kernel: Kernel, first: int, last: int) -> "Range":
        """The least that holds the phases with those numbers."""
        phases = kernel.phases_numbered(first, last)
        return cls(kernel, phases[0].start, phases[-1].end)

    @classmethod
    def whole(cls, kernel: Kernel) -> "Range":
        """All of an entry but the declarations at its top."""
        first = (s.position for s in kernel.statements if not isinstance(s, Declaration) or s.space == "param")
        return cls(kernel, next(first, 0), len(kernel.statements))

    def __contains__(self, position: int) -> bool:
        return self.start <= position < self.end

    @cached_property
    def statements(self) -> list[Statement]:
        return self.kernel.statements[self.start : self.end]

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [statement for statement in self.statements if type(statement) is Instruction]

    @property
    def lines(self) -> tuple[int, int]:
        return self.statements[0].line, self.statements[-1].last_line

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.kernel.body, self.start, self.end)

    @property
    def phases(self) -> list[Phase]:
        return [phase for phase in self.kernel.phases if phase.start < self.end and phase.end > self.start]

    @property
    def phase_numbers(self) -> tuple[int, int] | None:
        return outer_numbers(self.phases)

    @cached_property
    def forms(self) -> Counter[Form]:
        return Counter(instruction.shape.form for instruction in self.instructions)

    @property
    def mma_count(self) -> int:
        return sum(count for form, count in self.forms.items() if is_mma(form))

    @cached_property
    def effects(self) -> Effect:
        found = Effect.NONE
        for form in self.forms:
            found |= form.effects
        return found

    @cached_property
    def variables(self) -> list[Variable]:
        """The parameters and arrays that the range names, in order of first use."""
        atoms = chain.from_iterable([instruction.atoms for instruction in self.instructions])
        return list(dict.fromkeys(atom for atom in atoms if type(atom) is Variable))

    @cached_property
    def functions(self) -> list[Function]:
        return called_functions(self.kernel.module, self.instructions) if self.effects & Effect.CALL else []

    @cached_property
    def variables_of_functions(self) -> list[Variable]:
        """The module's variables that the range's callees name, and their own shared arrays."""
        own = self.kernel.module.variables
        named: list[Variable] = []
        for function in self.functions:
            for instruction in function.body.instructions:
                named += [atom for atom in instruction.atoms if type(atom) is Variable]
        return [each for each in dict.fromkeys(named) if own.get(each.name) is each or each.space == "shared"]

    @property
    def arrays_of_functions(self) -> list[Variable]:
        """The shared arrays that its callees declare and use."""
        return [variable for variable in self.variables_of_functions if variable.declared_at >= 0]

    @property
    def runs_to_end(self) -> bool:
        return self.kernel.body.instructions[-1].position < self.end

    @cached_property
    def continuation(self) -> int:
        """Position of the first instruction after the range. A jump to any label before it just leaves the range."""
        statements = self.kernel.statements
        after = (position for position in range(self.end, len(statements)) if type(statements[position]) is Instruction)
        return next(after, len(statements))

    @cached_property
    def live_out(self) -> list[Register]:
        """Registers that the range may write and that may be read afterwards."""
        written = {register for instruction in self.instructions for register in instruction.writes}
        return _in_order(written & self.kernel.liveness.before(self.continuation))

    @cached_property
    def needed(self) -> list[Register]:
        """Registers whose value on entry the range may read or pass on, whether or not they have one."""
        liveness = Liveness(self.flow, self.live_out, self.kernel.liveness)
        needed = liveness.at_start(self.flow.entry).union(*map(liveness.before, self.labels_before_call))
        return _in_order(needed - {CARRY})

    @cached_property
    def live_in(self) -> list[Register]:
        """The needed registers that can hold a value on some way into the range."""
        held = (self.kernel.definitions.written_by_now(self.needed, position) for position in self._ways_in())
        return _in_order(set().union(*held, (register for register in self.needed if register.declared_at < 0)))

    @cached_property
    def side_entries(self) -> list[tuple[Instruction, int]]:
        """Each jump from outside into its middle, with the position of the label."""
        first = self.instructions[0].position
        last = self.instructions[-1].position
        found = []
        for jump in (block.jump for block in self.kernel.flow.blocks if block.jump and block.jump.position not in self):
            targets = jump_targets(self.kernel.body, jump)
            found += [(jump, target.position) for target in targets if first < target.position < last]
        return found

    def _ways_in(self) -> Iterator[int]:
        """The statements outside from which control passes to the range's first instruction.

        A loop that starts on the range's first line brings its own writes back there too, but those cross no call.
        """
        body = self.kernel.body
        first = self.instructions[0].position
        for jump in (block.jump for block in self.kernel.flow.order if block.jump and block.jump.position not in self):
            if any(self.start <= target.position <= first for target in jump_targets(body, jump)):
                yield jump.position
        yield from (jump.position for jump, label in self.side_entries if label in self.labels_before_call)
        above = body.statements[self.start - 1] if self.start else None
        if above and not (isinstance(above, Instruction) and ends_block(above) and not above.guard):
            yield above.position


def _in_order(registers: set[Register]) -> list[Register]:
    def key(register: Register) -> tuple[int, str, int, str]:
        return register.declared_at, register.name.rstrip("0123456789"), len(register.name), register.name

    return sorted(registers, key=key)
