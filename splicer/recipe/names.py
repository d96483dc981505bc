"""What a cut may be called. Its name is also its C++ function's, and its header's."""

import re
import sys

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long main mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename union unsigned using virtual void volatile wchar_t while xor xor_eq
    _Alignas _Alignof _Atomic _BitInt _Complex _Decimal32 _Decimal64 _Decimal128 _ExtInt _Float16 _Generic _Imaginary
    _Nonnull _Noreturn _Null_unspecified _Nullable _Nullable_result _Pragma _Static_assert _Thread_local
"""
_TAKEN = {
    "is reserved in the C++ that a cut's name becomes part of": "|".join(_KEYWORDS.split()),
    "is reserved for the compiler": r"__\w*|_LP64|_GNU_SOURCE|FP_FAST_FMAF?",
    "belongs to <stdint.h>, which every body includes": (
        r"stdint|_U?INTPTR_T|u?int(?:_least|_fast)?\d+_t|u?int(?:ptr|max)_t"
        r"|(?:U?INT(?:_LEAST|_FAST)?\d+|U?INT(?:PTR|MAX)|PTRDIFF|SIZE|SIG_ATOMIC|WCHAR|WINT)_(?:MIN|MAX|WIDTH|C)"
    ),
    "belongs to the headers that every body includes": (
        r"splice|splice_target|splice_stage_\w+|SPLICE_\w+|[usf](?:8|16|32|64)"
    ),
}
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # with any extension


def name_problem(name: str) -> str | None:
    """Why this cannot be a cut's name."""
    if not IDENTIFIER.fullmatch(name):
        return f"a cut's name becomes a function's, and {name!r:.60} is not an identifier"
    if sys.platform == "win32" and _WINDOWS_DEVICE.fullmatch(name):
        return f"`{name}` names a device on Windows, so there can be no file `{name}.h`"
    for reason, pattern in _TAKEN.items():
        if re.fullmatch(pattern, name):
            return f"`{name}` {reason}"
    return None
