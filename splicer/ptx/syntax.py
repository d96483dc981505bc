"""The lark grammar, the lexical rules that the scanner shares with it, and numbers."""

import io
import re
import sys
from functools import cache
from pathlib import Path

import lark
from lark import Lark, Token, Tree, UnexpectedInput

from splicer.ptx.operands import Immediate
from splicer.support.cache import cached, digest
from splicer.support.errors import SpliceError
from splicer.support.source import Span

NAME = r"[%A-Za-z_$][\w$]*+"
# One that is never closed runs to the end. If it failed instead, a search would try again at every later opening.
COMMENT = r"//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)"
STRING = r'"(?:[^"\\\n]++|\\.)*+"?+'
BLANK = r"\s*+(?://[^\n]*+\s*+|/\*[\s\S]*?\*/\s*+)*+"
FILE = rf"\.file\b{BLANK}\d\w*+(?:{BLANK}{STRING})++(?:{BLANK},{BLANK}\d\w*+)*+"  # it has no `;`
WARP_SIZE = Immediate(32)  # what `WARP_SZ` stands for

_RULES = ("operands", "call_operands", "declaration", "header")
_COMMENT_OR_STRING = re.compile(rf"({STRING})|{COMMENT}")
_MMA = re.compile(r"mma(?:(?<![\w$%.]mma)|(?<=wmma)(?<![\w$%.]wmma)\s*+\.mma)\s*+\.")
_NUMBER = re.compile(
    r"0[fF](?P<f32>[0-9a-fA-F]{8})|0[dD](?P<f64>[0-9a-fA-F]{16})"
    r"|(?:(?P<prefixed>0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,128})|(?P<octal>0[0-7]{0,43})|(?P<decimal>[1-9]\d{0,39}))[uU]?"
    r"|(?P<real>(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+)",
    re.ASCII,
)


class Malformed(Exception):
    """A statement that does not parse. Results are shared between statements, so the caller adds the place."""

    def at(self, span: Span) -> SpliceError:
        hint = "check this statement, and that it and the one before it end in `;`"
        return SpliceError(str(self), span, code="syntax", hint=hint)


def parse_as(rule: str, text: str) -> Tree[Token]:
    try:
        return _parser().parse(text, start=rule)
    except UnexpectedInput:
        raise Malformed(f"cannot read this statement's {rule.replace('_', ' ')}") from None


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda found: found[1] or " ", text) if "/" in text else text


def count_mma(text: str) -> int:
    """How many `mma` and `wmma.mma` a stretch of PTX has, without parsing it."""
    return len(_MMA.findall(without_comments(text))) if "mma" in text else 0


def parse_number(text: str) -> Immediate:
    found = _NUMBER.fullmatch(text)
    if not found or not found.lastgroup:
        raise Malformed(f"`{text:.40}` is not a number")
    kind = found.lastgroup
    digits = found[found.lastgroup]
    if kind in ("f32", "f64"):
        return Immediate(int(digits, 16), int(kind[1:]))
    if kind == "real":
        return Immediate.of_float(float(digits))
    value = int(digits, 8 if kind == "octal" else 0)
    return Immediate(value, 0, text[-1] in "uU" or value >= 1 << 63)


@cache
def _parser() -> Lark:
    """Building the tables takes half as long as parsing the largest kernel, so they are kept in the cache."""
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")

    def tables() -> bytes:
        saved = io.BytesIO()
        Lark(grammar, parser="lalr", start=list(_RULES)).save(saved)
        return saved.getvalue()

    key = digest(grammar, *_RULES, lark.__version__, sys.version)
    return Lark.load(io.BytesIO(cached("grammar", key, tables)))
