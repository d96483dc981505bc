"""Const and param addresses. NVIDIA gives each space a small window of its own; on AMD both lie in global memory.

So such an address may be kept in 32 bits, and `isspacep` tells const data from global. A body can do either only if it
has the addresses of the variables concerned, though its instructions may name none.
"""

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.ptx import Address, Function, Instruction, Register, Variable

WINDOWS = ("const", "param")


def makes_short_pointers(kernel: Kernel) -> bool:
    """Whether any const or param address is put in a 32-bit register. It may be widened again before its use."""
    own = kernel.body.instructions
    for instruction in _with_callees(own, called_functions(kernel.module, own)):
        is_short_move = instruction.shape.form.text in ("mov.u32", "mov.b32", "mov.s32")
        if is_short_move and any(type(atom) is Variable and atom.space in WINDOWS for atom in instruction.atoms):
            return True
    return False


def short_pointer_uses(cut: Range) -> list[Instruction]:
    """The loads of const or param data through a 32-bit register."""
    return [load for load, base in _indirect_loads(cut) if base.bits < 64]


def implied_variables(cut: Range) -> list[Variable]:
    """The variables whose addresses a body needs, although the range need not name them."""
    kernel = cut.kernel
    forms = [*cut.forms, *(instruction.shape.form for instruction in _with_callees([], cut.functions))]
    asks_for_space = any(form.opcode == "isspacep" and form.space in ("global", "const") for form in forms)
    loads = _indirect_loads(cut)
    needs_anchor = any(base.bits < 64 for _, base in loads) or (bool(loads) and makes_short_pointers(kernel))
    if not asks_for_space and not needs_anchor:
        return []
    whole = Range.whole(kernel)
    named = [v for v in dict.fromkeys([*whole.variables, *whole.variables_of_functions]) if v.declared_at < 0]
    implied = [variable for variable in named if variable.space == "const"] if asks_for_space else []
    for space in dict.fromkeys(load.form.space for load, _ in loads) if needs_anchor else ():
        implied += [variable for variable in named if variable.space == space][:1]
    return list(dict.fromkeys(implied))


def _indirect_loads(cut: Range) -> list[tuple[Instruction, Register]]:
    found = []
    for instruction in _with_callees(cut.instructions, cut.functions):
        form = instruction.shape.form
        if form.opcode == "ld" and form.space in WINDOWS:
            for operand in instruction.operands[1:2]:
                if isinstance(operand, Address) and isinstance(operand.base, Register):
                    found.append((instruction, operand.base))
    return found


def _with_callees(instructions: list[Instruction], functions: list[Function]) -> list[Instruction]:
    return [*instructions, *(i for function in functions for i in function.body.instructions)]
