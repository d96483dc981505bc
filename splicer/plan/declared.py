"""Checking the registers and variables that a recipe lists against what the analysis finds."""

from collections.abc import Iterator, Sequence

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.ptx import Instruction, Register, ScopeOpen, Variable
from splicer.recipe import CutSpec
from splicer.support.errors import Diagnostic, suggest
from splicer.support.tables import Table

PARAMETERS = "params"


def open_scopes(kernel: Kernel, position: int) -> list[ScopeOpen]:
    """The scopes round a place, outermost first."""
    return [s for s in kernel.statements[:position] if type(s) is ScopeOpen and s.closed_at >= position]


def registers_named(
    kernel: Kernel, names: Sequence[str], position: int, table: Table, key: str, exact: Sequence[Register] = ()
) -> list[Register]:
    """What the names mean before `position`."""
    known = {register.name: register for register in exact}
    if not known.keys() >= set(names):
        known = visible_registers(kernel, position) | known
    for name in names:
        if name not in known:
            raise table.error(key, f"{kernel.name} uses no register `{name}` here", suggest(name, known))
    return [known[name] for name in names]


def named_variables(kernel: Kernel) -> dict[str, list[Variable]]:
    parameters = list(kernel.function.parameter_offsets)
    arrays = [v for v in (*kernel.module.variables.values(), *kernel.body.variables) if v.space != "param"]
    return {variable.name: [variable] for variable in (*arrays, *parameters)} | {PARAMETERS: parameters}


def variables_named(kernel: Kernel, spec: CutSpec) -> list[Variable]:
    known = named_variables(kernel)
    for name in spec.environment:
        if name not in known:
            message = f"{kernel.name} has no parameter or array `{name}`"
            raise spec.table.error("environment", message, suggest(name, known))
    return [variable for name in spec.environment for variable in known[name]]


def list_problems(cut: Range, spec: CutSpec, live_in: list[Register], live_out: list[Register]) -> Iterator[Diagnostic]:
    definitions = cut.kernel.definitions
    first = cut.instructions[0].position
    for register in _without(cut.live_in, live_in):
        writers = definitions.reaching(register, first)
        lost = next((writer for writer in writers if writer.position not in cut), writers[0])
        message = f"{register} enters `{spec.name}` but is not in its live_in"
        yield _missing("live_in", message, register, lost, definitions.next_read(register, first))
    if unwritten := _unwritten(cut, live_in):
        names = ", ".join(map(str, unwritten))
        message = f"the live_in of `{spec.name}` lists registers not yet written at line {cut.lines[0]}: {names}"
        hint = "the body would get no value in them; remove them, or check the cut's range"
        yield Diagnostic("unwritten-live-in", message, spec.table.span("live_in"), hint)
    for register in _without(cut.live_out, live_out):
        lost = next(instruction for instruction in reversed(cut.instructions) if register in instruction.writes)
        message = f"{register} leaves `{spec.name}` but is not in its live_out"
        yield _missing("live_out", message, register, lost, definitions.next_read(register, cut.continuation))
    extra = _without(live_out, cut.live_out)
    for register in extra:
        if register not in cut.kernel.liveness.before(cut.continuation):
            continue
        message = f"`{spec.name}` never writes {register}, so returning it would destroy a value that is still needed"
        yield Diagnostic("extra-live-out", message, spec.table.span("live_out"), "remove it from live_out")


def list_warnings(cut: Range, spec: CutSpec, live_in: list[Register], live_out: list[Register]) -> Iterator[Diagnostic]:
    extra_in = _without(live_in, [*cut.live_in, *_unwritten(cut, live_in)])
    for key, extra in (("live_in", extra_in), ("live_out", _without(live_out, cut.live_out))):
        if extra:
            message = f"the {key} of `{spec.name}` lists registers that need not cross: {', '.join(map(str, extra))}"
            yield Diagnostic(f"unneeded-{key.replace('_', '-')}", message, spec.table.span(key), "each costs a word")


def _unwritten(cut: Range, live_in: list[Register]) -> list[Register]:
    """One that the cut's own lines read before writing, or pass on, is as unset in the original, and may be listed."""
    extra = _without(live_in, cut.needed)
    if not extra:
        return []
    return _without(extra, list(cut.kernel.definitions.may_hold_value(extra, cut.instructions[0].position)))


def _missing(key: str, message: str, register: Register, lost: Instruction, use: Instruction | None) -> Diagnostic:
    related = [(lost.span, "this definition would be lost")]
    if use:
        related.append((use.span, "and this still reads it"))
        message += f": line {lost.line} defines it and line {use.line} reads it"
    code = f"missing-{key.replace('_', '-')}"
    return Diagnostic(code, message, (use or lost).span, f'add "{register}" to {key}', tuple(related))


def _without(registers: list[Register], others: list[Register]) -> list[Register]:
    excluded = set(others)
    return [register for register in registers if register not in excluded]


def visible_registers(kernel: Kernel, position: int) -> dict[str, Register]:
    closed = bytearray(position)  # marks the statements of scopes that have ended
    for scope in kernel.statements[:position]:
        if type(scope) is ScopeOpen and scope.closed_at < position and not closed[scope.position]:
            closed[scope.position : scope.closed_at] = b"\1" * (scope.closed_at - scope.position)
    visible = [r for r in kernel.body.registers if r.declared_at < position and not closed[r.declared_at]]
    return {register.name: register for register in sorted(visible, key=lambda register: register.declared_at)}
