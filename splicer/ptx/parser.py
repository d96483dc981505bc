"""From text to a module: finds the top-level statements, and steps over bodies without reading them."""

import re
from functools import reduce
from pathlib import Path

from splicer.ptx.module import Function, Module
from splicer.ptx.syntax import BLANK, COMMENT, FILE, NAME, STRING, Malformed, without_comments
from splicer.support.errors import SpliceError
from splicer.support.files import read_source
from splicer.support.source import Source, Span

_TOP_LEVEL = re.compile(
    rf"""{BLANK}(?:
        (?P<version>\.version\b{BLANK}(?P<major>\d{{1,4}})\.(?P<minor>\d{{1,4}}))
      | (?P<target>\.target\b{BLANK}(?P<names>\w+(?:{BLANK},{BLANK}\w+)*))
      | (?P<address_size>\.address_size\b{BLANK}\d+)
      | (?P<line>{FILE}|(?:\.file\b|@@DWARF)[^\n]*+)
      | (?P<statement>\.(?:\.pragma\s*{STRING}\s*;|[^;{{}}/"=.]++|\.|{COMMENT}|{STRING}|/)*+
            (?:(?P<block>\{{)|(?:=(?:[^;/]++|{COMMENT}|/)*+)?;))
      | (?P<end>[\s\0\x1a]*+\Z) | (?P<junk>.)
    )""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_FUNCTION = re.compile(
    rf"(?:\.\w+\s*)*?\.(entry|func)\b\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?(?:\([^()]*\))?\s*({NAME})"
)
_NO_BRACE = rf'[^{{}}/"]++|{COMMENT}|{STRING}|[/"]'
# Steps over whole groups up to three deep, so that a body costs one match and not one for each brace.
_BALANCED = reduce(lambda inner, _: rf"(?:{_NO_BRACE}|\{{{inner}\}})*+", range(3), rf"(?:{_NO_BRACE})*+")
_NEXT_BRACE = re.compile(_BALANCED + "([{}])")
_BANNER = re.compile(
    r"\A\s*+(?:member [^\n]*+\s*+)?Fatbin (?:ptx|elf) code:.*?(?=^[ \t]*+(?://|\.version))", re.DOTALL | re.MULTILINE
)
_BANNER_AFTER = re.compile(r"^Fatbin (?:ptx|elf) code:.*\Z", re.DOTALL | re.MULTILINE)


def read_module(path: Path, *, named_at: Span | None = None) -> Module:
    return parse_module(read_source(path, named_at=named_at))


def parse_module(source: Source | str) -> Module:
    source = _without_banner(Source(source) if isinstance(source, str) else source)
    _require_line_feeds(source)
    module = Module(source)
    offset = 0
    while (found := _TOP_LEVEL.match(source.text, offset)) and found.lastgroup not in ("end", None):
        kind = str(found.lastgroup)
        span = Span(source, *found.span(kind))
        if kind != "version" and module.version == (0, 0):
            hint = "a PTX module starts with `.version`; for a DLL or a library, run `splice extract` first"
            raise SpliceError(f"{source.name} is not PTX", span, code="not-ptx", hint=hint)
        offset = _read_statement(module, found, kind, span)
    if module.version == (0, 0):
        raise SpliceError(f"{source.name} holds no PTX", code="empty", hint="check that it was saved whole")
    return module


def _require_line_feeds(source: Source) -> None:
    """Lines end at LF, so in a file that has only CR the first comment would swallow the rest."""
    first_line, _, rest = source.text.partition("\n") if "\r" in source.text else ("", "", "")
    if "\r" in first_line.rstrip() and not rest.strip():
        message = f"the lines of {source.name} end in CR alone"
        raise SpliceError(message, code="line-endings", hint="save it with LF or CRLF line endings")


def _read_statement(module: Module, found: re.Match[str], kind: str, span: Span) -> int:
    if kind == "junk":
        raise (
            _cut_off(span)
            if span.source.text.startswith((".", "/*"), span.start)
            else Malformed("this is not a PTX statement").at(span)
        )
    if kind == "version":
        if module.version != (0, 0):
            hint = "keep one module a file; `splice extract` on the binary writes them apart"
            raise SpliceError("a second module starts here", span, code="several-modules", hint=hint)
        module.version = (int(found["major"]), int(found["minor"]))
    if kind == "target":
        module.target = tuple(name.strip() for name in without_comments(found["names"]).split(","))
    if kind in ("version", "target", "address_size"):
        module.header_end = span.end
    if kind != "statement":
        return span.end

    end = _block_end(span) if found["block"] else span.end
    if function := _FUNCTION.match(without_comments(span.text[:20_000])):
        name = function[2]
        source = span.source
        body = Span(source, span.end, end - 1) if found["block"] else None
        if body or name not in module.functions:
            whole = Span(source, span.start, end)
            header = Span(source, span.start, span.end - 1)
            module.functions[name] = Function(module, name, function[1] == "entry", whole, header, body)
    elif span.text.startswith(".pragma"):
        module.pragmas.append(span)
    elif not span.text.startswith((".section", ".alias")):
        module.declarations.append(span)
    return end


def _block_end(opening: Span) -> int:
    text = opening.source.text
    offset = opening.end
    depth = 1
    while depth:
        found = _NEXT_BRACE.match(text, offset)
        if found is None:
            raise _cut_off(opening)
        offset = found.end()
        depth += 1 if found[1] == "{" else -1
    return offset


def _cut_off(span: Span) -> SpliceError:
    return SpliceError(
        "the file ends before this does", span, code="cut-off", hint="the file is cut off or lacks a `}` or `;`"
    )


def _without_banner(source: Source) -> Source:
    """Blank out what `cuobjdump -ptx` prints round a module, keeping every line's number."""
    banner = _BANNER.match(source.text)
    if banner is None:
        return source
    text = source.newline * banner[0].count("\n") + source.text[banner.end() :]
    after = _BANNER_AFTER.search(text)
    if after:
        second = re.search(r"^[ \t]*+\.version", after[0], re.MULTILINE)
        kept = source.newline * after[0].count("\n", 0, second.start()) + after[0][second.start() :] if second else ""
        text = text[: after.start()] + kept
    return Source(text, source.name, source.path)
