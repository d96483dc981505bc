"""Debug information for the IR that we write ourselves, so that the line tables of bodies survive inlining into it."""

import re

from splicer.support.templates import render

_FIRST_NUMBER = 1 << 30  # of our metadata nodes, clear of any module's own
_FUNCTION = re.compile(r"^(define .*?) \{\n(.*?^\})", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"^  (?:\S+ = )? ?call .*$", re.MULTILINE)


def has_debug_info(ir: str) -> bool:
    return "\n!llvm.dbg.cu = " in ir


def with_debug_version(ir: str) -> str:
    """LLVM drops the debug information of a module that lacks this flag."""
    return ir + "\n" + render("llvm/debug_info.ll.j2", first=_FIRST_NUMBER, functions=[])


def with_debug_info(ir: str) -> str:
    """For IR that has none. Every call is put on line 1."""
    numbers: list[int] = []

    def described(function: re.Match[str]) -> str:
        number = _FIRST_NUMBER + 4 + len(numbers)
        numbers.append(number)
        body = _CALL.sub(rf"\g<0>, !dbg !DILocation(line: 1, scope: !{number})", function[2])
        return f"{function[1]} !dbg !{number} {{\n{body}"

    text = _FUNCTION.sub(described, ir)
    return text + "\n" + render("llvm/debug_info.ll.j2", first=_FIRST_NUMBER, functions=numbers)
