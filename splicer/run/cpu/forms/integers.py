"""Integer arithmetic, logic and bit fields."""

from splicer.ptx import TYPE_BITS, Effect, Form, is_signed
from splicer.run.cpu.builder import Emit, Unsupported
from splicer.run.cpu.forms.registry import (
    BITS,
    INTEGERS,
    PerLane,
    choice,
    handles,
    in_halves,
    per_lane,
    type_of,
    types_of,
    unset_by_half,
)

# The selectors that each mode of `prmt` stands for, by the low two bits of c.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


def _upwards(unset: str) -> str:
    """A carry takes an unset bit to those above it, and never to those below."""
    return f"({unset}) | -({unset})"


def _bits(form: Form) -> int:
    return TYPE_BITS[type_of(form)]


def _signed(form: Form) -> int:
    return int(is_signed(form.types[0]))


def _sum(form: Form, inputs: int, left: str, right: str, default_carry: int) -> Emit:
    """left + right + carry. As in hardware, a subtraction adds the complement, and its flag means no borrow."""
    type_name = type_of(form)
    carry = "abcd"[inputs] if form.effects & Effect.CARRY_IN else str(default_carry)
    outputs = [(type_name, f"{left} + {right} + {carry}")]
    if "cc" in form:
        outputs.append(("pred", f"carry_of({_bits(form)}, {left}, {right}, {carry})"))
    return PerLane(outputs, [type_name] * inputs, effects=form.effects)


@handles("add sub addc subc", f"{INTEGERS} sat cc")
def _add(form: Form, _: str) -> Emit:
    subtracts = form.opcode.startswith("sub")
    if form.effects:
        return _sum(form, 2, "a", "~b" if subtracts else "b", int(subtracts))
    sign = "-" if subtracts else "+"
    if "sat" in form:
        return per_lane(form, 2, f"saturate32((s64)a {sign} b)")
    return per_lane(form, 2, f"a {sign} b", _upwards("ua | ub"))


def _product(form: Form) -> str:
    bits = _bits(form)
    part = choice(form, "lo", "hi", "wide")
    kind = type_of(form)[0]
    if form.opcode.endswith("24"):
        whole = "(s64)signed24(a) * signed24(b)" if kind == "s" else "(u64)(a & 0xffffff) * (b & 0xffffff)"
        return f"({kind}32)({whole} >> {16 if part == 'hi' else 0})"
    if part == "lo":
        return "a * b"
    if bits == 64 and part == "wide":
        raise Unsupported
    if bits == 64:
        return f"high_{kind}64(a, b)"
    return f"(({kind}{2 * bits})a * b >> {bits if part == 'hi' else 0})"


@handles("mul mul24", f"{INTEGERS} lo hi wide")
def _mul(form: Form, _: str) -> Emit:
    return per_lane(form, 2, _product(form))


@handles("mad mad24 madc", f"{INTEGERS} lo hi wide sat cc")
def _mad(form: Form, _: str) -> Emit:
    if form.effects:
        return _sum(form, 3, _product(form), "c", 0)
    return per_lane(form, 3, f"saturate32((s64){_product(form)} + c)" if "sat" in form else f"{_product(form)} + c")


@handles("sad", INTEGERS)
def _sad(form: Form, _: str) -> Emit:
    return per_lane(form, 3, "c + (a < b ? b - a : a - b)")


@handles("div rem", INTEGERS)
def _div(form: Form, _: str) -> Emit:
    return per_lane(form, 2, f"{form.opcode}_{type_of(form)[0]}(a, b)")


@handles("abs neg", "s16 s32 s64")
def _negate(form: Form, _: str) -> Emit:
    return per_lane(form, 1, "-a" if form.opcode == "neg" else "a < 0 ? -a : a")


@handles("min max", f"{INTEGERS} relu")
@handles("add min max", "u16x2 s16x2 relu")
def _extreme(form: Form, _: str) -> Emit:
    template = "{a} + {b}" if form.opcode == "add" else form.opcode.upper() + "({a}, {b})"
    template = f"MAX({template}, 0)" if "relu" in form else template
    if type_of(form).endswith("x2"):
        return per_lane(form, 2, in_halves(template, f"({form.types[0][:3]})"), unset_by_half(2))
    return per_lane(form, 2, template.format(a="a", b="b"))


@handles("and or xor not cnot", f"{BITS} pred")
def _logic(form: Form, _: str) -> Emit:
    is_predicate = type_of(form) == "pred"
    inputs, expression, unset = {
        "and": (2, "a & b", "(ua | ub) & (a | ua) & (b | ub)"),
        "or": (2, "a | b", "(ua | ub) & (~a | ua) & (~b | ub)"),
        "xor": (2, "a ^ b", "ua | ub"),
        "not": (1, "a ^ 1" if is_predicate else "~a", "ua"),
        "cnot": (1, "!a", None),
    }[form.opcode]
    return per_lane(form, inputs, expression, f"({unset}) & 1" if is_predicate and unset else unset)


def _moving_bits(form: Form, inputs: int, moved: str, template: str) -> Emit:
    """An instruction that only moves the bits of the inputs named in `moved`, so unset bits move the same way."""
    steering = " | ".join(f"u{letter}" for letter in "abcd"[:inputs] if letter not in moved) or "0"
    expression = template.format(**{name: name for name in moved})
    unset = template.format(**{name: f"u{name}" for name in moved})
    return per_lane(form, inputs, expression, f"{steering} ? -1 : ({unset})")


@handles("shl shr", f"{BITS} {INTEGERS}")
def _shift(form: Form, _: str) -> Emit:
    bits = _bits(form)
    arrow = "<<" if form.opcode == "shl" else ">>"
    if _signed(form) and arrow == ">>":
        return _moving_bits(form, 2, "a", f"{{a}} >> MIN(b, {bits - 1})")
    return _moving_bits(form, 2, "a", f"b < {bits} ? {{a}} {arrow} b : 0")


@handles("shf", "l r clamp wrap b32")
def _funnel(form: Form, _: str) -> Emit:
    left = choice(form, "l", "r") == "l"
    wraps = choice(form, "clamp", "wrap") == "wrap"
    return _moving_bits(form, 3, "ab", f"funnel({left:d}, {wraps:d}, {{a}}, {{b}}, c)")


@handles("prmt", "b32 " + " ".join(_PERMUTATIONS))
def _permute(form: Form, _: str) -> Emit:
    mode = form.pick(*_PERMUTATIONS)
    selectors = f"{_PERMUTATIONS[mode]:#x}ull >> 16 * (c & 3)" if mode else "c"
    return _moving_bits(form, 3, "ab", f"permute_bytes({{a}}, {{b}}, {selectors})")


@handles("bfe", "u32 u64 s32 s64")
def _extract(form: Form, _: str) -> Emit:
    return _moving_bits(form, 3, "a", f"extract_field({_bits(form)}, {_signed(form)}, {{a}}, b, c)")


@handles("bfi", "b32 b64")
def _insert(form: Form, _: str) -> Emit:
    return _moving_bits(form, 4, "ab", f"insert_field({_bits(form)}, {{a}}, {{b}}, c, d)")


@handles("szext", "clamp wrap u32 s32")
def _extend(form: Form, _: str) -> Emit:
    wraps = choice(form, "clamp", "wrap") == "wrap"
    return _moving_bits(form, 2, "a", f"extend_from({is_signed(type_of(form)):d}, {wraps:d}, {{a}}, b)")


@handles("brev", "b32 b64")
def _reverse(form: Form, _: str) -> Emit:
    return _moving_bits(form, 1, "a", f"__builtin_bitreverse{_bits(form)}({{a}})")


@handles("popc clz", "b32 b64")
def _count(form: Form, _: str) -> Emit:
    return per_lane(form, 1, "__builtin_popcountll(a)" if form.opcode == "popc" else f"leading_zeros({_bits(form)}, a)")


@handles("bfind", "shiftamt u32 u64 s32 s64")
def _find(form: Form, _: str) -> Emit:
    return per_lane(form, 1, f"find_top_bit({_bits(form)}, {_signed(form)}, {'shiftamt' in form:d}, a)")


@handles("fns", "b32")
def _find_nth(form: Form, _: str) -> Emit:
    return per_lane(form, 3, "find_nth_bit(a, b, c)")


@handles("bmsk", "clamp wrap b32")
def _mask(form: Form, _: str) -> Emit:
    return per_lane(form, 2, f"bit_mask({choice(form, 'clamp', 'wrap') == 'wrap':d}, a, b)")


@handles("lop3", "b32 and or")
def _lookup(form: Form, _: str) -> Emit:
    if combine := form.pick("and", "or"):
        predicate = f"(lookup3(a, b, c, d) != 0) {'&' if combine == 'and' else '|'} e"
        return PerLane([("b32", "lookup3(a, b, c, d)"), ("pred", predicate)], ["b32"] * 4 + ["pred"])
    return per_lane(form, 4, "lookup3(a, b, c, d)", "lookup3_unset(a, b, c, d, ua, ub, uc)")


@handles("dp4a dp2a", "u32 s32 lo hi")
def _dot(form: Form, _: str) -> Emit:
    a_kind, b_kind = (name[0] for name in types_of(form, 2))
    bits = 8 if form.opcode == "dp4a" else 16
    first = 2 if form.opcode == "dp2a" and choice(form, "lo", "hi") == "hi" else 0
    terms = (f"({a_kind}{bits})(a >> {bits * i}) * ({b_kind}8)(b >> {8 * (first + i)})" for i in range(32 // bits))
    return per_lane(form, 3, "c + " + " + ".join(terms))
