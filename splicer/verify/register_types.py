"""What kind of number a register's bits are, going by the instructions that write and read it."""

from itertools import chain

from splicer.analysis.kernel import Kernel
from splicer.numerics.formats import FORMATS
from splicer.ptx import Form, Immediate, Instruction, Register
from splicer.ptx.matrices import matrix_form, wmma_access

# These move bits without saying what they are, so the search goes on past them.
_MOVES = frozenset(["mov", "selp", "shfl", "movmatrix", "prmt"])
_MOST_MOVES = 6
_MOST_MOVES_TO_STORE = 32  # an epilogue shuffles its results into place


def written_type(kernel: Kernel, register: Register, position: int, moves: int = _MOST_MOVES) -> str | None:
    """The type of the elements that `register` holds before `position`, going by what wrote them."""
    for _ in range(moves):
        writers = kernel.definitions.reaching(register, position)
        if not writers:
            break
        found = _element_type(writers[-1], register, is_written=True)
        if found or writers[-1].form.opcode not in _MOVES:
            return found
        sources = [source for source in writers[-1].reads if source.bits > 1]
        if not sources:
            break
        register = sources[0]
        position = writers[-1].position
    return None


def read_type(kernel: Kernel, register: Register, position: int) -> str | None:
    """The same, going by what reads them next."""
    for _ in range(_MOST_MOVES):
        reader = kernel.definitions.next_read(register, position)
        if reader is None:
            break
        found = _element_type(reader, register, is_written=False)
        if found or reader.form.opcode not in _MOVES or not reader.writes:
            return found
        register = reader.writes[0]
        position = reader.position + 1
    return None


def float_type(kernel: Kernel, register: Register, position: int) -> str | None:
    found = written_type(kernel, register, position) or read_type(kernel, register, position)
    return found if found in FORMATS and FORMATS[found].bits <= register.bits else None


def likely_stored_type(kernel: Kernel, register: Register, position: int) -> str | None:
    """The float type that a store writes. What went through shared memory has the type of all that is put there."""
    found = written_type(kernel, register, position, _MOST_MOVES_TO_STORE)
    writers = kernel.definitions.reaching(register, position)
    if found not in FORMATS and any(writer.form.space == "shared" for writer in writers):
        found = _type_in_shared_memory(kernel)
    return found if found in FORMATS and FORMATS[found].bits <= register.bits else None


def _type_in_shared_memory(kernel: Kernel) -> str | None:
    types = {
        written_type(kernel, value, store.position, _MOST_MOVES_TO_STORE)
        for store in kernel.body.instructions
        if store.form.opcode in ("st", "stmatrix") and store.form.space == "shared"
        for value in store.operands[1].leaves()
        if isinstance(value, Register)
    } & FORMATS.keys()
    return types.pop() if len(types) == 1 else None


def certain_float_type(kernel: Kernel, register: Register, position: int, moves: int = _MOST_MOVES) -> str | None:
    """Unlike `float_type`, no guess: every write that reaches `position` gives this type, or moves it whole."""
    types: set[str | None] = set()
    for writer in kernel.definitions.reaching(register, position):
        found = _element_type(writer, register, is_written=True)
        if found is None and moves and writer.form.opcode in _MOVES - {"prmt"}:
            operands = writer.operands[1:3] if writer.form.opcode == "selp" else writer.operands[1:2]
            for source in chain.from_iterable(operand.leaves() for operand in operands):
                if isinstance(source, Register):
                    types.add(certain_float_type(kernel, source, writer.position, moves - 1))
                elif not (isinstance(source, Immediate) and source.value == 0):
                    return None
        else:
            types.add(found)
        if None in types:
            return None
    found = types.pop() if len(types) == 1 else None
    return found if found in FORMATS and FORMATS[found].bits <= register.bits else None


def _element_type(instruction: Instruction, register: Register, *, is_written: bool) -> str | None:
    form = instruction.form
    operands = instruction.operands
    first_source = 1 if form.has_destination else 0
    places = [0] if is_written else range(first_source, len(operands))
    index = next((place for place in places if register in operands[place].leaves()), None)
    if index is None:
        return None
    name = _operand_type(form, index)
    if name is None or (name[0] == "b" and name != "bf16" and name != "bf16x2"):
        return None
    return None if form.opcode in (*_MOVES, "ld", "st") and name[0] in "us" else name.removesuffix("x2")


def _operand_type(form: Form, index: int) -> str | None:
    """The table of instructions gives an mma's matrices as plain words."""
    product = matrix_form(form)
    if product and index < 4:
        return (product.d, product.a, product.b, product.c)[index]
    access = wmma_access(form)
    if access and index == (1 if access.is_store else 0):
        return access.fragment.type
    return form.operand_type(index)
