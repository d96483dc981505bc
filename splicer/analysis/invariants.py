"""Values that derive only from ids, constants and parameters, and so can be worked out again anywhere."""

from dataclasses import dataclass

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.ptx import Effect, Instruction, Operand, Register, Special, Symbol, Target, Variable, is_float

# Beyond this many instructions, passing the word is cheaper than recomputing it.
MOST_STEPS = 24
_OPCODES = frozenset(
    ["mov", "add", "sub", "mul", "mad", "neg", "abs", "min", "max", "shl", "shr",
     "and", "or", "xor", "not", "bfe", "bfi", "selp", "setp", "cvt", "cvta"]
)  # fmt: skip
IDS = frozenset(["%laneid", *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz")])


@dataclass(frozen=True, eq=False)
class Invariant:
    """An instruction whose result never changes during a thread's life, and where each register it reads comes from."""

    instruction: Instruction
    inputs: dict[Register, "Invariant"]
    earlier: tuple["Invariant", ...]  # all that it rests on, each after its own inputs

    @property
    def steps(self) -> tuple["Invariant", ...]:
        return (*self.earlier, self)

    @property
    def variables(self) -> list[Variable]:
        atoms = (atom for step in self.steps for atom in step.instruction.atoms)
        return [atom for atom in atoms if isinstance(atom, Variable)]


class Invariants:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._top = Range.whole(kernel).start
        self._known: dict[Instruction, Invariant | None] = {}

    def of(self, register: Register, position: int, depth: int = 0) -> Invariant | None:
        """How to recompute what `register` holds before `position`, if that is possible and cheap."""
        instruction = self.kernel.definitions.only(register, position)
        if instruction is None or depth > MOST_STEPS:
            return None
        if instruction not in self._known:
            self._known[instruction] = None  # a value that feeds itself is no invariant
            self._known[instruction] = self._derive(instruction, depth)
        return self._known[instruction]

    def _derive(self, instruction: Instruction, depth: int) -> Invariant | None:
        form = instruction.form
        is_arithmetic = form.opcode in _OPCODES and form.effects is Effect.NONE
        if not (is_arithmetic or (form.opcode == "ld" and form.space == "param")):
            return None
        if form.opcode not in ("mov", "ld") and any(map(is_float, form.types)):
            return None
        if "b128" in form:  # a body holds it as several values
            return None
        if form.vector > 1 and Special in map(type, instruction.atoms):  # `%tid` in full has no legal spelling
            return None
        if not all(map(self._is_available, instruction.atoms)):
            return None
        inputs = {}
        for register in instruction.reads:
            source = self.of(register, instruction.position, depth + 1)
            if source is None:
                return None
            inputs[register] = source
        earlier = tuple(dict.fromkeys(step for source in inputs.values() for step in source.steps))
        return Invariant(instruction, inputs, earlier) if len(earlier) < MOST_STEPS else None

    def _is_available(self, atom: Operand) -> bool:
        if isinstance(atom, Special):
            return atom.name in IDS
        if isinstance(atom, Variable):  # visible all through the kernel, and not a call's argument
            return atom.declared_at < (0 if atom.space == "param" else self._top)
        return not isinstance(atom, Symbol | Target)
