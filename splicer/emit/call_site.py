"""The PTX that stands where a cut was."""

import re
from dataclasses import dataclass, field, replace

from splicer.analysis.flow import jump_targets
from splicer.analysis.invariants import Invariant
from splicer.analysis.ranges import Range
from splicer.plan import Cut
from splicer.plan.float_modes import FloatMode
from splicer.plan.kernel_modes import KernelModes
from splicer.plan.signature import hoisted_name, module_level_name
from splicer.ptx import (
    Declaration,
    Effect,
    Instruction,
    Label,
    Operand,
    Register,
    ScopeClose,
    ScopeOpen,
    Statement,
    Variable,
)
from splicer.support.templates import render


@dataclass
class Recomputation:
    """Instructions that work values out afresh, in temporaries so that no live register is disturbed."""

    temporaries: list[Register] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    results: dict[Register, Register] = field(default_factory=dict)


def call_site(cut: Cut, modes: KernelModes) -> str:
    outermost = _outermost(cut.range)
    declarations = [s for s in outermost if isinstance(s, Declaration) and s.space != "param"]
    span = cut.range
    labels = _labels_needed_outside(span)
    in_front = [
        label for label in labels if label.position < cut.entry_position or label.position in span.labels_before_call
    ]
    past_call = [label for label in labels if label.position in span.labels_after_call]
    uniformity = cut.facts.uniformity
    hoisted = _hoisted(cut, {statement.position for statement in outermost})
    return render(
        "ptx/call.ptx.j2",
        signature=cut.signature,
        lines=cut.range.lines,
        kept_before=[*declarations, *in_front],
        past_call=past_call,
        kept_after=[label for label in labels if label not in (*in_front, *past_call)],
        hoisted=hoisted,
        names=hoisted | {array: module_level_name(array) for array in cut.range.arrays_of_functions},
        mode_requests=modes.requests(FloatMode) if cut.spec.body.is_native else [],
        is_uniform=uniformity.is_convergent(cut.entry_position) and not span.labels_before_call,
        recomputed=recomputation(cut.recomputed_out),
        returns=bool(cut.range.effects & Effect.EXIT),
    ).rstrip("\n")


def _outermost(cut: Range) -> list[Statement]:
    found = []
    depth = 0
    for statement in cut.statements:
        if type(statement) is ScopeOpen:
            depth += 1
        elif type(statement) is ScopeClose:
            depth -= 1
        if depth == 0:
            found.append(statement)
    return found


def _labels_needed_outside(cut: Range) -> list[Label]:
    """Those at the range's edges that surviving code jumps to, and those that debug sections name."""
    kernel = cut.kernel
    jumps = (block.jump for block in kernel.flow.blocks if block.jump and block.jump.position not in cut)
    targets = {target.position for jump in jumps for target in jump_targets(kernel.body, jump)}
    sections = kernel.source.text.find(".section")
    named = set(re.findall(r"[\w$]+", kernel.source.text[sections:])) if sections >= 0 else set()
    return [s for s in cut.statements if isinstance(s, Label) and (s.position in targets or s.name in named)]


def _hoisted(cut: Cut, outermost: set[int]) -> dict[Variable, str]:
    """Arrays declared in a scope that the cut removes must still be the kernel's, under names that cannot clash."""
    return {
        variable: hoisted_name(variable)
        for variable in cut.signature.environment
        if variable.declared_at in cut.range
        and variable.declared_at not in outermost
        and variable not in cut.range.arrays_of_functions
    }


def recomputation(wanted: dict[Register, Invariant]) -> Recomputation:
    made = Recomputation()
    names: dict[tuple[Invariant, Operand], Register] = {}
    steps: dict[Invariant, None] = {}
    for invariant in wanted.values():
        steps |= dict.fromkeys(invariant.steps)
    for step in steps:
        instruction = step.instruction
        for register in instruction.writes:
            names[step, register] = replace(register, name=f"__splice_again{len(names)}")
            made.temporaries.append(names[step, register])
        atoms = [
            names[step if slot < instruction.shape.written else step.inputs[atom], atom]
            if isinstance(atom, Register)
            else atom
            for slot, atom in enumerate(instruction.atoms)
        ]
        made.instructions.append(replace(instruction, atoms=atoms))
    made.results = {register: names[invariant, register] for register, invariant in wanted.items()}
    return made
