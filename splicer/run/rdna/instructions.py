"""A decoded instruction of machine code, and its text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

# Operand codes. Scalar registers lie below FIRST_CONSTANT.
VCC = 106
TTMP = 108
NULL = 124
M0 = 125
EXEC = 126
FIRST_CONSTANT = 128
SHARED_BASE = 235
PRIVATE_BASE = 237
SCC = 253
LITERAL = 255
FIRST_VECTOR = 256

INLINE_INTEGERS = {128 + value: value for value in range(65)} | {192 + size: -size for size in range(1, 17)}
INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532), 240))
_NAMES = {
    VCC: "vcc_lo",
    VCC + 1: "vcc_hi",
    NULL: "null",
    M0: "m0",
    EXEC: "exec_lo",
    EXEC + 1: "exec_hi",
    SHARED_BASE: "src_shared_base",
    PRIVATE_BASE: "src_private_base",
    SCC: "scc",
}


@cache
def type_bits(type_name: str) -> int:
    return 32 if type_name == "mask" else int(re.sub(r"\D", "", type_name))


class MachineOperand(NamedTuple):
    """In a packed instruction, `high` and `negated` are for the lower result, and `upper` holds both for the other."""

    code: int
    type: str = "b32"
    literal: int = 0
    high: bool = False  # a 16-bit value is the upper half of its register
    negated: bool = False
    absolute: bool = False
    upper: tuple[bool, bool] | None = None
    is_implicit: bool = False

    @property
    def bits(self) -> int:
        return type_bits(self.type)

    @property
    def words(self) -> int:
        return (type_bits(self.type) + 31) // 32

    @property
    def is_half(self) -> bool:
        return self.upper is None and type_bits(self.type) == 16

    def __str__(self) -> str:
        text = self._bare()
        if self.high and self.is_half:
            text += ".h"
        if self.absolute:
            text = f"|{text}|"
        return f"-{text}" if self.negated else text

    def _bare(self) -> str:
        if self.code == LITERAL:
            return hex(self.literal)
        if self.code in _NAMES:
            return _NAMES[self.code]
        if FIRST_CONSTANT <= self.code < FIRST_VECTOR:
            return str((INLINE_INTEGERS | INLINE_FLOATS).get(self.code, f"operand{self.code}"))
        if self.code >= FIRST_VECTOR:
            prefix, number = "v", self.code - FIRST_VECTOR
        else:
            prefix, number = ("ttmp", self.code - TTMP) if self.code >= TTMP else ("s", self.code)
        return f"{prefix}{number}" if self.words == 1 else f"{prefix}[{number}:{number + self.words - 1}]"


NOTHING = MachineOperand(NULL, is_implicit=True)


@dataclass(eq=False, slots=True)
class MachineInstruction:
    """What some words mean, wherever they stand. An opcode that the executor does not know has no operands."""

    name: str
    encoding: str
    words: tuple[int, ...]
    result: MachineOperand | None = None
    flag: MachineOperand | None = None  # where a comparison or a carry goes
    sources: tuple[MachineOperand, ...] = ()
    fields: Mapping[str, int] = field(default_factory=dict)  # offsets and modifiers; those that are 0 are left out
    partner: "MachineInstruction | None" = None  # the second of a dual pair

    @property
    def size(self) -> int:
        return 4 * len(self.words)

    @property
    def operands(self) -> list[MachineOperand]:
        return [operand for operand in (self.result, self.flag, *self.sources) if operand]

    def __getitem__(self, name: str) -> int:
        return self.fields.get(name, 0)

    def __str__(self) -> str:
        operands = ", ".join(str(operand) for operand in self.operands if not operand.is_implicit)
        parts = [self.name, operands, *(f"{name}:{value}" for name, value in self.fields.items())]
        if self.partner:
            parts += ["::", str(self.partner)]
        return " ".join(filter(None, parts))
