"""The spliced module: the original with each cut replaced by its call, and every other byte as it was."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from splicer.analysis.ranges import Range
from splicer.emit.call_site import call_site
from splicer.emit.ptx_body import ptx_function
from splicer.emit.rewrites import helper_declarations, replacements, respelling_edits, rewrite_edits, with_runs_apart
from splicer.plan import Cut, Plan
from splicer.plan.kernel_modes import KernelModes
from splicer.plan.signature import module_level_name
from splicer.plan.traps import added_thread_bound, registers_to_zero
from splicer.ptx import Directive, Edit, Instruction, Target, Variable, apply_edits
from splicer.support.templates import macros, render


@dataclass(frozen=True)
class Spliced:
    """`sites` gives, by cut, the offsets in `text` where its call site starts and ends. `edits` made `text`."""

    text: str
    sites: dict[str, tuple[int, int]]
    edits: list[Edit]


def splice_module(plan: Plan, more_edits: Iterable[Edit] = ()) -> Spliced:
    modes = KernelModes(plan)
    calls = {
        cut.name: Edit(cut.range.statements[0].start, cut.range.statements[-1].end, _replacement(plan, cut, modes))
        for cut in plan.cuts
    }
    rewritten = replacements(plan, modes)
    edits = [*helper_declarations(plan), *_declarations(plan, rewritten), *_guards(plan, modes), *calls.values()]
    edits += [*_idle_jump_tables(plan), *_arrays_of_functions(plan), *rewrite_edits(plan, rewritten), *more_edits]
    if plan.is_for_stock:
        edits += respelling_edits(plan)
    edits.sort(key=lambda edit: (edit.start, edit.end))
    source = plan.kernel.source
    places = {}
    growth = 0
    for edit in edits:
        length = len(edit.text.replace("\r\n", "\n").replace("\n", source.newline))
        places[edit] = (edit.start + growth, edit.start + growth + length)
        growth += length - (edit.end - edit.start)
    return Spliced(apply_edits(source, edits), {name: places[call] for name, call in calls.items()}, edits)


def _replacement(plan: Plan, cut: Cut, modes: KernelModes) -> str:
    if cut.spec.template:
        return render("ptx/replaced.ptx.j2", template=cut.spec.template).rstrip("\n")
    return _readable(plan, call_site(cut, modes))


def _readable(plan: Plan, ptx: str) -> str:
    """For text that may hold some of the original's declarations."""
    return with_runs_apart(ptx) if plan.is_for_stock else ptx


def _declarations(plan: Plan, rewritten: dict[Instruction, str]) -> Iterator[Edit]:
    at = plan.kernel.function.span.start
    for cut in plan.cuts:
        if not cut.spec.body.is_native:
            yield Edit(at, at, _readable(plan, ptx_function(cut, rewritten)))
        elif cut.spec.body.is_called:
            yield Edit(at, at, render("ptx/extern.ptx.j2", signature=cut.signature))


def _arrays_of_functions(plan: Plan) -> Iterator[Edit]:
    """A body and the surviving PTX may both call a function, and must then share its shared arrays."""
    owners: dict[Variable, Range] = {}
    for cut in plan.cuts:
        if cut.spec.body.is_native and cut.spec.body.is_called:
            owners |= dict.fromkeys(cut.range.arrays_of_functions, cut.range)
    at = plan.kernel.module.header_end
    for array, caller in owners.items():
        name = module_level_name(array)
        yield Edit(at, at, render("ptx/shared_array.ptx.j2", array=array, name=name).rstrip("\n"))
        mention = re.compile(rf"(?<![\w$%.]){re.escape(array.name)}(?![\w$])")
        for function in caller.functions:
            for user in function.body.instructions:
                if any(atom is array for atom in user.atoms):
                    yield Edit(user.start, user.end, mention.sub(name, user.text))


def _idle_jump_tables(plan: Plan) -> Iterator[Edit]:
    """A table that no surviving branch uses may name labels that went with a cut, so it goes too."""
    statements = plan.kernel.statements

    def survives(position: int) -> bool:
        return not any(position in cut.range for cut in plan.cuts)

    tables = [s for s in statements if type(s) is Directive and s.targets and survives(s.position)]
    if not tables or not plan.cuts:
        return
    branches = (i for i in plan.kernel.body.instructions if i.form.opcode == "brx" and survives(i.position))
    in_use: set[int] = set()
    for branch in branches:
        in_use.update(atom.position + 1 for atom in branch.atoms if isinstance(atom, Target))
    yield from (Edit(table.start, table.end, "") for table in tables if table.position not in in_use)


def _guards(plan: Plan, modes: KernelModes) -> Iterator[Edit]:
    kernel = plan.kernel
    if threads := added_thread_bound(plan):
        at = kernel.function.header_span.end
        yield Edit(at, at, f".maxntid {threads}, 1, 1\n")
    if requests := modes.requests(modes.needed_by_ptx):
        at = (kernel.function.body_span or kernel.function.span).start
        yield Edit(at, at, str(macros("ptx/modes.ptx.j2").in_scope(requests)))
    # Each register is zeroed where it comes into scope.
    last_at_top = Range.whole(kernel).start - 1
    places = {register: max(register.declared_at, last_at_top) for register in registers_to_zero(plan)}
    for position, registers in groupby(sorted(places, key=places.__getitem__), key=places.__getitem__):
        holder = next((cut.range for cut in plan.cuts if position in cut.range), None)
        at = kernel.statements[holder.end - 1 if holder else position].end
        yield Edit(at, at, render("ptx/zeroes.ptx.j2", registers=list(registers)).rstrip("\n"))
