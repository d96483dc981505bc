"""What RDNA's arithmetic means: for each opcode, the types of its operands and a C expression for its result.

The sources are `a`, `b`, `c` and `d`, and their unset bits `ua` to `ud`. A float is its bits. `mode` is the MODE
register, `l` the lane, and `result` the result. The functions are in splicer/run/cpu/runtime/rdna.h.
"""

import re
from dataclasses import dataclass
from functools import cache

from splicer.run.rdna.opcodes import expanded


@dataclass(frozen=True)
class Operation:
    """A source's type may be followed by where it is, if no field says so: `=D` in the result, `=K` in the literal,
    `=SCC`, `=VCC` or `=EXEC`. Of a source of type `mask`, each lane sees its own bit.
    """

    result: str | None
    sources: tuple[str, ...]
    value: str | None
    flag: str | None = None  # a bit for each lane, or SCC
    unset: str | None = None  # by default, all of the result is unset if any bit of a source is
    saturates: bool = False  # an integer result, for which `clamp` has a meaning


NOT_ZERO = "result != 0"
_SOURCE = re.compile(r"\b[abcd]\b")
_TYPE = re.compile(r"[biuf](?:16|32|64)")
_ALIASES = {
    **{f"s_{verb}_co_{kind}": f"s_{verb}_{kind}" for verb, kind in map(str.split, ("add u32", "sub u32", "add i32"))},
    "s_sub_co_i32": "s_sub_i32",
    "s_add_co_ci_u32": "s_addc_u32",
    "s_sub_co_ci_u32": "s_subb_u32",
    "s_addk_co_i32": "s_addk_i32",
    "v_mad_co_u64_u32": "v_mad_u64_u32",
    "v_mad_co_i64_i32": "v_mad_i64_i32",
    "v_rcp_iflag_f32": "v_rcp_f32",
}
_OPERATIONS: dict[str, Operation] = {}


@cache
def operation_named(name: str) -> Operation | None:
    """Packed, dual and scalar float opcodes have the meaning of the plain vector one."""
    name = _ALIASES.get(name, name).replace("_num_", "_").replace("v_cmpx_", "v_cmp_")
    if name in _OPERATIONS:
        return _OPERATIONS[name]
    if name.startswith("s_") and re.search("_f(16|32)", name):
        return _OPERATIONS.get("v_" + name[2:])
    if name == "v_pk_fmac_f16":
        return None
    name = re.sub(r"^v_pk_(add|sub)_(?=[iu])", r"v_\1_nc_", name)
    return _OPERATIONS.get(re.sub(r"^v_(pk|dual|s)_", "v_", name))


def _define(
    names: str,
    value: str | None,
    types: str = "",
    *,
    flag: str | None = None,
    unset: str | None = None,
    saturates: bool = False,
) -> None:
    """`types` are those of the result, if there is one, and of the sources. By default, the result has the first type
    in the name and each source the last. `T` stands for that last type, and `N` for its bits.
    """
    for name in expanded(names):
        named = _TYPE.findall(name)

        def spelt(text: str, last: str = named[-1]) -> str:
            return re.sub(r"(?<![A-Z])N(?![A-Z])", last[1:], re.sub(r"(?<![A-Z])T(?![A-Z])", last, text))

        if types:
            listed = spelt(types).split()
        else:
            listed = [named[0]] if value else []
            listed += [named[-1]] * len(set(_SOURCE.findall(f"{value} {flag}")))
        result = listed.pop(0) if value else None
        texts = [text and spelt(text) for text in (value, flag, unset)]
        _OPERATIONS[name] = Operation(result, tuple(listed), texts[0], texts[1], texts[2], saturates)


def _upwards(unset: str) -> str:
    """In a sum or a product, an unset bit reaches those above it and no others."""
    return f"({unset}) | -({unset})"


def _moving(names: str, value: str, moved: str, types: str = "", flag: str | None = None) -> None:
    """The result only rearranges the bits of the sources in `moved`, so that unset bits go the same way."""
    steering = [f"u{letter}" for letter in sorted(set(_SOURCE.findall(value)) - set(moved))]
    unset = re.sub(rf"\b([{moved}])\b", r"u\1", value)
    _define(names, value, types, flag=flag, unset=f"{' | '.join(steering)} ? -1 : ({unset})" if steering else unset)


def _and_unset(x: str, ux: str, y: str, uy: str) -> str:
    """A zero that is set decides a bit alone."""
    return f"(({ux}) | ({uy})) & (({x}) | ({ux})) & (({y}) | ({uy}))"


def _or_unset(x: str, ux: str, y: str, uy: str) -> str:
    return _and_unset(f"~({x})", ux, f"~({y})", uy)


def _define_logic() -> None:
    both = _and_unset("a", "ua", "b", "ub")
    either = _or_unset("a", "ua", "b", "ub")
    for verb, value, unset in (
        ("and", "a & b", both),
        ("or", "a | b", either),
        ("xor", "a ^ b", "ua | ub"),
        ("nand", "~(a & b)", both),
        ("nor", "~(a | b)", either),
        ("xnor", "~(a ^ b)", "ua | ub"),
        ("and_not0", "~a & b", _and_unset("~a", "ua", "b", "ub")),
        ("and_not1", "a & ~b", _and_unset("a", "ua", "~b", "ub")),
        ("or_not0", "~a | b", _or_unset("~a", "ua", "b", "ub")),
        ("or_not1", "a | ~b", _or_unset("a", "ua", "~b", "ub")),
    ):
        _define(f"v_{verb}_{{b16,b32}}", value, unset=unset)
        _define(f"s_{verb}_{{b32,b64}}", value, flag=NOT_ZERO, unset=unset)
        _define(f"s_{verb}_{{saveexec,wrexec}}_b32", value, "T T T=EXEC", flag=NOT_ZERO, unset=unset)
    _define("v_not_{b16,b32}", "~a", unset="ua")
    _define("s_not_{b32,b64}", "~a", flag=NOT_ZERO, unset="ua")
    _define("v_or3_b32", "a | b | c", unset=_or_unset("a | b", either, "c", "uc"))
    _define("v_xor3_b32", "a ^ b ^ c", unset="ua | ub | uc")
    _define("v_and_or_b32", "a & b | c", unset=_or_unset("a & b", both, "c", "uc"))
    _define("v_bfi_b32", "blend(a, b, c)", unset="ua | blend(a, ub, uc)")
    _define("v_cndmask_{b16,b32}", "c ? b : a", "T T T mask", unset="uc ? ua | ub | (a ^ b) : c ? ub : ua")
    _define("s_cselect_{b32,b64}", "c ? a : b", "T T T b32=SCC", unset="uc ? -1 : c ? ua : ub")
    _define("s_cmov_{b32,b64} s_cmovk_i32", "c ? a : b", "T T T=D b32=SCC", unset="uc ? -1 : c ? ua : ub")


def _define_bit_fields() -> None:
    _moving("v_mov_{b16,b32} s_mov_{b32,b64} s_movk_i32", "a", "a")
    _moving("v_lshlrev_{b16,b32,b64}", "b << (a & N - 1)", "b", "T u32 T")
    _moving("v_lshrrev_{b16,b32,b64} v_ashrrev_{i16,i32,i64}", "b >> (a & N - 1)", "b", "T u32 T")
    _moving("v_lshlrev_b16", "b << (a & 15)", "b")
    _moving("v_lshrrev_b16 v_ashrrev_i16", "b >> (a & 15)", "b")
    _moving("s_lshl_{b32,b64}", "a << (b & N - 1)", "a", "T T u32", NOT_ZERO)
    _moving("s_lshr_{b32,b64} s_ashr_{i32,i64}", "a >> (b & N - 1)", "a", "T T u32", NOT_ZERO)
    _moving("v_lshl_or_b32", "a << (b & 31) | c", "ac")
    _moving("v_alignbit_b32", "wide(b, a) >> (c & 31)", "ab")
    _moving("v_alignbyte_b32", "wide(b, a) >> 8 * (c & 3)", "ab")
    _define("v_perm_b32", "select_bytes(a, b, c, 0xff)", unset="uc ? -1 : select_bytes(ua, ub, c, 0)")
    _moving("v_bfe_u32", "unsigned_field(a, b, c)", "a")
    _moving("v_bfe_i32", "signed_field(a, b, c)", "a")
    _moving("s_bfe_{u32,u64}", "scalar_field(N, 0, a, b)", "a", "T T u32", NOT_ZERO)
    _moving("s_bfe_{i32,i64}", "scalar_field(N, 1, a, b)", "a", "T T u32", NOT_ZERO)
    _define("v_bfm_b32 s_bfm_{b32,b64}", "ones(a & N - 1) << (b & N - 1)", "T u32 u32")
    _moving("v_bfrev_b32 s_brev_{b32,b64}", "__builtin_bitreverseN(a)", "a")
    _moving("s_bitset0_{b32,b64}", "b & ~(1ull << (a & N - 1))", "b", "T u32 T=D")
    _define("s_bitset1_{b32,b64}", "b | 1ull << (a & N - 1)", "T u32 T=D", unset="ua ? -1 : ub")
    _define("s_bitcmp0_{b32,b64}", None, "T u32", flag="~a >> (b & N - 1) & 1", unset="ub | ua >> (b & N - 1) & 1")
    _define("s_bitcmp1_{b32,b64}", None, "T u32", flag="a >> (b & N - 1) & 1", unset="ub | ua >> (b & N - 1) & 1")
    _moving("s_sext_i32_i8", "(s8)a", "a")
    _moving("s_sext_i32_i16 v_cvt_i32_i16 v_cvt_u32_u16", "a", "a")
    for halves, value in (("ll", "a, b"), ("lh", "a, b >> 16"), ("hl", "a >> 16, b"), ("hh", "a >> 16, b >> 16")):
        _moving(f"s_pack_{halves}_b32_b16", f"halves({value})", "ab", "b32 b32 b32")
    _define("v_clz_i32_u32 s_clz_i32_{u32,u64}", "first_one_from_top(N, a)")
    _define("v_cls_i32 s_cls_i32 s_cls_i32_i64", "first_one_from_top(N, a < 0 ? ~a : a)")
    _define("v_ctz_i32_b32 s_ctz_i32_{b32,b64}", "first_one_from_bottom(a)")
    _define("v_bcnt_u32_b32", "__builtin_popcount(a) + b")
    _define("s_bcnt1_i32_{b32,b64}", "__builtin_popcountll(a)", flag=NOT_ZERO)
    _define("s_bcnt0_i32_{b32,b64}", "N - __builtin_popcountll(a)", flag=NOT_ZERO)
    _define("v_mbcnt_lo_u32_b32", "__builtin_popcount(a & (1u << (u32)l) - 1) + b")
    _moving("v_mbcnt_hi_u32_b32", "b", "b", "u32 b32 b32")


def _define_sums() -> None:
    of_two = _upwards("ua | ub")
    of_three = _upwards("ua | ub | uc")
    _define("v_add_nc_{u16,i16,u32,i32} s_add_nc_u64", "a + b", unset=of_two, saturates=True)
    _define("v_sub_nc_{u16,i16,u32,i32} s_sub_nc_u64", "a - b", unset=of_two, saturates=True)
    _define("v_subrev_nc_u32", "b - a", unset=of_two, saturates=True)
    _define("v_add_co_u32 s_add_u32", "a + b", flag="(u32)(a + b) < a", unset=of_two, saturates=True)
    _define("v_sub_co_u32 s_sub_u32", "a - b", flag="b > a", unset=of_two, saturates=True)
    _define("v_subrev_co_u32", "b - a", flag="a > b", unset=of_two, saturates=True)
    for vector, scalar, value, flag in (
        ("add", "s_addc_u32", "a + b + c", "c ? result <= a : result < a"),
        ("sub", "s_subb_u32", "a - b - c", "c ? b >= a : b > a"),
        ("subrev", "", "b - a - c", "c ? a >= b : a > b"),
    ):
        _define(f"v_{vector}_co_ci_u32", value, "T T T mask", flag=flag, unset=of_three)
        _define(scalar, value, "T T T b32=SCC", flag=flag, unset=of_three)
    _define("s_add_i32", "a + b", flag="(s64)a + b != a + b", unset=of_two)
    _define("s_addk_i32", "a + b", "T T T=D", flag="(s64)a + b != a + b", unset=of_two)
    _define("s_sub_i32", "a - b", flag="(s64)a - b != a - b", unset=of_two)
    _define("s_abs_i32", "a < 0 ? -a : a", flag=NOT_ZERO)
    _define("s_absdiff_i32", "a - b < 0 ? b - a : a - b", flag=NOT_ZERO)
    for shift in range(1, 5):
        _define(f"s_lshl{shift}_add_u32", f"(a << {shift}) + b", flag=f"((u64)a << {shift}) + b >> 32 != 0")
    _define("v_add3_u32", "a + b + c", unset=of_three)
    _define("v_xad_u32", "(a ^ b) + c", unset=of_three)
    _define("v_lshl_add_u32", "(a << (b & 31)) + c", unset=f"ub ? -1 : {_upwards('ua << (b & 31) | uc')}")
    _define("v_add_lshl_u32", "a + b << (c & 31)", unset=f"uc ? -1 : ({of_two}) << (c & 31)")
    _define("v_sad_u32", "MAX(a, b) - MIN(a, b) + c", saturates=True)
    _define("v_sad_u16", "distance_of_parts(16, a, b) + c", "u32 u32 u32 u32", saturates=True)
    _OPERATIONS["v_sad_u8"] = Operation("u32", ("u32",) * 3, "distance_of_parts(8, a, b) + c", saturates=True)


def _define_products() -> None:
    _define("v_mul_lo_{u16,u32} s_mul_{i32,u64}", "a * b", unset=_upwards("ua | ub"), saturates=True)
    _define("s_mulk_i32", "a * b", "T T T=D")
    _define("v_mul_hi_u32 s_mul_hi_u32", "(u64)a * b >> 32")
    _define("v_mul_hi_i32 s_mul_hi_i32", "(s64)a * b >> 32")
    _define("v_mad_{u16,i16}", "a * b + c", saturates=True)
    _define("v_mad_u32_u16", "a * b + c", "u32 T T u32", saturates=True)
    _define("v_mad_i32_i16", "a * b + c", "i32 T T i32", saturates=True)
    low_bits = "(ua | ub) & 0xffffff"
    for name, product in (
        ("u32_u24", "(s64)(a & 0xffffff) * (b & 0xffffff)"),
        ("i32_i24", "(s64)signed24(a) * signed24(b)"),
    ):
        _define(f"v_mul_{name}", product, unset=_upwards(low_bits), saturates=True)
        _define(f"v_mul_hi_{name}", f"{product} >> 32", unset=f"{low_bits} ? -1 : 0")
        _define(f"v_mad_{name}", f"{product} + c", unset=_upwards(f"{low_bits} | uc"), saturates=True)
    unset = _upwards("(u64)(u32)(ua | ub) | uc")
    _define("v_mad_u64_u32", "(u64)a * b + c", "u64 T T u64", flag="result < c", unset=unset)
    _define("v_mad_i64_i32", "(s64)a * b + c", "i64 T T i64", flag="(__int128)a * b + c < 0", unset=unset)
    _define("v_dot4_u32_u8", "dot_of_parts(8, 0, 0, a, b) + c", saturates=True)
    _define("v_dot8_u32_u4", "dot_of_parts(4, 0, 0, a, b) + c", saturates=True)
    _define("v_dot4_i32_iu8", "dot_of_parts(8, signs & 1, signs & 2, a, b) + c", saturates=True)
    _define("v_dot8_i32_iu4", "dot_of_parts(4, signs & 1, signs & 2, a, b) + c", saturates=True)


def _define_orders() -> None:
    wholes = "{i16,u16,i32,u32,i64,u64}"
    for name, sign in (("lt", "<"), ("eq", "=="), ("le", "<="), ("gt", ">"), ("ne", "!="), ("lg", "!="), ("ge", ">=")):
        _define(f"v_cmp_{name}_{wholes} s_{{cmp,cmpk}}_{name}_{wholes}", None, flag=f"a {sign} b")
    x, y = "value_T(mode, a)", "value_T(mode, b)"
    for name, opposite, test in (
        ("lt", "nlt", f"{x} < {y}"),
        ("eq", "neq", f"{x} == {y}"),
        ("le", "nle", f"{x} <= {y}"),
        ("gt", "ngt", f"{x} > {y}"),
        ("ge", "nge", f"{x} >= {y}"),
        ("lg", "nlg", f"__builtin_islessgreater({x}, {y})"),
        ("u", "o", f"__builtin_isunordered({x}, {y})"),
    ):
        _define(f"v_cmp_{name}_{{f16,f32,f64}}", None, flag=test)
        _define(f"v_cmp_{opposite}_{{f16,f32,f64}}", None, flag=f"!({test})")
    _define("v_cmp_class_{f32,f64}", None, "T u32", flag="in_class_T(a, b)")
    _define("v_cmp_class_f16", None, "T u16", flag="in_class_T(a, b)")
    _define("s_min_{i32,u32}", "MIN(a, b)", flag="a < b")
    _define("s_max_{i32,u32}", "MAX(a, b)", flag="a >= b")
    for low, high, types, smaller, larger in (
        ("min", "max", "{i16,u16,i32,u32}", "MIN(", "MAX("),
        ("min", "max", "{f16,f32,f64}", "min_T(mode, ", "max_T(mode, "),
        ("minimum", "maximum", "{f16,f32,f64}", "minimum_T(mode, ", "maximum_T(mode, "),
    ):
        for first, second, inner, outer in ((low, high, smaller, larger), (high, low, larger, smaller)):
            _define(f"v_{first}_{types}", f"{inner}a, b)")
            _define(f"v_{first}3_{types}", f"{inner}{inner}a, b), c)")
            _define(f"v_{first}{second}_{types}", f"{outer}{inner}a, b), c)")
    _define("v_med3_{i16,u16,i32,u32}", "MAX(MIN(a, b), MIN(MAX(a, b), c))")
    _define("v_med3_{f16,f32}", "median_T(mode, a, b, c)")


def _define_floats() -> None:
    floats = "{f16,f32,f64}"
    for verb in ("add", "sub", "mul"):
        _define(f"v_{verb}_{floats}", f"{verb}_T(mode, a, b)")
    _define(f"v_subrev_{floats}", "sub_T(mode, b, a)")
    for verb, types in (("fma", ""), ("fmac", "T T T T=D"), ("fmaak", "T T T T=K"), ("fmamk", "T T T=K T")):
        _define(f"v_{verb}_{floats}", "fma_T(mode, a, b, c)", types)
    _define("v_dot2_f32_f16", "dot_of_halves(a, b, c)", "f32 b32 b32 f32")
    _define("v_fma_mix_f32", "fma_f32(mode, a, b, c)")
    _define("v_fma_mix{lo,hi}_f16", "f16_of_f32(mode, fma_f32(mode, a, b, c))", "f16 f32 f32 f32")
    for verb, function in (("trunc", "trunc"), ("ceil", "ceil"), ("floor", "floor"), ("rndne", "rint")):
        _define(f"v_{verb}_{floats}", f"rounded_T(mode, __builtin_{function}(value_T(mode, a)), a)")
    x = "(double)argument_T(mode, a)"
    for verb, value in (
        ("rcp", f"1 / {x}"),
        ("sqrt", f"__builtin_sqrt({x})"),
        ("rsq", f"1 / __builtin_sqrt({x})"),
        ("exp", f"exp2_of({x})"),
        ("log", f"log2_of({x})"),
    ):
        _define(f"v_{verb}_{floats}", f"estimate_T(mode, {value}, a)")
    _define("v_sin_{f16,f32}", "rounded_T(mode, sine_of_turns(value_T(mode, a), 0), a)")
    _define("v_cos_{f16,f32}", "rounded_T(mode, sine_of_turns(value_T(mode, a), 1), a)")
    _define(f"v_fract_{floats}", "fract_T(mode, a)")
    _define("v_ldexp_{f32,f64}", "ldexp_T(mode, a, b)", "T T i32")
    _define("v_ldexp_f16", "ldexp_T(mode, a, b)", "T T i16")
    _define(f"v_frexp_mant_{floats}", "mantissa_T(mode, a)")
    _define("v_frexp_exp_{i16_f16,i32_f32,i32_f64}", "exponent_T(mode, a)")
    _define("v_div_scale_{f32,f64}", "div_scale_T(mode, a, b, c)", flag="scales_quotient_T(b, c)")
    _define("v_div_fmas_{f32,f64}", "div_fmas_T(mode, a, b, c, d)", "T T T T mask=VCC")
    _define(f"v_div_fixup_{floats}", "div_fixup_T(mode, a, b, c)")


def _define_conversions() -> None:
    for to, source in map(str.split, ("f16 f32", "f32 f16", "f32 f64", "f64 f32")):
        _define(f"v_cvt_{to}_{source}", f"{to}_of_{source}(mode, a)")
    _define("s_cvt_hi_f32_f16", "f32_of_f16(mode, a >> 16)", "f32 b32", unset="ua >> 16 ? -1 : 0")
    for to, bits in (("f16", 16), ("f32", 32), ("f64", 32)):
        _define(f"v_cvt_{to}_{{i,u}}{bits}", f"rounded_{to}(mode, a, 0)")
        _define(f"v_cvt_i{bits}_{to}", f"to_integer({bits}, 1, 0, value_T(mode, a))")
        _define(f"v_cvt_u{bits}_{to}", f"to_integer({bits}, 0, 0, value_T(mode, a))")
    _define("v_cvt_floor_i32_f32", "to_integer(32, 1, 0, __builtin_floor(value_T(mode, a)))")
    _define("v_cvt_nearest_i32_f32", "to_integer(32, 1, 0, __builtin_floor(value_T(mode, a) + 0.5))")
    for byte in range(4):
        unset = f"(u8)(ua >> {8 * byte}) ? -1 : 0"
        _define(f"v_cvt_f32_ubyte{byte}", f"float_bits((u8)(a >> {8 * byte}))", "f32 u32", unset=unset)
    by_half = "halves(ua ? -1 : 0, ub ? -1 : 0)"
    _define("v_pack_b32_f16", "halves(taken_f16(mode, a), taken_f16(mode, b))", unset=by_half)
    toward_zero = "halves(f16_toward_zero(mode, a), f16_toward_zero(mode, b))"
    _define("v_cvt_pk_rtz_f16_f32", toward_zero, "b32 T T", unset=by_half)
    _define("v_cvt_pk_u16_u32", "halves(MIN(a, 0xffff), MIN(b, 0xffff))", "b32 T T", unset=by_half)
    _define("v_cvt_pk_i16_i32", "halves(clamp(a, -32768, 32767), clamp(b, -32768, 32767))", "b32 T T", unset=by_half)
    for name, element in (("fp8", "E4M3"), ("bf8", "E5M2")):
        codes = f"fp8_of_f32({element}, mode, a) | fp8_of_f32({element}, mode, b) << 8"
        _define(f"v_cvt_pk_{name}_f32", codes, "b16 T T", unset="(ua ? 0xff : 0) | (ub ? 0xff00 : 0)")
        values = f"wide(f32_of_fp8({element}, a), f32_of_fp8({element}, a >> 8))"
        _define(f"v_cvt_pk_f32_{name}", values, "b64 b16", unset="wide((u8)ua ? -1 : 0, ua >> 8 ? -1 : 0)")
        unset = "(u8)(ua >> 8 * byte) ? -1 : 0"
        _define(f"v_cvt_f32_{name}", f"f32_of_fp8({element}, a >> 8 * byte)", "f32 b32", unset=unset)


_define_logic()
_define_bit_fields()
_define_sums()
_define_products()
_define_orders()
_define_floats()
_define_conversions()
