"""Where the modelled cycles go: by phase, and by PTX line with that line's machine code."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from splicer.analysis.kernel import Kernel
from splicer.link.line_table import ListedInstruction
from splicer.run.interface import Cost
from splicer.run.rdna.lower import PlacedInstruction

MOST_LISTED = 40_000  # instructions on a page; the costliest lines keep theirs
_MOST_COSTLIEST = 10
_PADDING = ("s_nop", "s_code_end")
_ENCODING = re.compile(r"(_e32|_e64)?(_dpp)?$")
_LONGEST_PTX = 160  # characters


@dataclass(frozen=True)
class ExecutedInstruction:
    """`runs` and `cycles` are summed over the waves. `line` is the original PTX's, if one is known."""

    address: int
    text: str
    line: int | None
    runs: int
    cycles: int
    is_wmma: bool


@dataclass
class LineCycles:
    number: int | None
    ptx: str
    instructions: list[ExecutedInstruction] = field(default_factory=list)
    is_listed: bool = True

    @property
    def cycles(self) -> int:
        return sum(instruction.cycles for instruction in self.instructions)

    @property
    def wmma_cycles(self) -> int:
        return sum(instruction.cycles for instruction in self.instructions if instruction.is_wmma)


@dataclass
class PhaseCycles:
    """A phase has the lines from its first mma to the next phase's."""

    title: str
    lines: list[LineCycles] = field(default_factory=list)

    @property
    def cycles(self) -> int:
        return sum(line.cycles for line in self.lines)

    @property
    def wmma_cycles(self) -> int:
        return sum(line.wmma_cycles for line in self.lines)


@dataclass(frozen=True)
class CycleProfile:
    phases: list[PhaseCycles]
    costliest: list[LineCycles]
    left_out: int  # instructions that are counted but not listed


@dataclass(frozen=True)
class MachineView:
    """Waves a SIMD for each native cut by itself and, after a launch, for the kernel that ran."""

    cut_waves: dict[str, int]
    waves: int | None = None
    profile: CycleProfile | None = None


def executed_instructions(
    decoded: Sequence[PlacedInstruction], cost: Cost, listed: Sequence[ListedInstruction]
) -> list[ExecutedInstruction]:
    """`decoded` is what ran. `listed` gives it lines and LLVM's text, in each function where the two are the same."""
    executed = []
    for function in dict.fromkeys(item.function for item in decoded):
        ran = [item for item in decoded if item.function == function and item.instruction.name not in _PADDING]
        twins = [item for item in listed if item.function == function and _opcode(item.text) not in _PADDING]
        is_same = [item.instruction.name for item in ran] == [_opcode(twin.text) for twin in twins]
        for index, item in enumerate(ran):
            executed.append(
                ExecutedInstruction(
                    address=item.address,
                    text=twins[index].text if is_same else str(item.instruction),
                    line=twins[index].line if is_same else None,
                    runs=cost.runs_by_address.get(item.address, 0),
                    cycles=cost.cycles_by_address.get(item.address, 0),
                    is_wmma=item.instruction.name.startswith("v_wmma"),
                )
            )
    return executed


def _opcode(text: str) -> str:
    return _ENCODING.sub("", text.partition(" ")[0], count=1)


def profile_cycles(kernel: Kernel, instructions: Sequence[ExecutedInstruction]) -> CycleProfile:
    lines: dict[int | None, LineCycles] = {}
    for instruction in instructions:
        number = instruction.line
        if number not in lines:
            lines[number] = LineCycles(number, _ptx_text(kernel, number))
        lines[number].instructions.append(instruction)
    by_cost = sorted(lines.values(), key=lambda line: -line.cycles)
    room = MOST_LISTED
    left_out = 0
    for line in by_cost:
        line.is_listed = len(line.instructions) <= room
        if line.is_listed:
            room -= len(line.instructions)
        else:
            left_out += len(line.instructions)
    costliest = [line for line in by_cost if line.number and line.cycles][:_MOST_COSTLIEST]
    return CycleProfile(_by_phase(kernel, list(lines.values())), costliest, left_out)


def _by_phase(kernel: Kernel, lines: list[LineCycles]) -> list[PhaseCycles]:
    starts = [phase.lines[0] for phase in kernel.phases]
    in_entry = [PhaseCycles(f"before phase {kernel.phases[0].index}" if starts else "the entry")]
    in_entry += [PhaseCycles(f"phase {phase.index}") for phase in kernel.phases]
    elsewhere = PhaseCycles("called functions")
    unknown = PhaseCycles("no PTX line")
    entry = kernel.function.span
    entry_lines = range(entry.line, kernel.source.line_of(entry.end) + 1)
    for line in sorted(lines, key=lambda line: line.number or 0):
        if line.number is None:
            unknown.lines.append(line)
        elif line.number in entry_lines:
            in_entry[bisect_right(starts, line.number)].lines.append(line)
        else:
            elsewhere.lines.append(line)
    return [phase for phase in (*in_entry, elsewhere, unknown) if phase.lines]


def _ptx_text(kernel: Kernel, number: int | None) -> str:
    text = " ".join(kernel.source.line_text(number).split()) if number else ""
    return text if len(text) <= _LONGEST_PTX else f"{text[:_LONGEST_PTX]}…"
