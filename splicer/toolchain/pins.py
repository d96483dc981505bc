"""Keeping AMD's code generator from changing what optimised IR means.

A pin is an empty piece of inline assembly that hands a value on in its own vector register. It is no instruction, and
needs no assembler, but no pattern can match across it. Pins go into the IR, not the headers, so that they reach every
body however it was written, and so that the optimiser has first seen through everything that it can.
"""

import re
from dataclasses import dataclass

_VALUE = r'%(?:[-\w$.]+|"[^"]*")'
_TYPE = r"<\d+ x \w+>|half|float|double|i\d+"
_FUNCTION = re.compile(r"^define .*?^}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(
    rf"  (?P<result>{_VALUE}) = (?:tail )?(?P<opcode>\w+) (?:\w+(?:\([^)]*\))? )*?(?P<type>{_TYPE}) "
    r"(?:@llvm\.(?P<intrinsic>[\w.]+)\((?P<arguments>.*)\)|(?P<operands>[^!]*))"
)
_OPERAND = re.compile(rf'(?:{_VALUE}|<[^>]*>|[^,"])+')
_ZERO = re.compile(r"\b(?:0\.0+e\+00|0xH[08]000|zeroinitializer)\b")

_SINKING = ("amdgcn.wmma.", "amdgcn.swmmac.", "amdgcn.permlane", "amdgcn.mov.dpp8")
_EXTREMES = ("minnum.", "maxnum.")
_MOVES = ("fneg", "extractelement", "insertelement", "shufflevector", "bitcast")
_DIVISIONS = ("udiv", "sdiv", "urem", "srem")


@dataclass(frozen=True)
class _Operation:
    result: str
    name: str  # an opcode, or an intrinsic's name after `llvm.`
    type: str
    operands: list[str]


def with_pins(ir: str) -> str:
    """The same module, with a pin wherever the code generator is known to go wrong."""
    return _FUNCTION.sub(lambda function: _pin_function(function[0]), ir)


def _pin_function(text: str) -> str:
    lines = text.split("\n")
    operations = [_read(line) for line in lines]
    makers = {operation.result: operation for operation in operations if operation}
    pinned: list[str] = []
    for line, operation in zip(lines, operations, strict=True):
        pinned += _pin_line(line, operation, makers) if operation else [line]
    return "\n".join(pinned)


def _pin_line(line: str, operation: _Operation, makers: dict[str, _Operation]) -> list[str]:
    # LLVM's own fence fails to compile on a value that all lanes share: "illegal VGPR to SGPR copy".
    if operation.name == "arithmetic.fence.f32":
        return [_pin(operation.result, operation.type, operation.operands[0])]
    # These sink into a divergent branch that alone uses their result, and there read lanes that were never written.
    if operation.name.startswith(_SINKING):
        return _pin_result(line, operation, is_convergent=True)
    if _may_subtract_from_zero(operation):
        return _pin_result(line, operation)
    if _may_be_median_at_zero(operation):
        inner = [operand for operand in operation.operands if _is_other_extreme(operand, operation, makers)]
        return _pin_operands(line, operation, inner)
    if _may_divide_as_floats(operation):
        return _pin_operands(line, operation, operation.operands[1:])
    return [line]


def _may_subtract_from_zero(operation: _Operation) -> bool:
    """`0 - x` becomes the modifier `-x` of the next instruction, which turns +0 into -0.

    Any variable may prove to be 0, or a negation, once the body is inlined into its kernel.
    """
    if operation.name == "fsub":
        return _may_be_zero(operation.operands[0])
    if operation.name == "fadd":
        return all(map(_may_be_zero, operation.operands))
    return operation.name.startswith(("fma.", "fmuladd.")) and _may_be_zero(operation.operands[2])


def _may_be_median_at_zero(operation: _Operation) -> bool:
    """`min(max(x, a), b)` becomes a median, which does not put -0 below +0."""
    return operation.name.startswith(_EXTREMES) and all(map(_may_be_zero, operation.operands))


def _may_divide_as_floats(operation: _Operation) -> bool:
    """Integers known to fit in 24 bits are divided in f32, where a quotient just short of a whole number rounds up."""
    return operation.name in _DIVISIONS and operation.type in ("i32", "i64") and operation.operands[1].startswith("%")


def _may_be_zero(operand: str) -> bool:
    return operand.startswith("%") or bool(_ZERO.search(operand))


def _is_other_extreme(operand: str, outer: _Operation, makers: dict[str, _Operation]) -> bool:
    """A chain of minima alone, or of maxima, is merged rightly."""
    if operand not in makers or makers[operand].name == outer.name:
        return False
    pending, seen = [operand], set()
    while pending:
        maker = makers.get(pending.pop())
        if maker is None or maker.result in seen:
            continue
        if maker.name.startswith(_EXTREMES):
            return True
        seen.add(maker.result)
        pending += maker.operands if maker.name in _MOVES else []
    return False


def _pin_result(line: str, operation: _Operation, *, is_convergent: bool = False) -> list[str]:
    loose = _named("loose", operation.result)
    pin = _pin(operation.result, operation.type, loose)
    return [line.replace(operation.result, loose, 1), f"{pin} convergent" if is_convergent else pin]


def _pin_operands(line: str, operation: _Operation, operands: list[str]) -> list[str]:
    pins = []
    for index, operand in enumerate(operands):
        name = _named(f"pinned{index}", operation.result)
        pins.append(_pin(name, operation.type, operand))
        line = re.sub(rf"{re.escape(operand)}(?=[,)]|$)", name.replace("\\", r"\\"), line)
    return [*pins, line]


def _pin(result: str, type_name: str, value: str) -> str:
    return f'  {result} = call {type_name} asm "", "=v,0"({type_name} {value}) nounwind willreturn memory(none)'


def _named(role: str, value: str) -> str:
    return '%"{}.{}"'.format(role, value[1:].strip('"'))


def _read(line: str) -> _Operation | None:
    found = _INSTRUCTION.match(line)
    if found is None:
        return None
    operands = [_value_in(text) for text in _OPERAND.findall(found["arguments"] or found["operands"] or "")]
    return _Operation(found["result"], found["intrinsic"] or found["opcode"], found["type"], operands)


def _value_in(operand: str) -> str:
    """An operand without its type and attributes."""
    found = re.search(rf"{_VALUE}|(?:<[^>]*>|\S+)\s*$", operand)
    return found[0].strip() if found else ""
