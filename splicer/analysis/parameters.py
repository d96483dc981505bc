"""The fields of its parameters that an entry reads, and what it does with each.

PTX says only how wide a field is, so the rest is told from where its value goes. That is a guess for a person to
check, and nothing that is built may rest on it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from splicer.analysis.addresses import Addresses
from splicer.analysis.calls import called_functions
from splicer.analysis.flow import reach
from splicer.analysis.kernel import Kernel
from splicer.ptx import TYPE_BITS, Address, Effect, Instruction, Operand, Register, Symbol, Variable, elements

_POINTER_BYTES = 8
_COPIES = ("mov", "selp", "shfl", "cvta")
# The sources through which a pointer stays one.
_OFFSETS = {"add": (0, 1), "sub": (0,), "mad": (2,), "and": (0, 1), "or": (0, 1), "xor": (0, 1)}
# How a pointer that is not aligned is put together from its pieces.
_JOINS = ("mov", "cvt", "shl", "or", "prmt", "bfi")
_SCALES = ("mul", "mad", "shl", "div", "rem", "neg")
IMAGE_EFFECTS = Effect.IMAGE_READ | Effect.IMAGE_WRITE


@dataclass(eq=False)
class ParameterField:
    """`kind` is pointer, handle or number. `uses` are a number's readers, and the others' accesses."""

    parameter: Variable
    offset: int
    type: str
    line: int
    registers: list[Register]
    kind: str = "number"
    uses: list[Instruction] = field(default_factory=list)
    is_doubtful: bool = False  # it is added to another such pointer, so one of them is an offset

    @property
    def size(self) -> int:
        return TYPE_BITS[self.type] // 8

    def overlaps(self, other: "ParameterField") -> bool:
        is_apart = self.offset >= other.offset + other.size or other.offset >= self.offset + self.size
        return self.parameter is other.parameter and not is_apart


class Readers:
    """Who reads each register, in an entry and the functions that it calls. Order is ignored, as PTX is nearly SSA."""

    def __init__(self, kernel: Kernel) -> None:
        self.instructions = list(kernel.body.instructions)
        for function in called_functions(kernel.module, kernel.body.instructions):
            self.instructions += function.body.instructions
        self._readers: dict[Operand, list[Instruction]] = {}
        self._passed_to: dict[Operand, list[Operand]] = {}
        for instruction in self.instructions:
            for register in dict.fromkeys(instruction.reads):
                self._readers.setdefault(register, []).append(instruction)
            for source, target in _handovers(kernel, instruction):
                self._passed_to.setdefault(source, []).append(target)

    def of(self, holders: Iterable[Operand]) -> list[Instruction]:
        found: set[Instruction] = set()
        for holder in holders:
            found.update(self._readers.get(holder, ()))
        return sorted(found, key=lambda instruction: instruction.start)

    def copies(self, registers: Iterable[Operand], also: tuple[str, ...] = ()) -> set[Operand]:
        """All that the value is moved to, by a copy or by one of the opcodes `also`."""

        def onward(holder: Operand) -> list[Operand]:
            targets = list(self._passed_to.get(holder, ()))
            for reader in self._readers.get(holder, ()):
                if reader.form.opcode in (*_COPIES, *also) and _carries(reader, holder):
                    targets += [register for register in reader.writes if register.type != "pred"]
            return targets

        return reach(registers, onward)


class Parameters:
    """`unresolved` has, for a parameter, an instruction that reads it at a place that only the run decides."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.readers = Readers(kernel)
        self.unresolved: dict[Variable, Instruction] = {}
        loaded = self._loaded_fields()
        fields = [*loaded, *self._joined_fields(loaded)]
        self._find_pointers([each for each in fields if each.size == _POINTER_BYTES])
        self.fields: list[ParameterField] = []
        for each in sorted(fields, key=lambda each: (each.kind == "number", -each.size)):
            if not any(map(each.overlaps, self.fields)):
                self.fields.append(each)
            if each.kind == "number":
                each.uses = self.readers.of(self.readers.copies(each.registers))
        self.fields.sort(key=lambda each: (kernel.function.parameter_offsets[each.parameter], each.offset))

    def _loaded_fields(self) -> list[ParameterField]:
        addresses = Addresses(self.kernel)
        own = self.kernel.function.parameter_offsets
        found: dict[tuple[Variable, int, int], ParameterField] = {}
        for instruction in self.kernel.body.instructions:
            form = instruction.form
            if form.opcode not in ("ld", "st") or form.space not in ("param", "generic") or not form.types:
                continue
            target, source = instruction.operands[:2]
            traced = addresses.trace(source, instruction.position)
            parameter = traced.root
            if not isinstance(parameter, Variable) or parameter not in own:
                continue
            if form.opcode == "st" or not traced.offsets or traced.varies_with or len(set(traced.offsets)) > 1:
                self.unresolved.setdefault(parameter, instruction)
                continue
            size = TYPE_BITS[form.types[0]] // 8
            for index, register in enumerate(elements(target)):
                offset = traced.offsets[0] + index * size
                is_inside = 0 <= offset <= parameter.size - size
                if is_inside and isinstance(register, Register) and self.readers.of([register]):
                    first = ParameterField(parameter, offset, form.types[0], instruction.line, [])
                    found.setdefault((parameter, offset, size), first).registers.append(register)
        return list(found.values())

    def _joined_fields(self, loaded: list[ParameterField]) -> list[ParameterField]:
        """Those that are loaded in pieces. The pieces stay unless the whole turns out to be a pointer or a handle."""
        pieces: dict[Register, set[ParameterField]] = {}
        for each in loaded:
            if each.size < _POINTER_BYTES:
                pieces |= {register: {each} for register in each.registers}
        joined = []
        for instruction in self.kernel.body.instructions:
            sources = instruction.reads
            if instruction.form.opcode not in _JOINS or not sources or any(r not in pieces for r in sources):
                continue
            parts: set[ParameterField] = set().union(*(pieces[register] for register in sources))
            pieces |= dict.fromkeys(instruction.writes, parts)
            wide = [register for register in instruction.writes if register.bits == 64]
            if wide and _are_one_pointer(parts):
                first = min(parts, key=lambda part: part.offset)
                joined.append(ParameterField(first.parameter, first.offset, "u64", first.line, wide))
        self._find_pointers(joined)
        return [each for each in joined if each.kind != "number"]

    def _find_pointers(self, wide: list[ParameterField]) -> None:
        holders = {each: self.readers.copies(each.registers, tuple(_OFFSETS)) for each in wide}
        candidates = []
        for each in wide:
            each.uses = [i for i in self.readers.of(holders[each]) if not holders[each].isdisjoint(_bases(i))]
            if any(use.form.effects & IMAGE_EFFECTS for use in each.uses):
                each.kind = "handle"
            elif self._is_converted(each) or (each.uses and not self._is_scaled(each)):
                candidates.append(each)
        for each in candidates:
            others = [other for other in candidates if other is not each and self._are_added(each, other, holders)]
            if self._is_converted(each) or not any(self._is_surely_pointer(other, each) for other in others):
                each.kind = "pointer"
                each.is_doubtful = not all(self._is_surely_pointer(each, other) for other in others)

    def _is_converted(self, each: ParameterField) -> bool:
        readers = self.readers.of(self.readers.copies(each.registers))
        return any(reader.form.opcode == "cvta" and reader.form.space == "global" for reader in readers)

    def _is_scaled(self, each: ParameterField) -> bool:
        copies = self.readers.copies(each.registers)
        scalings = (reader for reader in self.readers.of(copies) if reader.form.opcode in _SCALES)
        return any(not copies.isdisjoint(scaling.operands[1:3]) for scaling in scalings)

    def _is_surely_pointer(self, each: ParameterField, added: ParameterField) -> bool:
        """An address that needs nothing of `added` has its base in `each`."""
        return self._is_converted(each) or set(each.uses) > set(added.uses)

    def _are_added(
        self, first: ParameterField, second: ParameterField, holders: dict[ParameterField, set[Operand]]
    ) -> bool:
        if set(first.uses).isdisjoint(second.uses):
            return False
        for reader in self.readers.of(holders[first]):
            if reader.form.opcode == "add":
                left, right = reader.operands[1:3]
                for one, other in ((left, right), (right, left)):
                    if one in holders[first] and other in holders[second]:
                        return True
        return False


def _are_one_pointer(parts: set[ParameterField]) -> bool:
    covered: set[tuple[Variable, int]] = set()
    for part in parts:
        covered.update((part.parameter, part.offset + byte) for byte in range(part.size))
    first = min(parts, key=lambda part: part.offset)
    return covered == {(first.parameter, first.offset + byte) for byte in range(_POINTER_BYTES)}


def _carries(reader: Instruction, holder: Operand) -> bool:
    opcode = reader.form.opcode
    sources = reader.operands[1:]
    if opcode in _OFFSETS:
        sources = tuple(source for index, source in enumerate(sources) if index in _OFFSETS[opcode])
    return any(holder in source.leaves() for source in sources)


def _bases(instruction: Instruction) -> list[Operand]:
    """What its addresses in global memory, or its image, are counted from."""
    form = instruction.form
    if form.spaces and "global" not in form.spaces:
        return []
    addresses = [operand.base for operand in instruction.operands if isinstance(operand, Address)]
    if len(form.spaces) == len(addresses) > 1:  # a copy names a space for each
        return [base for base, space in zip(addresses, form.spaces, strict=True) if space == "global"]
    return addresses


def _handovers(kernel: Kernel, instruction: Instruction) -> Iterator[tuple[Operand, Operand]]:
    """The steps by which an argument gets from a caller's register to a callee's."""
    form = instruction.form
    if form.opcode in ("ld", "st") and form.space == "param":
        variables = [atom for atom in instruction.atoms if isinstance(atom, Variable)]
        for variable in variables:
            if form.opcode == "st":
                yield from ((register, variable) for register in instruction.reads)
            else:
                yield from ((variable, register) for register in instruction.writes)
    elif form.opcode == "call":
        atoms = instruction.atoms
        for index, atom in enumerate(atoms):
            if isinstance(atom, Symbol) and atom.name in kernel.module.functions:
                yield from zip(atoms[index + 1 :], kernel.module.functions[atom.name].body.parameters, strict=False)
