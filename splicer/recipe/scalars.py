"""The keys of a cut whose body was written for d4r: scalar arguments in, results through shared memory."""

import re
from dataclasses import dataclass, field

from splicer.recipe.registers import read_registers
from splicer.support import limits
from splicer.support.tables import Table

CONVENTIONS = ("words", "d4r")
SCALAR_KEYS = ("convention", "not_passed", "scratch")


@dataclass(frozen=True)
class ScratchSpec:
    """A shared array of the kernel's, or with `size` a new one. Without `stride`, lanes' results are packed."""

    table: Table = field(repr=False)
    array: str
    size: int | None
    offset: int
    stride: int | None
    warp_stride: int
    assume_free: bool


@dataclass(frozen=True)
class ScalarSpec:
    not_passed: tuple[str, ...]  # live-ins that the body loads or works out for itself
    scratch: ScratchSpec | None


def read_scalars(cut: Table) -> ScalarSpec | None:
    if cut.choice("convention", CONVENTIONS, "words") == "words":
        for key in SCALAR_KEYS[1:]:
            if key in cut:
                raise cut.error(key, f"`{key}` belongs to d4r's convention", 'add convention = "d4r", or remove it')
        return None
    if "source" not in cut:
        raise cut.error("convention", "d4r's convention is for a hand-written body", "name its `source`")
    scratch = _scratch(cut.table("scratch")) if "scratch" in cut else None
    return ScalarSpec(read_registers(cut, "not_passed") or (), scratch)


def _scratch(table: Table) -> ScratchSpec:
    table.allow(["array", "size", "offset", "stride", "warp_stride", "assume_free"])
    array = table.require("array", str)
    for key in ("size", "offset", "stride", "warp_stride"):
        number = table.get(key, int, 4)
        least = 4 if key == "size" else 0
        if number < least or number % 4:
            raise table.error(key, f"`{key}` is {number}", "it counts bytes, in whole words of 4")
        limits.SHARED_BYTES.check(number, table.span(key))
    if "size" in table and not re.fullmatch(r"[A-Za-z]\w*|_\w+", array, re.ASCII):
        raise table.error("array", f"{array!r:.60} cannot be a new array's name", "use letters, digits and `_`")
    return ScratchSpec(
        table=table,
        array=array,
        size=table.optional("size", int),
        offset=table.get("offset", int, 0),
        stride=table.optional("stride", int),
        warp_stride=table.get("warp_stride", int, 0),
        assume_free=table.get("assume_free", bool, False),
    )
