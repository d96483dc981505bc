"""Linking retargeted bodies into the spliced module, as ZLUDA links the bitcode."""

import re

from splicer.ptx import Edit, Function, Module, Operand, Register, Variable, apply_edits, parse_module
from splicer.retarget.generate import TARGET, VERSION, Retargeted
from splicer.support.errors import Refused
from splicer.support.file_names import BITCODE_FILE
from splicer.support.source import Source


def merge(spliced: Module, retargeted: Retargeted) -> Module:
    """The bodies go at the end, so every line of `spliced` keeps its number and every statement its position."""
    bodies = parse_module(Source(retargeted.ptx, f"{BITCODE_FILE} as PTX"))
    edits = _raise_header(spliced)
    for name, body in bodies.functions.items():
        prototype = spliced.functions.get(name)
        if prototype and body.body_span:
            _check_call(prototype, body)
            kept_lines = "\n" * prototype.span.text.count("\n")
            header = " ".join(re.sub(r"//.*", "", body.header_span.text).split())
            edits.append(Edit(prototype.span.start, prototype.span.end, f"{header};{kept_lines}"))

    # A body may name one of the module's own variables, which it then declares a second time.
    theirs = [v.span for name, v in bodies.variables.items() if name in spliced.variables]
    dropped = [Edit(0, bodies.header_end, ""), *(Edit(span.start, span.end, "") for span in theirs)]
    end = len(spliced.source.text)
    edits.append(Edit(end, end, "\n" + apply_edits(bodies.source, dropped)))
    return parse_module(Source(apply_edits(spliced.source, edits), spliced.source.name))


def _raise_header(module: Module) -> list[Edit]:
    """The shims may need a newer ISA than the kernel does."""
    edits = []
    header = module.source.text[: module.header_end]
    version = re.search(r"(?m)^\s*\.version\s+([\d.]+)", header)
    if version and module.version < VERSION:
        edits.append(Edit(*version.span(1), "{}.{}".format(*VERSION)))
    target = re.search(r"(?m)^\s*\.target\s+(sm_(\d+)\w*)", header)
    if target and int(target[2]) < int(TARGET.removeprefix("sm_")):
        edits.append(Edit(*target.span(1), TARGET))
    return edits


def _check_call(prototype: Function, body: Function) -> None:
    """LLVM links a call to a function of another type without a word, and the kernel then computes rubbish."""
    if prototype.body_span:
        raise Refused(f"both the PTX and the bitcode define `{body.name}`", prototype.header_span, code="defined-twice")
    expected, found = _words(prototype), _words(body)
    if expected != found:
        raise Refused(
            f"the PTX calls `{body.name}` with {expected[0]} words and takes {expected[1]} back, "
            f"but the bitcode takes {found[0]} and returns {found[1]}",
            prototype.header_span,
            code="signature-mismatch",
            hint="build again, so that both come from one recipe",
        )


def _words(function: Function) -> tuple[int, int]:
    return sum(map(_words_in, function.body.parameters)), sum(map(_words_in, function.body.results))


def _words_in(formal: Operand) -> int:
    if isinstance(formal, Variable):
        return -(-formal.size // 4)
    return sum(leaf.words for leaf in formal.leaves() if isinstance(leaf, Register))
