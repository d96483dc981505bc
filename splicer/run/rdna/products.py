"""What the name of a WMMA opcode says: its elements, the registers of its operands, and its modelled cycles."""

import re
from dataclasses import dataclass
from functools import cache

_NAME = re.compile(r"v_(wmma|swmmac)_(f32|i32|f16|bf16)_16x16x(\d+)_([a-z]+\d+)(?:_([a-z]+\d+))?")
_ELEMENT_BITS = {"f16": 16, "bf16": 16, "fp8": 8, "bf8": 8, "iu8": 8, "iu4": 4}


@dataclass(frozen=True)
class WaveProduct:
    """A sparse one adds to its destination, and its third source says where the elements of A lie."""

    sums: str
    a: str
    b: str
    depth: int
    is_sparse: bool
    generation: int

    @property
    def element_bits(self) -> int:
        return _ELEMENT_BITS[self.a]

    @property
    def is_integer(self) -> bool:
        return self.a.startswith("iu")

    @property
    def b_words(self) -> int:
        """On gfx11 each half of the wave holds all of k, and on gfx12 half of it."""
        return self.depth * self.element_bits // (32 if self.generation == 11 else 64)

    @property
    def a_words(self) -> int:
        return self.b_words // 2 if self.is_sparse else self.b_words

    @property
    def sum_words(self) -> int:
        return 4 if self.generation > 11 and self.sums.endswith("16") else 8

    @property
    def result_type(self) -> str:
        return f"b{32 * self.sum_words}"

    @property
    def source_types(self) -> tuple[str, str, str]:
        return f"b{32 * self.a_words}", f"b{32 * self.b_words}", "b32" if self.is_sparse else self.result_type

    @property
    def cycles(self) -> int:
        if self.generation == 11:
            return 16 if self.element_bits == 4 else 32
        return 16 if self.element_bits == 16 else 8


@cache
def product_named(name: str, generation: int) -> WaveProduct | None:
    found = _NAME.fullmatch(name)
    if found is None:
        return None
    return WaveProduct(found[2], found[4], found[5] or found[4], int(found[3]), found[1] == "swmmac", generation)
