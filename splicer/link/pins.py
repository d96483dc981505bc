"""Keeping AMD's code generator from changing what optimised IR means.

A pin is an empty piece of inline assembly that hands a value on in its own vector register. It is no instruction, and
needs no assembler, but no pattern can match across it. Pins go into the IR, not the headers, so that they reach every
body however it was written, and so that the optimiser has first seen through everything that it can.
"""

import re
from dataclasses import dataclass

from splicer.link.waits import with_firm_waits
from splicer.support.gpus import Gpu

_VALUE = r'%(?:[-\w$.]+|"[^"]*")'
_SCALAR = r"half|float|double|i\d+"
_TYPE = rf"<\d+ x (?:{_SCALAR})>|{_SCALAR}"
_FUNCTION = re.compile(r"^define .*?^}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(
    rf"  (?P<result>{_VALUE}) = (?:tail )?(?P<opcode>\w+) (?:\w+(?:\([^)]*\))? )*?(?P<type>{_TYPE}) "
    r"(?:@llvm\.(?P<intrinsic>[\w.]+)\((?P<arguments>.*)\)|(?P<operands>[^!]*))"
)
_OPERAND = re.compile(rf'(?:{_VALUE}|<[^>]*>|[^,"])+')
_ZERO = re.compile(r"\b(?:0\.0+e\+00|0xH[08]000|zeroinitializer)\b")

_FENCE = "arithmetic.fence.f32"
_ASSEMBLY = "asm"
_SINKING = ("amdgcn.wmma.", "amdgcn.swmmac.", "amdgcn.permlane", "amdgcn.mov.dpp8")
_FP8_PAIRS = "amdgcn.cvt.pk.f32."
_EXTREMES = ("minnum.", "maxnum.")
_MOVES = ("fneg", "extractelement", "insertelement", "shufflevector", "bitcast")
_DIVISIONS = ("udiv", "sdiv", "urem", "srem")
_BIT_PICKERS = ("and", "or", "lshr", "ashr", "fsh", "bswap")
_BIT_PICKERS_OF_AMD = ("amdgcn.perm", "amdgcn.ubfe", "amdgcn.sbfe", "amdgcn.workitem")
_RESIZES = ("zext", "sext", "trunc", "freeze")
# Vectors that one pin can hold.
_VECTOR_LENGTHS = (2, 4, 8, 16)
_VECTOR_ITEMS = ("half", "float", "i16", "i32")


@dataclass(frozen=True)
class _LlvmOperation:
    result: str
    name: str  # an opcode, or an intrinsic's name after `llvm.`
    type: str
    operands: list[str]


def with_pins(ir: str, gpu: Gpu) -> str:
    """The same module, with a pin or a wait wherever the code generator is known to go wrong."""
    return _FUNCTION.sub(lambda function: with_firm_waits(_pin_function(function[0]), gpu), ir)


def _pin_function(text: str) -> str:
    lines = text.split("\n")
    operations = [_read(line) for line in lines]
    makers = {operation.result: operation for operation in operations if operation}
    pinned: list[str] = []
    for line, operation in zip(lines, operations, strict=True):
        pinned += _pin_line(line, operation, makers) if operation else [line]
    return "\n".join(pinned)


def _pin_line(line: str, operation: _LlvmOperation, makers: dict[str, _LlvmOperation]) -> list[str]:
    # LLVM's own fence fails to compile on a value that all lanes share: "illegal VGPR to SGPR copy".
    if operation.name == _FENCE:
        return _pin(operation.result, operation.type, operation.operands[0])
    # These sink into a divergent branch that alone uses their result, and there read lanes that were never written.
    if operation.name.startswith(_SINKING):
        return _pin_result(line, operation, is_convergent=True)
    if _may_subtract_from_zero(operation) and not _is_opaque_fma(operation, makers):
        return _pin_result(line, operation)
    if _may_be_median_at_zero(operation):
        inner = [operand for operand in operation.operands if _is_other_extreme(operand, operation, makers)]
        return _pin_operands(line, operation, inner)
    if _may_divide_as_floats(operation):
        return _pin_operands(line, operation, operation.operands[1:])
    if _may_join_dot_product(operation, makers):
        return _pin_result(line, operation)
    if _narrows_product(operation, makers):
        return _pin_operands(line, operation, operation.operands[:1])
    # A word that proves to be a constant is cut to 16 bits, and then encoded as if it were an f16.
    if operation.name.startswith(_FP8_PAIRS):
        return _pin_codes(line, operation)
    return [line]


def _may_subtract_from_zero(operation: _LlvmOperation) -> bool:
    """`0 - x` becomes the modifier `-x` of the next instruction, which turns +0 into -0.

    Any variable may prove to be 0, or a negation, once the body is inlined into its kernel.
    """
    if operation.name == "fsub":
        return _may_be_zero(operation.operands[0])
    if operation.name == "fadd":
        return all(map(_may_be_zero, operation.operands))
    return operation.name.startswith(("fma.", "fmuladd.")) and _may_be_zero(operation.operands[2])


def _is_opaque_fma(operation: _LlvmOperation, makers: dict[str, _LlvmOperation]) -> bool:
    """A fenced addend never proves to be 0, nor a factor from assembly -1.

    The headers count on the first kind becoming one `v_fma_mix`, and on two of the second issuing as a pair.
    """
    if not operation.name.startswith("fma."):
        return False
    *factors, addend = map(makers.get, operation.operands)
    return (addend is not None and addend.name == _FENCE) or all(_is_from_assembly(each, makers) for each in factors)


def _is_from_assembly(maker: _LlvmOperation | None, makers: dict[str, _LlvmOperation]) -> bool:
    while maker and maker.name in ("extractelement", "bitcast"):
        maker = makers.get(maker.operands[0])
    return maker is not None and maker.name == _ASSEMBLY


def _may_be_median_at_zero(operation: _LlvmOperation) -> bool:
    """`min(max(x, a), b)` becomes a median, which does not put -0 below +0."""
    return operation.name.startswith(_EXTREMES) and all(map(_may_be_zero, operation.operands))


def _may_divide_as_floats(operation: _LlvmOperation) -> bool:
    """Integers known to fit in 24 bits are divided in f32, where a quotient just short of a whole number rounds up."""
    is_wide = operation.type.removesuffix(">").endswith(("i32", "i64"))
    return operation.name in _DIVISIONS and is_wide and operation.operands[1].startswith("%")


def _may_join_dot_product(operation: _LlvmOperation, makers: dict[str, _LlvmOperation]) -> bool:
    """Products of what look like bytes become one `v_dot4`, even if a factor has 9 bits or they are not all added."""
    if operation.name != "mul" or operation.type not in ("i8", "i16", "i32", "i64"):
        return False
    return operation.type == "i8" or all(_may_look_like_byte(operand, makers) for operand in operation.operands)


def _may_look_like_byte(value: str, makers: dict[str, _LlvmOperation]) -> bool:
    while (maker := makers.get(value)) and maker.name in _RESIZES and maker.type != "i8":
        value = maker.operands[0]
    return maker is not None and ("i8" in maker.type or maker.name.startswith(_BIT_PICKERS + _BIT_PICKERS_OF_AMD))


def _may_be_zero(operand: str) -> bool:
    return operand.startswith("%") or bool(_ZERO.search(operand))


def _is_other_extreme(operand: str, outer: _LlvmOperation, makers: dict[str, _LlvmOperation]) -> bool:
    """A chain of minima alone, or of maxima, is merged rightly."""
    is_same = operand in makers and makers[operand].name == outer.name
    return not is_same and _comes_from(operand, _EXTREMES, makers)


def _narrows_product(operation: _LlvmOperation, makers: dict[str, _LlvmOperation]) -> bool:
    """`f16(a * b)` becomes `v_fma_mixlo_f16`, which rounds once and loses the sign of a zero."""
    return operation.name == "fptrunc" and _comes_from(operation.operands[0], ("fmul",), makers)


def _comes_from(value: str, names: tuple[str, ...], makers: dict[str, _LlvmOperation]) -> bool:
    """Whether one of the named operations makes the value, bar moves that the code generator sees through."""
    pending = [value]
    seen = set()
    while pending:
        maker = makers.get(pending.pop())
        if maker is None or maker.result in seen:
            continue
        if maker.name.startswith(names):
            return True
        seen.add(maker.result)
        if maker.name in _MOVES:
            pending += maker.operands
    return False


def _pin_result(line: str, operation: _LlvmOperation, *, is_convergent: bool = False) -> list[str]:
    loose = _named("loose", operation.result)
    pins = _pin(operation.result, operation.type, loose, is_convergent=is_convergent)
    return [line.replace(operation.result, loose, 1), *pins]


def _pin_operands(line: str, operation: _LlvmOperation, operands: list[str]) -> list[str]:
    pins = []
    for index, operand in enumerate(operands):
        name = _named(f"pinned{index}", operation.result)
        pins += _pin(name, operation.type, operand)
        line = name.join(re.split(rf"{re.escape(operand)}(?=[,) ]|$)", line))
    return [*pins, line]


def _pin_codes(line: str, operation: _LlvmOperation) -> list[str]:
    codes = operation.operands[0]
    name = _named("codes", operation.result)
    return [*_pin(name, "i32", codes), line.replace(f" {codes}, i1 ", f" {name}, i1 ")]


def _pin(result: str, type_name: str, value: str, *, is_convergent: bool = False) -> list[str]:
    if type_name == "i8":  # which no register holds
        word, held = _named("word", result), _named("held", result)
        pins = _pin(held, "i32", word, is_convergent=is_convergent)
        return [f"  {word} = zext i8 {value} to i32", *pins, f"  {result} = trunc i32 {held} to i8"]
    vector = re.fullmatch(r"<(\d+) x (\w+)>", type_name)
    if vector is None or (int(vector[1]) in _VECTOR_LENGTHS and vector[2] in _VECTOR_ITEMS):
        attributes = "nounwind willreturn memory(none)" + (" convergent" if is_convergent else "")
        return [f'  {result} = call {type_name} asm "", "=v,0"({type_name} {value}) {attributes}']

    # No class of registers holds this vector, so its items are pinned one by one.
    length = int(vector[1])
    item_type = vector[2]
    lines = []
    so_far = "poison"
    for index in range(length):
        item = _named(f"item{index}", result)
        held = _named(f"held{index}", result)
        joined = result if index == length - 1 else _named(f"joined{index}", result)
        lines.append(f"  {item} = extractelement {type_name} {value}, i32 {index}")
        lines += _pin(held, item_type, item, is_convergent=is_convergent)
        lines.append(f"  {joined} = insertelement {type_name} {so_far}, {item_type} {held}, i32 {index}")
        so_far = joined
    return lines


def _named(role: str, value: str) -> str:
    return '%"{}.{}"'.format(role, value[1:].strip('"'))


def _read(line: str) -> _LlvmOperation | None:
    found = _INSTRUCTION.match(line)
    if found is None:
        return None
    listed = (found["arguments"] or found["operands"] or "").rstrip(", ")  # metadata may follow
    operands = [_value_in(text) for text in _OPERAND.findall(listed)]
    name = _ASSEMBLY if listed.startswith("asm ") else found["intrinsic"] or found["opcode"]
    return _LlvmOperation(found["result"], name, found["type"], operands)


def _value_in(operand: str) -> str:
    """An operand without its type and attributes."""
    found = re.search(rf"{_VALUE}|(?:<[^>]*>|\S+)\s*$", operand)
    return found[0].strip() if found else ""
