"""Matching the parameters of a body written for d4r with the call. LLVM would link any mismatch without a word."""

import re

from splicer.plan import Signature, Slot
from splicer.support.errors import SpliceError

_BITS = {
    **{f"i{bits}": bits for bits in (1, 8, 16, 32, 64)},
    **{"half": 16, "float": 32, "double": 64, "<2 x half>": 32, "<2 x i16>": 32},
    **{"ptr": 64, "ptr addrspace(1)": 64, "ptr addrspace(4)": 64, "ptr addrspace(3)": 32},
}
_TYPE = re.compile(r"ptr addrspace\(\d+\)|<[^>]*>|\[[^\]]*\]|\S+")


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
    bits = _BITS.get(type_name, 0)
    return bits == slot.bits or slot.bits <= bits <= 32
