"""Where the shared, local and `.param` variables of a launch lie."""

from dataclasses import dataclass, field

from splicer.analysis.shared_layout import shared_offsets
from splicer.ptx import Declaration, Function, Instruction, ScopeClose, ScopeOpen, Variable
from splicer.run.cpu.callgraph import CallGraph
from splicer.run.cpu.memory import aligned
from splicer.support import limits


@dataclass
class VariablePlaces:
    """Frames are static: every function has one place in each thread's local memory."""

    calls: CallGraph
    shared: dict[Variable, int] = field(default_factory=dict)
    local: dict[Variable, int] = field(default_factory=dict)
    shared_bytes: int = 0
    local_bytes: int = 0
    stack_pointer: int = 0  # its place in local memory, if there is recursion


def lay_out(entry: Function, dynamic_shared: int) -> VariablePlaces:
    layout = VariablePlaces(CallGraph(entry))
    for function in layout.calls.functions:
        _place_frame(layout, function)
    if layout.calls.has_recursion:
        layout.stack_pointer = layout.local_bytes
        layout.local_bytes += 4
    _place_shared(layout)
    layout.shared_bytes += dynamic_shared
    return layout


def _place_shared(layout: VariablePlaces) -> None:
    used: set[Variable] = set()
    for function in layout.calls.functions:
        for instruction in function.body.instructions:
            for atom in instruction.atoms:
                if type(atom) is Variable and atom.space == "shared":
                    used.add(atom)
    if used:
        layout.shared = shared_offsets(layout.calls.functions, used)
    for array, offset in layout.shared.items():
        layout.shared_bytes = offset + array.size
        if array.count:
            limits.SHARED_BYTES.check(layout.shared_bytes, array.span)


def _place_frame(layout: VariablePlaces, function: Function) -> None:
    """Scopes that follow each other share space, as a body may have thousands, each with one call's parameters."""
    body = function.body
    end = layout.local_bytes
    outer_ends: list[int] = []
    formals = () if function.is_entry else (*body.results, *body.parameters)
    for item in (*formals, *(statement for statement in body.statements if type(statement) is not Instruction)):
        if isinstance(item, ScopeOpen):
            outer_ends.append(end)
        elif isinstance(item, ScopeClose):
            end = outer_ends.pop()
        for variable in item.variables if isinstance(item, Declaration) else (item,):
            if isinstance(variable, Variable) and variable.space in ("local", "param"):
                layout.local[variable] = aligned(end, max(variable.align, 4))
                end = aligned(layout.local[variable] + variable.size, 4)
                layout.local_bytes = max(layout.local_bytes, end)
                limits.LOCAL_BYTES.check(end, variable.span)
