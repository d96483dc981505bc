"""`body = "ptx"`: a cut's own instructions, moved into a PTX function as a control."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from splicer.analysis.flow import jump_targets
from splicer.emit.probes import body_edits
from splicer.plan import Cut
from splicer.plan.declared import open_scopes
from splicer.plan.probes.records import SLOT
from splicer.ptx import (
    TYPE_BITS,
    Address,
    Declaration,
    Directive,
    Edit,
    Effect,
    Indexed,
    Instruction,
    Offset,
    Operand,
    Symbol,
    Variable,
    apply_edits,
)
from splicer.support.source import Source
from splicer.support.templates import macros, render

_EXIT_LABEL = "__splice_end"


def ptx_function(cut: Cut, rewritten: Mapping[Instruction, str]) -> str:
    kernel = cut.range.kernel
    statements = cut.range.statements
    environment = [slot for slot in cut.signature.inputs if not slot.is_register]
    names: dict[Operand, str] = {slot.value: f"__splice_{slot.identifier}" for slot in environment}
    start = statements[0].start
    edits = [Edit(edit.start - start, edit.end - start, edit.text) for edit in body_edits(cut)]
    for statement in statements:
        changed = None
        if isinstance(statement, Instruction):
            changed = rewritten.get(statement) or _adapted(cut, statement, names)
        if isinstance(statement, Declaration) and any(variable in names for variable in statement.variables):
            changed = ""  # the array stays the kernel's
        if isinstance(statement, Directive) and statement.targets:
            changed = ""  # each branch gets a table of its own
        if changed is not None:
            edits.append(Edit(statement.start - start, statement.end - start, changed))

    used = {*cut.live_in, *cut.live_out}
    for instruction in cut.range.instructions:
        used.update(instruction.reads, instruction.writes)
    scopes = open_scopes(kernel, cut.range.start)
    outside = {register.declared_at for register in used if register.declared_at not in cut.range}
    outside.update(scope.position for scope in scopes)
    return render(
        "ptx/function.ptx.j2",
        signature=cut.signature,
        lines=cut.range.lines,
        context=[kernel.statements[position] for position in sorted(outside)],
        depth=len(scopes),
        unset=[r for r in cut.range.needed if r not in cut.live_in and r.declared_at not in cut.range],
        text=apply_edits(Source(kernel.source.text[start : statements[-1].end]), edits),
        exit_label=_EXIT_LABEL,
        probe_slot=SLOT if cut.records else None,
    )


def redirected(jump: Instruction, labels: Sequence[str]) -> str:
    """A branch with other targets, on one line. A `brx` gets a table of its own, as others may share its old one."""
    if jump.form.opcode == "bra":
        return f"{_guard(jump)}{jump.form} {labels[0]};"
    table = f"__splice_table{jump.position}"
    return f"{table}: .branchtargets {', '.join(labels)}; {_guard(jump)}{jump.form} {jump.operands[0]}, {table};"


def _guard(instruction: Instruction) -> str:
    return f"@{'!' * instruction.negated}{instruction.guard} " if instruction.guard else ""


def _adapted(cut: Cut, instruction: Instruction, names: dict[Operand, str]) -> str | None:
    """New text for an instruction that leaves the range or names something that only the kernel can see."""
    form = instruction.form
    guard = _guard(instruction)
    targets = jump_targets(cut.range.kernel.body, instruction)
    if form.effects & Effect.EXIT or (form.opcode == "bra" and targets[0].position not in cut.range):
        return f"{guard}bra {_EXIT_LABEL};"
    if form.opcode == "brx":
        labels = [target.name if target.position in cut.range else _EXIT_LABEL for target in targets]
        return redirected(instruction, labels)

    is_argument = any(isinstance(a, Variable) and a.space == "param" and a not in names for a in instruction.atoms)
    on_parameters = form.space == "param" and not is_argument
    if not on_parameters and not any(isinstance(a, Variable) and a in names for a in instruction.atoms):
        return None
    # Inside the function, the kernel's parameters are reached through generic addresses.
    modifiers = [m for m in form.modifiers if not (on_parameters and m.startswith("param"))]
    named = next((operand.variable for operand in instruction.operands if isinstance(operand, Address)), None)
    if named and named.space != "param" and not form.spaces:  # the name said which space, and a register does not
        modifiers.insert(0, named.space)
    opcode = "mov.u64" if form.opcode == "cvta" and on_parameters else ".".join([form.opcode, *modifiers])
    bits = TYPE_BITS[form.types[-1]] if form.opcode in ("mov", "cvta") else 64
    operands = [_renamed(operand, names, bits) for operand in instruction.operands]
    for place, operand in enumerate(operands):
        element = operand.base if isinstance(operand, Address) else operand
        if isinstance(element, Indexed):  # only a variable's name can take an index
            macro = macros("ptx/element.ptx.j2")
            address = Symbol(macro.address)
            operands[place] = Address(address) if isinstance(operand, Address) else address
            use = f"{guard}{opcode} {', '.join(map(str, operands))};"
            return str(macro.scope(element, f"{names[element.array]}_64", bits, use)).strip()
    if isinstance(operands[-1], Offset):  # only a variable's name can take an offset outside brackets
        result = operands[0]
        source = operands[-1]
        return f"{guard}{opcode} {result}, {source.base}; {guard}add.u{bits} {result}, {result}, {source.offset};"
    return f"{guard}{opcode} {', '.join(map(str, operands))};"


def _renamed(operand: Operand, names: dict[Operand, str], bits: int) -> Operand:
    if isinstance(operand, Address | Offset):
        return replace(operand, base=_renamed(operand.base, names, bits))
    return Symbol(f"{names[operand]}_{bits}") if isinstance(operand, Variable) and operand in names else operand
