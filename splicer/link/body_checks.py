"""Matching a hand-written body's IR with its call. LLVM would link any mismatch without a word."""

import re
from collections.abc import Iterator

from splicer.emit.sources import BodySource
from splicer.plan import Signature, Slot
from splicer.support.errors import SpliceError

_PARAMETER_BITS = {
    **{f"i{bits}": bits for bits in (1, 8, 16, 32, 64)},
    **{"half": 16, "float": 32, "double": 64, "<2 x half>": 32, "<2 x i16>": 32},
    **{"ptr": 64, "ptr addrspace(1)": 64, "ptr addrspace(4)": 64, "ptr addrspace(3)": 32},
}
_TYPE = re.compile(r"ptr addrspace\(\d+\)|<[^>]*>|\[[^\]]*\]|\S+")
_STEP = re.compile(r"(%\w+) = getelementptr [a-z ]*i8, ptr (%\w+), i64 (-?\d+)")
_ACCESS = re.compile(r"(?:load|store) (?:volatile )?(?:<(\d+) x )?(\w+).*, ptr (%\w+), align")
_COPY = re.compile(r"@llvm\.mem(?:set|cpy|move)\.[\w.]+\((.*), i\d+ (\d+), i1 ")
_ELEMENT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64}


def parameter_types(signature: Signature, ir: str, source: object) -> list[str]:
    """The IR type of each of the body's parameters, once each is known to fit its argument."""
    name = signature.function
    hint = "list the arguments in the body's order: `live_in`, then `environment`, then the scratch"

    def mismatch(what: str) -> SpliceError:
        return SpliceError(f"`{name}` in {source} {what}", code="bad-body", hint=hint)

    head = re.search(rf"^define [^@]*?(\S+) @{name}\((.*%[\w.]+|)\)", ir, re.MULTILINE)
    if head is None:
        raise mismatch('is not defined as an `extern "C" __attribute__((device))` function')
    if head[1] != "void" or "sret(" in head[2]:
        raise mismatch("returns a value; in d4r's convention results go through the scratch")
    parameters = re.findall(r"\s*(.+?) %[\w.]+(?:,|$)", head[2])
    if len(parameters) != len(signature.inputs):
        raise mismatch(f"takes {len(parameters)} arguments, but the call passes {len(signature.inputs)}")
    types = [_TYPE.findall(parameter)[0] for parameter in parameters]
    for number, (slot, type_name, parameter) in enumerate(zip(signature.inputs, types, parameters, strict=True), 1):
        if "byref(" in parameter or not _fits(slot, type_name):
            raise mismatch(f"takes `{type_name}` as argument {number}, but that is {slot.description}")
    return types


def _fits(slot: Slot, type_name: str) -> bool:
    bits = _PARAMETER_BITS.get(type_name, 0)
    return bits == slot.bits or slot.bits <= bits <= 32


def check_word_bounds(body: BodySource, definition: str) -> None:
    """`definition` is the body's optimised IR. LLVM answers a constant index past `in` or `out` by deleting code."""
    sizes = {"in": body.signature.words_in, "out": body.signature.words_out}
    places = {"%0": ("in", 0), "%1": ("out", 0)}
    for name, base, offset in _STEP.findall(definition):
        if base in places:
            places[name] = (places[base][0], places[base][1] + int(offset))
    for pointer, width in sized_accesses(definition):
        array, start = places.get(pointer, ("", 0))
        if array and (start < 0 or start + width > 4 * sizes[array]):
            word = (start if start < 0 else start + width - 1) // 4
            raise SpliceError(
                f"{body.main} uses {array}[{word}], but `{body.signature.function}` has {sizes[array]} words {array}",
                code="bad-body",
                hint=f"index it with the names in {body.header}",
            )


def sized_accesses(definition: str) -> Iterator[tuple[str, int]]:
    """Each pointer that is read or written, with the number of bytes."""
    for count, element, pointer in _ACCESS.findall(definition):
        bits = int(element[1:]) if element[1:].isdigit() else _ELEMENT_BITS.get(element, 8)
        yield pointer, int(count or 1) * bits // 8
    for operands, length in _COPY.findall(definition):
        yield from ((pointer, int(length)) for pointer in re.findall(r"%\w+", operands))
