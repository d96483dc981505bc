"""What stock ZLUDA does with a statement. A form that is not listed here is taken to be refused.

The tables describe its commit 8a7931b. tests/zluda holds them to that compiler.
"""

import re
from dataclasses import dataclass
from functools import cache

from splicer.ptx import (
    TYPE_BITS,
    Address,
    Form,
    Immediate,
    Indexed,
    Instruction,
    Offset,
    Operand,
    Pair,
    Register,
    Sink,
    Special,
    Symbol,
    Variable,
    Vector,
    is_integer,
)
from splicer.ptx.syntax import without_comments


@dataclass(frozen=True)
class Objection:
    """`fault` says what stock ZLUDA gets wrong, or is None if it refuses the statement outright."""

    fault: str | None = None

    def describe(self, form: Form) -> str:
        return f"mistranslates `{form}` ({self.fault})" if self.fault else f"refuses `{form}`"


REFUSED = Objection()

_INTEGER = "[us](16|32|64)"
_WORD = "[us](32|64)"
_BITS = "b(16|32|64)"
_SCALAR = f"{_INTEGER}|{_BITS}|f32|f64"
_STORED = f"[bus]8|{_SCALAR}"
_CONVERTED = f"([us]8|{_INTEGER}|b?f16|f32|f64)"
_ROUNDING = "r[nzmp]"
_RELATION = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan and or xor"
_SHARED = "shared(::cta)?"
_ACCESS = f"weak volatile relaxed cta gpu sys global local {_SHARED} v[248]"
_ORDERED = f"relaxed acquire release acq_rel cta gpu sys global {_SHARED}"

# Opcodes, a pattern for their types joined by dots, and one for each modifier that they may carry.
_TAKEN = [
    ("add sub", _WORD, "cc"),
    ("addc subc", _WORD, "cc"),
    ("add sub min max div rem sad", _INTEGER, ""),
    ("add sub", "s32", "sat"),
    ("add", "[us]16x2", ""),
    ("mul mad", _INTEGER, "lo hi wide"),
    ("mad madc", _WORD, "lo hi cc"),
    ("mad", "s32", "hi sat"),
    ("mul24", "[us]32", "lo hi"),
    ("abs neg", "s(16|32|64)", ""),
    ("dp4a", r"u32\.u32|s32\.s32", ""),
    ("dp2a", r"[us]32\.[us]32", "lo hi"),
    ("and or xor not", f"pred|{_BITS}", ""),
    ("shl shr", f"{_BITS}|{_INTEGER}", ""),
    ("shf", "b32", "l r clamp wrap"),
    ("clz popc brev bfi", "b32|b64", ""),
    ("bfe", _WORD, ""),
    ("bmsk", "b32", "clamp"),
    ("prmt", "b32", ""),
    ("add sub mul fma mad", "f32|f64", f"{_ROUNDING} ftz sat"),
    ("add sub mul", "b?f16(x2)?", "rn ftz sat"),
    ("fma", "f16", "rn ftz sat"),
    ("fma", "b?f16x2", "rn"),
    ("abs neg", "b?f16(x2)?|f32|f64", "ftz"),
    ("min max", "b?f16(x2)?|f32|f64", "ftz NaN"),
    ("div rcp sqrt", "f32|f64", f"{_ROUNDING} ftz approx full"),
    ("rsqrt", "f32|f64", "approx ftz"),
    ("sin cos lg2 ex2", "f32", "approx ftz"),
    ("tanh", "f32|f16", "approx"),
    ("copysign", "f32|f64", ""),
    ("setp", f"{_SCALAR}|b?f16", _RELATION),
    ("setp", "f32", f"{_RELATION} ftz"),
    ("set", rf"[usf]32\.({_SCALAR}|f16)|(u32|f16x2)\.f16x2", _RELATION),
    ("set", r"[usf]32\.f32", f"{_RELATION} ftz"),
    ("selp", _SCALAR, ""),
    ("mov", f"pred|{_SCALAR}", "v[24]"),
    ("cvt", rf"{_CONVERTED}\.{_CONVERTED}", f"{_ROUNDING}i? ftz sat"),
    ("cvt", r"b?f16x2\.f32", "rn rz relu"),
    ("cvt", r"f16x2\.(e4m3|e5m2)x2", "rn"),
    ("cvt", r"(e4m3|e5m2)x2\.f32", "rn satfinite"),
    ("cvt", r"[us]8\.s32\.b32", "pack sat"),
    ("cvta", "u32|u64", f"to const global local param {_SHARED}"),
    ("ld", _STORED, f"{_ACCESS} acquire const param(::entry|::func)? nc ca cg cs lu cv"),
    ("st", _STORED, f"{_ACCESS} release param(::func)? wb cg cs wt"),
    ("ld st", "b128", f"global {_SHARED}"),
    ("atom", "[busf](32|64)", f"{_ORDERED} and or xor exch add inc dec min max cas"),
    ("atom", "b16", f"{_ORDERED} cas"),
    ("cp", "", f"async commit_group wait_group wait_all ca cg global {_SHARED}"),
    ("ldmatrix", "b16", f"sync aligned m8n8 x2 x4 {_SHARED}"),
    ("ldmatrix", "b16", f"sync aligned m8n8 x4 trans {_SHARED}"),
    ("mma", r"f32\.f16\.f16\.f32|f32\.bf16\.bf16\.f32", "sync aligned row col m16n8k16"),
    ("mma", r"s32\.s8\.s8\.s32", "sync aligned row col m16n8k32"),
    ("tex", r"[usf]32\.[sf]32", "[123]d v4"),
    ("shfl", "b32", "sync up down bfly idx"),
    ("vote", "pred|b32", "sync all any ballot"),
    ("redux", "[us]32", "sync add min max"),
    ("match", "b32|b64", "sync any"),
    ("activemask", "b32", ""),
    ("bar barrier", "", "cta sync aligned"),
    ("bar", "", "warp sync"),
    ("bar", "pred", "cta red and or"),
    ("membar", "", "cta gl sys"),
    ("createpolicy", "b64", r"fractional L2::evict_\w+"),
    ("nanosleep", "u32", ""),
    ("griddepcontrol", "", "launch_dependents wait"),
    ("bra call ret exit trap", "", "uni"),
]

# Patterns for forms that it takes and gets wrong.
_MISTRANSLATED = {
    r"tex\.[23]d.*\.s32": "it samples where it should fetch",
    r"tex\..*": "it faults on the null handle",
    r"mma\..*\.f16\..*": "it adds in another order than WMMA, on which the `amd` numerics rest",
    r"mma\..*": "it needs an intrinsic of ZLUDA's own LLVM",
    r"cvt\..*\.e[45]m[32]x2\.f32": "infinity becomes NaN",
    r"cvt\..*\b(bf16\.f16|f16\.bf16)": "it does not convert",
    r"fma\..*\.bf16(x2)?|cvt\..*\.bf16\.[us](32|64)": "it rounds twice, through f32",
    r"(abs|neg)\.ftz\..*": "it flushes only if the whole kernel does",
    r"cvt\..*ftz.*\.(f32\.f64|bf16\.f32|f32\.bf16)|(rcp|rsqrt)\..*ftz\.f64": "it does not flush",
    r"atom(?!.*\.shared)\..*add.*\.f32": "it keeps the subnormals that NVIDIA's flushes",
    r"add\.[us]16x2": "the low half carries into the high",
    r"bmsk\..*": "it wraps at 32 where it should clamp",
    r"div\.approx\..*": "a subnormal divisor counts as zero",
    r"div\.full\..*|lg2\.approx\.f32|tanh\..*": "its last bit is not that of the `amd` numerics",
    r"(bar|barrier)(\.cta)?\.sync.*": "no fence follows the barrier",
}

# It parses `%clock` too, but its library has no function for that.
_SPECIALS = re.compile(r"%(n?tid|n?ctaid)\.[xyz]|%(laneid|lanemask_(lt|le|ge))")
_WHOLE_WARP = 0xFFFFFFFF
_NUMBER = re.compile(r"(?<![\w$%.:])\.?\d[\w.]*(?:(?<=\d[eE])[+-]\d+)?")
_READABLE_NUMBER = re.compile(r"0[fF]\w{8}|0[dD]\w{16}|(0[xX][\da-fA-F]+|\d+)U?|\d*\.\d+([eE][+-]?\d+)?")
_NEGATIVE_FLOAT = re.compile(r"-\s*(0[fFdD]|\d*\.)")
_SIGNED_NUMBER = re.compile(rf"-?{_NUMBER.pattern}")
_NUMBER_LIST = re.compile(r"(#|\{#(,#)*+\});")
_ODD_SHAPE = re.compile(r"\.v\d|\[\s*\]|\]\s*\[|,")


def objection_to(instruction: Instruction) -> Objection | None:
    """Why the statement must not reach stock ZLUDA as it is."""
    return objection_to_meaning(instruction, instruction.form) or (REFUSED if is_oddly_spelled(instruction) else None)


def objection_to_meaning(instruction: Instruction, form: Form) -> Objection | None:
    """As if it had this form, and the standard spelling."""
    if not _is_taken(form):
        return REFUSED
    return _objection_to_operands(instruction) or _mistranslation(form)


def is_oddly_spelled(instruction: Instruction) -> bool:
    """ZLUDA reads no constant expression, `array[3]` or whole `%tid`, and only the usual kinds of number."""
    text = without_comments(instruction.text)
    if _has_odd_number(text) or instruction.form.text not in text:
        return True
    return _outline(text) != _outline(str(instruction))


def is_oddly_initialised(declaration: str) -> bool:
    """ZLUDA takes an initializer only as plain numbers, for one scalar or one flat array of a stated size."""
    head, equals, initializer = without_comments(declaration).partition("=")
    if not equals:
        return False
    is_plain = _NUMBER_LIST.fullmatch(_SIGNED_NUMBER.sub("#", "".join(initializer.split())))
    return not is_plain or _has_odd_number(initializer) or bool(_ODD_SHAPE.search(head))


def _has_odd_number(text: str) -> bool:
    return not all(map(_READABLE_NUMBER.fullmatch, _NUMBER.findall(text))) or bool(_NEGATIVE_FLOAT.search(text))


def takes_address_in_steps(instruction: Instruction) -> bool:
    """ZLUDA adds no offset to a variable's name outside brackets, and has no `cvta` of a parameter's name."""
    form = instruction.form
    if form.opcode not in ("mov", "cvta"):
        return False
    source = instruction.operands[-1]
    if isinstance(source, Offset):
        return isinstance(source.base, Variable)
    return isinstance(source, Variable) and form.space == "param"


def _outline(statement: str) -> str:
    """Without spaces, the values of numbers, or an address's one offset, which may be 0."""
    return "".join(_SIGNED_NUMBER.sub("#", statement).split()).replace("+#]", "]")


@cache
def _is_taken(form: Form) -> bool:
    return any(_is_row_for(form, *row) for row in _TAKEN)


@cache
def _mistranslation(form: Form) -> Objection | None:
    for pattern, fault in _MISTRANSLATED.items():
        if re.fullmatch(pattern, form.text):
            return Objection(fault)
    return None


def _is_row_for(form: Form, opcodes: str, types: str, modifiers: str) -> bool:
    if form.opcode not in opcodes.split() or not re.fullmatch(types, ".".join(form.types)):
        return False
    allowed = "|".join(modifiers.split())
    return all(modifier in form.types or re.fullmatch(allowed, modifier) for modifier in form.modifiers)


def _objection_to_operands(instruction: Instruction) -> Objection | None:
    form, operands = instruction.form, instruction.operands
    for atom in instruction.atoms:
        if isinstance(atom, Sink) or (isinstance(atom, Special) and not _SPECIALS.fullmatch(atom.name)):
            return REFUSED
        if isinstance(atom, Immediate) and atom.float_bits == 32 and form.types[-1:] == ("f64",):
            return Objection("it converts a `0f` literal, whose bits NVIDIA's assembler keeps")
    if any(_is_refused_operand(operand, form) for operand in operands):
        return REFUSED
    match form.opcode:
        case "mov" | "cvta" if takes_address_in_steps(instruction):
            return REFUSED
        case "mov" if _is_parameter(operands[-1]) and TYPE_BITS[form.types[0]] != 64:
            return REFUSED
        case "mov" if isinstance(operands[-1], Special) and TYPE_BITS[form.types[0]] != 32:
            return REFUSED
        case "createpolicy" if sum(modifier.startswith("L2::") for modifier in form.modifiers) > 1:
            return REFUSED
        case "setp" if isinstance(operands[0], Pair):
            return REFUSED
        case "tex" if len(operands) != 2 or isinstance(operands[0], Pair):
            return REFUSED
        case "call" if "()" in instruction.shape.pattern or not _is_direct(instruction):
            return REFUSED
        case "cp" if len(operands) > 3 and operands[3] != operands[2]:
            return Objection("it ignores a source size held in a register, and fails on one of 0")
        case "bar" if "red" in form and len(operands) > 3:
            return REFUSED
        case "bar" | "barrier" if "red" not in form and len(operands) > 1:
            return Objection("it waits for the whole block, whatever the thread count")
        case "div" | "rem" if is_integer(form.types[0]) and not _is_nonzero_number(operands[-1]):
            return Objection("a divisor of zero is undefined behaviour")
        case "vote" | "redux" | "match" if "sync" in form and not _is_whole_warp(operands[-1]):
            return Objection("it ignores the member mask")
    return None


def _is_refused_operand(operand: Operand, form: Form) -> bool:
    match operand:
        case Indexed() | Address(base=Indexed() | Immediate()) | Offset(base=Indexed()):
            return True
        case Address(base=Register(bits=32)):
            return form.space in ("const", "param")
        case Vector():
            return any(isinstance(item, Special) or _is_part_of_vector(item) for item in operand.items)
    return False


def _is_part_of_vector(operand: Operand) -> bool:
    """ZLUDA reads `v.x` by itself, and not between braces."""
    return isinstance(operand, Register) and "." in operand.name


def _is_parameter(operand: Operand) -> bool:
    return isinstance(operand, Variable) and operand.space == "param"


def _is_direct(call: Instruction) -> bool:
    callee = next(operand for operand in call.operands if isinstance(operand, Symbol | Register))
    return isinstance(callee, Symbol)


def _is_whole_warp(mask: object) -> bool:
    return isinstance(mask, Immediate) and mask.bits("b32") == _WHOLE_WARP


def _is_nonzero_number(operand: object) -> bool:
    return isinstance(operand, Immediate) and operand.value != 0
