"""A second link of the bodies, which traps where a computed index leaves `in` or `out`.

The bitcode that ships cannot show that. Once a body is inlined, LLVM knows the arrays' sizes and deletes such accesses,
or moves them to a word that exists.
"""

import re
from collections.abc import Iterator, Sequence

from splicer.emit.sources import BodySource
from splicer.link.bodies import compile_body, link_compiled
from splicer.link.body_checks import sized_accesses
from splicer.support.gpus import Gpu
from splicer.support.templates import render

_DERIVED = re.compile(r"(%\w+) = (getelementptr|phi ptr|select) (.*)")
_SOURCES = {"getelementptr": r", ptr ([%@\w.]+)", "phi ptr": r"\[ ([%@\w.]+),", "select": r", ptr ([%@\w.]+)"}
_COPY_OF_ANY_LENGTH = re.compile(r"@llvm\.mem(?:set|cpy|move)\.[\w.]+\((.*), i64 (%\w+), i1 ")


def bounded_bitcode(bodies: Sequence[BodySource], gpu: Gpu) -> bytes | None:
    """None if no hand-written body computes an index."""
    by_hand = [body for body in bodies if not isinstance(body.main, str) and not body.signature.is_scalar]
    bounded = {body.signature.function: _with_bounds(body, compile_body(body, gpu)) for body in by_hand}
    if not any(bounded.values()):
        return None
    modules = [bounded.get(body.signature.function) or compile_body(body, gpu) for body in bodies]
    return link_compiled(bodies, modules, gpu)


def _with_bounds(body: BodySource, ir: str) -> str | None:
    found = re.search(rf"^define [^@]*@{body.signature.function}\(.*?^}}", ir, re.MULTILINE | re.DOTALL)
    assert found, "compile_body has checked that it is defined"
    sizes = {"%0": 4 * body.signature.words_in, "%1": 4 * body.signature.words_out}
    arrays = _arrays_behind(found[0])
    if not _computes_an_index(found[0], arrays):
        return None
    lines = []
    for line in found[0].replace("getelementptr inbounds ", "getelementptr ").split("\n"):
        for pointer, width in _all_accesses(line):
            if array := arrays.get(pointer):
                lines.append(f"  call void @splice.bound(ptr {pointer}, i64 {width}, ptr {array}, i64 {sizes[array]})")
        lines.append(line)
    edited = ir[: found.start()] + "\n".join(lines) + ir[found.end() :]
    # A function that promises to return could have its trap deleted.
    return edited.replace(" willreturn", "") + render("llvm/bound.ll.j2")


def _arrays_behind(definition: str) -> dict[str, str]:
    """For each pointer that can come only from `in` (%0), or only from `out` (%1), which one."""
    sources = {name: re.findall(_SOURCES[kind], rest) for name, kind, rest in _DERIVED.findall(definition)}
    arrays = {}
    for name in ("%0", "%1", *sources):
        reached = {name}
        pending = [name]
        while pending:
            fresh = set(sources.get(pending.pop(), ())) - reached
            reached |= fresh
            pending += fresh
        roots = {value for value in reached if not sources.get(value)}
        if roots in ({"%0"}, {"%1"}):
            arrays[name] = roots.pop()
    return arrays


def _computes_an_index(definition: str, arrays: dict[str, str]) -> bool:
    for name, kind, rest in _DERIVED.findall(definition):
        if name in arrays and (kind != "getelementptr" or rest.count("%") > 1):
            return True
    return bool(_COPY_OF_ANY_LENGTH.search(definition))


def _all_accesses(line: str) -> Iterator[tuple[str, int | str]]:
    yield from sized_accesses(line)
    for operands, length in _COPY_OF_ANY_LENGTH.findall(line):
        yield from ((pointer, length) for pointer in re.findall(r"%\w+", operands))
