"""Naming values by how they are computed, so that a name means the same in two builds of a kernel.

A name ignores register numbers, copies, the order of independent instructions and of commuting operands.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache, cached_property

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.ptx import TYPE_BITS, Address, Effect, Form, Immediate, Instruction, Operand, Register, Target, Variable

# Where a value comes from: an instruction and the index of its result, or a constant, an id or an address.
Producer = tuple[Instruction, int] | Operand
Name = frozenset[Hashable]

_COMMUTING = frozenset(("add", "mul", "mad", "fma", "and", "or", "xor", "min", "max"))
_SIGN_MATTERS_NOT = re.compile(r"(?:add|sub|shl|mul\.lo|mad\.lo|setp\.eq|setp\.ne)\.[bus]\d+|(?:mov|selp|st)\..*")
_LOOP_ROUNDS = 3
_SEEN_OUTSIDE = Effect.STORE | Effect.IMAGE_WRITE | Effect.BARRIER | Effect.CALL


class Dataflow:
    """One kernel's values, seen through its copies."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.instructions = [instruction for block in kernel.flow.order for instruction in block.instructions]
        self._origins: dict[Hashable, frozenset[Producer]] = {}

    def origins(self, register: Register, position: int, inside: range | None = None) -> frozenset[Producer]:
        """With `inside`, a value from outside those positions has as its origin the register that brings it in."""
        reaching = self.kernel.definitions.reaching
        key = (register, inside, *reaching(register, position))
        if key not in self._origins:
            found: set[Producer] = set()
            pending = [(register, position)]
            seen = set()
            for held, at in pending:
                for writer in reaching(held, at):
                    source = writer.atoms[-1] if always_copies(writer) else (writer, writer.writes.index(held))
                    if inside is not None and writer.position not in inside:
                        found.add(held)
                    elif not isinstance(source, Register):
                        found.add(source)
                    elif writer not in seen:
                        seen.add(writer)
                        pending.append((source, writer.position))
            self._origins[key] = frozenset(found)
        return self._origins[key]

    def uses(self, register: Register, position: int) -> Iterator[tuple[Instruction, int]]:
        """The instructions that may read what `register` holds before `position`, each with the operand's place."""
        reaching = self.kernel.definitions.reaching
        pending = [(register, set(reaching(register, position)))]
        seen = set()
        for held, writers in pending:
            for reader in self._readers.get(held, ()):
                if reader in seen or writers.isdisjoint(reaching(held, reader.position)):
                    continue
                if always_copies(reader):
                    seen.add(reader)
                    pending.append((reader.writes[0], {reader}))
                    continue
                for slot, atom in enumerate([*reader.atoms[reader.shape.written :], reader.guard]):
                    if atom is held:
                        yield reader, 0 if slot == 1 and reader.form.opcode in _COMMUTING else slot

    @cached_property
    def variables(self) -> dict[Variable, Hashable]:
        """A variable's name holds its kernel's, and is mangled variously, so it goes by its kind and rank instead."""
        names: dict[Variable, Hashable] = dict(self.kernel.function.parameter_offsets)
        used: set[Variable] = set()
        for instruction in self.instructions:
            used.update(atom for atom in instruction.atoms if type(atom) is Variable and atom not in names)
        counts: Counter[Hashable] = Counter()
        for variable in sorted(used, key=lambda variable: (variable.span.start, variable.name)):
            kind = (variable.space, variable.size)
            counts[kind] += 1
            names[variable] = (kind, counts[kind])
        return names

    @cached_property
    def _readers(self) -> dict[Register, list[Instruction]]:
        readers: dict[Register, list[Instruction]] = {}
        for instruction in self.instructions:
            for register in dict.fromkeys(instruction.reads):
                readers.setdefault(register, []).append(instruction)
        return readers


class ValueNames:
    """Names for a kernel's values. Those made with one `table` can be compared.

    `given` may name an instruction's results outright. With `addresses` false, where a load or store goes is left out.
    With `inside`, only those positions are named, in terms of `inputs`.
    """

    def __init__(
        self,
        flow: Dataflow,
        table: dict[Hashable, int],
        given: Callable[[Instruction], Hashable | None] = lambda _: None,
        *,
        addresses: bool = True,
        inside: range | None = None,
        inputs: Mapping[Register, Hashable] | None = None,
    ) -> None:
        self._flow = flow
        self._addresses = addresses
        self._inside = inside
        self._inputs = inputs or {}
        self.of_instruction: dict[Instruction, int] = {}
        self._results: dict[Instruction, Hashable] = {}
        self._looked_ahead = False
        chosen = [i for i in flow.instructions if not always_copies(i) and (inside is None or i.position in inside)]
        # A value that comes round a loop is named as the round before left it, which tells apart loops that differ.
        for _ in range(_LOOP_ROUNDS):
            for instruction in chosen:
                number = self.of_instruction[instruction] = table.setdefault(self._describe(instruction), len(table))
                self._results[instruction] = given(instruction) or number
            if not self._looked_ahead:
                break

    def of_register(self, register: Register, position: int) -> Name:
        return frozenset(map(self._of_origin, self._flow.origins(register, position, self._inside)))

    def _describe(self, instruction: Instruction) -> Hashable:
        form = instruction.form
        at = instruction.position
        guard = instruction.guard
        atoms = instruction.atoms[instruction.shape.written :]
        pattern = instruction.shape.pattern
        offsets: list[int] = []
        if "[" in pattern:
            is_shown = self._addresses or form.space == "param"
            atoms = []
            pattern = ""
            sources = instruction.operands[1:] if instruction.shape.written else instruction.operands
            for operand in sources:
                if not isinstance(operand, Address):
                    atoms += operand.leaves()
                elif is_shown:
                    atoms += operand.leaves()
                    offsets.append(operand.offset)
        parts = [self.of_register(a, at) if type(a) is Register else frozenset([self._of_origin(a)]) for a in atoms]
        leading = frozenset(parts[:2]) if form.opcode in _COMMUTING else tuple(parts[:2])
        condition = guard and (self.of_register(guard, at), instruction.negated)
        return spelling(form), pattern, leading, *parts[2:], *offsets, condition

    def _of_origin(self, origin: Producer) -> Hashable:
        if isinstance(origin, tuple):
            instruction, index = origin
            if instruction not in self._results:
                self._looked_ahead = True
            return self._results.get(instruction), index
        if isinstance(origin, Immediate):
            return "number", origin.value
        if isinstance(origin, Variable):
            return "variable", self._flow.variables[origin]
        if isinstance(origin, Register):
            return "input", self._inputs.get(origin)
        return "label" if isinstance(origin, Target) else str(origin)


def always_copies(instruction: Instruction) -> bool:
    return instruction.is_copy and instruction.guard is None


@cache
def is_landmark(form: Form) -> bool:
    """Compilers keep these. Integer arithmetic, moves, parameter loads and branches they reshape freely."""
    if form.opcode in ("mov", "selp", "setp") or form.space == "param" or form.effects & (Effect.BRANCH | Effect.EXIT):
        return False
    return form.effects is not Effect.NONE or any(name[0] in "fet" or name.startswith("bf") for name in form.types)


@cache
def spelling(form: Form) -> str:
    """The form, less the choices of type that change nothing."""
    is_whole_load = form.opcode == "ld" and all(TYPE_BITS[name] >= 32 for name in form.types)
    if not is_whole_load and not _SIGN_MATTERS_NOT.fullmatch(form.text):
        return form.text
    return ".".join(f"b{TYPE_BITS[word]}" if word in form.types else word for word in form.text.split("."))


def behaviour(
    flow: Dataflow,
    span: Range,
    live_in: Iterable[Register],
    live_out: Iterable[Register],
    table: dict[Hashable, int],
    *,
    in_full: bool,
) -> Hashable:
    """A cut's results and effects in terms of its input words: what a hand-written body stands for.

    Unless `in_full`, addresses, branches and order are left out.
    """
    inputs = {register: word for word, register in enumerate(live_in)}
    names = ValueNames(flow, table, addresses=in_full, inside=range(span.start, span.end), inputs=inputs)
    wanted = _SEEN_OUTSIDE | Effect.LOAD | Effect.BRANCH | Effect.EXIT if in_full else _SEEN_OUTSIDE
    effects = [name for instruction, name in names.of_instruction.items() if instruction.form.effects & wanted]
    results = tuple(names.of_register(register, span.continuation) for register in live_out)
    return results, tuple(effects) if in_full else frozenset(Counter(effects).items())
