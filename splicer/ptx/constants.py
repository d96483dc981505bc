"""The operators of constant expressions, as ptxas evaluates them.

An integer is 64 bits wide, and signed unless something made it unsigned. Floats are worked out in f64.
"""

import operator
from collections.abc import Callable
from typing import Any

from splicer.ptx.operands import Immediate, Operand
from splicer.ptx.syntax import Malformed

_MODULUS = 1 << 64
_Operator = Callable[[Any, Any], Any]

_COMPARISONS: dict[str, _Operator] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_ARITHMETIC: dict[str, _Operator] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ON_FLOATS: dict[str, _Operator] = {**_ARITHMETIC, "/": operator.truediv}
_ON_INTEGERS: dict[str, _Operator] = {
    **_ARITHMETIC,
    "/": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "%": operator.mod,
    "&": operator.and_,
    "^": operator.xor,
    "|": operator.or_,
}
_LOGICAL = {"&&": all, "||": any}
_SHIFTS: dict[str, _Operator] = {"<<": operator.lshift, ">>": operator.rshift}


def signed_value(operand: Operand) -> int:
    """An integer constant as an offset or an index."""
    return _value(_integer(operand), is_unsigned=False)


def unary(sign: str, operand: Operand) -> Immediate:
    """`sign` may also be a cast."""
    if isinstance(operand, Immediate) and operand.float_bits and sign in ("+", "-"):
        return operand if sign == "+" else Immediate(operand.value ^ 1 << 63, 64)
    number = _integer(operand)
    if sign == "!":
        return Immediate(1 if signed_value(number) == 0 else 0)
    if sign == "~":
        return _wrapped(~number.value, is_unsigned=True)
    if sign in ("+", "-"):
        return _wrapped(-number.value if sign == "-" else number.value, number.is_unsigned)
    return _wrapped(number.value, is_unsigned=sign == "(.u64)")


def binary(sign: str, left: Operand, right: Operand) -> Immediate:
    try:
        if isinstance(left, Immediate) and isinstance(right, Immediate):
            if not left.float_bits and not right.float_bits:
                return _of_integers(sign, left, right)
            if left.float_bits and right.float_bits and (sign in _ON_FLOATS or sign in _COMPARISONS):
                return _of_floats(sign, left, right)
    except ZeroDivisionError:
        raise Malformed(f"cannot work out `{left} {sign} {right}`: it divides by zero") from None
    raise Malformed(f"cannot work out `{left} {sign} {right}`")


def conditional(condition: Operand, if_true: Operand, if_false: Operand) -> Immediate:
    """Unlike C's, it keeps the signedness of the side that it picks."""
    first = _integer(if_true)
    second = _integer(if_false)
    return first if signed_value(condition) else second


def masked(mask: Operand, operand: Operand) -> Immediate:
    """`0xFF00(x)`: the byte of x that the mask covers."""
    bits = _value(_integer(mask), is_unsigned=True)
    if bits not in (0xFF << shift for shift in range(0, 64, 8)):
        raise Malformed(f"`{mask}` is not the mask of one byte")
    return Immediate((signed_value(operand) & bits) // (bits & -bits))


def _of_integers(sign: str, left: Immediate, right: Immediate) -> Immediate:
    if sign in _SHIFTS:
        return _wrapped(_SHIFTS[sign](_value(left, left.is_unsigned), right.value % 64), left.is_unsigned)
    is_unsigned = left.is_unsigned or right.is_unsigned or sign == "%"
    a = _value(left, is_unsigned)
    b = _value(right, is_unsigned)
    if sign in _LOGICAL:
        return Immediate(int(_LOGICAL[sign]((a, b))))
    if sign in _COMPARISONS:
        return Immediate(int(_COMPARISONS[sign](a, b)))
    return _wrapped(_ON_INTEGERS[sign](a, b), is_unsigned)


def _of_floats(sign: str, left: Immediate, right: Immediate) -> Immediate:
    # A `0f` literal is not converted: its bits become the low half of an f64.
    a = Immediate(left.value, 64).number
    b = Immediate(right.value, 64).number
    if sign in _COMPARISONS:
        return Immediate(int(_COMPARISONS[sign](a, b)))
    return Immediate.of_float(_ON_FLOATS[sign](a, b))


def _integer(operand: Operand) -> Immediate:
    if not isinstance(operand, Immediate) or operand.float_bits:
        raise Malformed(f"`{operand}` must be an integer constant here")
    return operand


def _value(number: Immediate, is_unsigned: bool) -> int:
    bits = number.value % _MODULUS
    return bits if is_unsigned or bits < _MODULUS // 2 else bits - _MODULUS


def _wrapped(value: int, is_unsigned: bool) -> Immediate:
    """The value is kept in the signed range either way, so that `~0` equals `-1`."""
    return Immediate(_value(Immediate(value), is_unsigned=False), is_unsigned=is_unsigned)
