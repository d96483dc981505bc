"""Lowering an arithmetic instruction: its operation's expression, wrapped in the modifiers of its operands."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from string import ascii_lowercase
from typing import Any, NamedTuple

from splicer.run.cpu.abi import OpKind
from splicer.run.cpu.routines import Routine
from splicer.run.rdna.instructions import FIRST_VECTOR, NULL, MachineInstruction, MachineOperand
from splicer.run.rdna.lanes import through_dpp
from splicer.run.rdna.operations import NOT_ZERO, Operation, operation_named
from splicer.run.rdna.writer import CannotRun, LaneCode, WaveWriter

_BALLOT = Routine("wave_lanes", "ballot")
_NAME = re.compile(r"\b(?:u?[abcd]|mode|result|byte|signs)\b")
_OUTPUT_EXPONENTS = {1: 1, 2: 2, 3: -1}


class _Variant(NamedTuple):
    """All that an instruction's compiled code depends on. Its operands have lost their registers."""

    name: str
    result: tuple[Any, ...] | None
    sources: tuple[tuple[Any, ...], ...]
    wants_flag: bool
    keeps_other_half: bool
    fields: tuple[tuple[str, int], ...]
    fixed_mode: int
    mode_bits: int
    has_one_nan: bool


def lower_arithmetic(writer: WaveWriter, instruction: MachineInstruction) -> None:
    result = instruction.result
    to = writer.destination(result) if result else ()
    if instruction.partner:
        _lower_pair(writer, instruction, instruction.partner)
    elif result and "exec" in instruction.name:
        _lower_exec_change(writer, instruction, to)
    else:
        _lower(writer, instruction, to)


def _lower_pair(writer: WaveWriter, first: MachineInstruction, second: MachineInstruction) -> None:
    """Both read before either writes."""
    if first.result is None or second.result is None:
        raise CannotRun(f"`{second.name}`" if first.result else "")
    to = writer.destination(first.result)
    is_read = any(source.code == first.result.code for source in second.sources)
    staged = writer.temporary(1) if is_read else to
    _lower(writer, first, staged)
    _lower(writer, second, writer.destination(second.result))
    if is_read:
        writer.copy(to, staged)


def _lower_exec_change(writer: WaveWriter, instruction: MachineInstruction, to: Sequence[int]) -> None:
    """The result goes to EXEC. The destination gets what EXEC was, or with `wrexec` what it is."""
    mask = [writer.program.exec_slot]
    before = writer.temporary(1)
    writer.copy(before, mask, OpKind.SCALAR)
    _lower(writer, instruction, mask)
    writer.copy(to, before if "saveexec" in instruction.name else mask, OpKind.SCALAR)


def _lower(writer: WaveWriter, instruction: MachineInstruction, to: Sequence[int]) -> None:
    result = instruction.result
    flag = instruction.flag if instruction.flag and instruction.flag.code != NULL else None
    is_scalar = instruction.encoding.startswith("SOP") or (result is not None and result.code < FIRST_VECTOR)
    variant = _Variant(
        instruction.name,
        result and _unplaced(result),
        tuple(map(_unplaced, instruction.sources)),
        flag is not None,
        result is not None and result.is_half and not is_scalar,
        tuple(item for item in instruction.fields.items() if item[0] in ("clamp", "omod", "byte", "signs")),
        writer.first_mode & ~writer.mode_bits,
        writer.mode_bits,
        writer.has_one_nan,
    )
    inputs: list[int] = []
    for source in instruction.sources:
        inputs += writer.source(source)
    if instruction["dpp"]:
        inputs[0] = through_dpp(writer, instruction, inputs[0])
    if variant.keeps_other_half:
        inputs += to
    if writer.mode_bits:
        inputs.append(writer.mode)
    bits: Sequence[int] = ()
    if flag:
        bits = writer.destination(flag) if is_scalar else writer.temporary(1)
    writer.compute(_code(variant), [*to, *bits, *inputs], OpKind.SCALAR if is_scalar else OpKind.PLAIN)
    if flag and not is_scalar:
        writer.emit(_BALLOT, [*writer.destination(flag), *bits], OpKind.SCALAR)
    if instruction["dpp"]:
        writer.emit(None, (), OpKind.ALL_ACTIVE)


def _unplaced(operand: MachineOperand) -> tuple[Any, ...]:
    return (0, operand.type, 0, *operand[3:7])


@cache
def _code(variant: _Variant) -> LaneCode:
    operation = operation_named(variant.name)
    if operation is None:
        raise CannotRun
    if variant.has_one_nan and operation.result in ("f16", "f32", "f64"):
        operation = replace(operation, value=f"one_nan_{operation.result}({operation.value})")
    result = MachineOperand(*variant.result) if variant.result else None
    sources = [MachineOperand(*source) for source in variant.sources]
    inputs = ["u64" if source.words == 2 else "u32" for source in sources]
    old = ascii_lowercase[len(inputs)]
    if variant.keeps_other_half:
        inputs.append("u32")
    mode = f"{variant.fixed_mode:#x}"
    if variant.mode_bits:
        mode = f"({ascii_lowercase[len(inputs)]} & {variant.mode_bits:#x} | {mode})"
        inputs.append("u32")
    lower = _Expressions(operation, result, sources, dict(variant.fields), mode)
    outputs = []
    if result:
        planes = [lower.value, lower.unset]
        if result.upper:
            upper = _Expressions(operation, result, list(map(_for_upper_result, sources)), dict(variant.fields), mode)
            planes = [f"halves({lower.value}, {upper.value})", f"halves({lower.unset}, {upper.unset})"]
        elif variant.keeps_other_half:
            merge = "halves({1}, {0})" if result.high else "halves({0}, {1} >> 16)"
            planes = [merge.format(lower.value, old), merge.format(lower.unset, f"u{old}")]
        elif result.is_half:
            planes = [f"(u16)({plane})" for plane in planes]
        outputs.append((planes[0], planes[1], result.words))
    if variant.wants_flag:
        outputs.append((*lower.flag, 1))
    return LaneCode(outputs, inputs)


def _for_upper_result(source: MachineOperand) -> MachineOperand:
    high, negated = source.upper or (False, False)
    return source._replace(high=high, negated=negated)


class _Expressions:
    """An operation's result, its flag and their unset bits, in terms of the loop's inputs."""

    def __init__(
        self,
        operation: Operation,
        result: MachineOperand | None,
        sources: Sequence[MachineOperand],
        fields: dict[str, int],
        mode: str,
    ) -> None:
        self._operation = operation
        self._result = result
        self._fields = fields
        self._names = {"mode": mode, "byte": str(fields.get("byte", 0)), "signs": str(fields.get("signs", 0))}
        self._letters = ascii_lowercase[: len(sources)]
        for letter, source, expected in zip(self._letters, sources, operation.sources, strict=True):
            value = _read(letter, source, modified=True)
            if source.type == "f16" and expected == "f32":
                value = f"f32_of_f16({mode}, {value})"
            self._names[letter] = value
            self._names[f"u{letter}"] = _read(f"u{letter}", source, modified=False)
        self._any_unset = self._spell(" | ".join(f"u{letter}" for letter in self._letters))
        if result:
            self._names["result"] = f"(({_c_type(result)})({self._spell(operation.value or '')}))"

    @property
    def value(self) -> str:
        assert self._result is not None
        type_name = self._result.type
        value = self._names["result"]
        clamps = "clamp" in self._fields
        if type_name[0] != "f":
            if "omod" in self._fields or (clamps and not (self._operation.saturates and self._result.words == 1)):
                raise CannotRun("a modifier on its result")
            return self._saturated(self._result) if clamps else value
        mode = self._names["mode"]
        if "omod" in self._fields:
            value = f"scaled_{type_name}({mode}, {value}, {_OUTPUT_EXPONENTS[self._fields['omod']]})"
        return f"clamp_{type_name}({mode}, {value})" if clamps else value

    @property
    def unset(self) -> str:
        if self._operation.unset is None or "clamp" in self._fields:
            return f"(({self._any_unset}) ? -1 : 0)"
        return f"({self._spell(self._operation.unset)})"

    @property
    def flag(self) -> tuple[str, str]:
        """The bit, and whether it is unset."""
        flag = self._operation.flag or "0"
        if flag == NOT_ZERO:
            unset = f"{self.unset} && !({self._names['result']} & ~{self.unset})"
        elif self._result is None:
            unset = f"{self.unset} != 0"
        else:
            unset = f"({self._any_unset}) != 0"
        return self._spell(flag), unset

    def _saturated(self, result: MachineOperand) -> str:
        exact = self._spell(re.sub(r"\b[abc]\b", r"(s64)\g<0>", self._operation.value or ""))
        least = -(1 << result.bits - 1) if result.type[0] == "i" else 0
        return f"clamp({exact}, {least}ll, {least + (1 << result.bits) - 1}ll)"

    def _spell(self, text: str) -> str:
        return _NAME.sub(lambda name: self._names[name[0]], text)


def _c_type(operand: MachineOperand) -> str:
    return f"{'s' if operand.type[0] == 'i' else 'u'}{max(32, operand.bits)}"


def _read(word: str, source: MachineOperand, *, modified: bool) -> str:
    """A source's value from its register's. A 16-bit one is extended to a word."""
    if source.type == "mask":
        return f"({word} >> (u32)l & 1)"
    if source.bits == 16:
        word = f"({word} >> 16)" if source.high else f"({word} & 0xffff)"
    sign = f"{1 << source.bits - 1:#x}u"
    if modified and source.absolute:
        word = f"({word} & ~{sign})"
    if modified and source.negated:
        word = f"({word} ^ {sign})"
    return f"((s{source.bits}){word})" if source.type[0] == "i" else word
