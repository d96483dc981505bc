"""The cycle model: a SIMD has one vector port, so add up how long each executed instruction holds it.

Scalar and memory instructions, waits and hints take none of it. The sum is a lower bound, and never a time.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from splicer.run.interface import Cost
from splicer.run.rdna.decoder import element_type
from splicer.run.rdna.instructions import MachineInstruction, type_bits
from splicer.run.rdna.lower import PlacedInstruction
from splicer.run.rdna.products import product_named

_ENCODING = re.compile(r"(_e32|_e64)?(_dpp)?$")
_SLOW = (
    (re.compile(r"_f64"), 16),
    (re.compile(r"v_mul_(lo|hi)_[iu]32$|v_mad_(co_)?[iu]64"), 4),
    (re.compile(r"v_(lshl|lshr|ashr)rev_[bi]64"), 2),
)


@cache
def cycles_of(name: str, generation: int) -> int:
    """A dual pair counts as its first."""
    if product := product_named(name, generation):
        return product.cycles
    if not name.startswith("v_") or name == "v_nop":
        return 0
    return next((cycles for pattern, cycles in _SLOW if pattern.search(name)), 1)


def static_cycles(mix: Mapping[str, int], generation: int) -> int:
    """Of a listing, from the count of each mnemonic: every instruction once, however often it runs."""
    return sum(count * cycles_of(_ENCODING.sub("", name), generation) for name, count in mix.items())


def _bytes_loaded(instruction: MachineInstruction, waves: int, lanes: int) -> int:
    """From buffers, variables and the arguments. A scalar load is made once for its wave."""
    if "_load" not in instruction.name or instruction.encoding not in ("GLOBAL", "FLAT", "SMEM"):
        return 0
    return type_bits(element_type(instruction.name)) // 8 * (waves if instruction.encoding == "SMEM" else lanes)


def cost_of(
    placed: Sequence[PlacedInstruction], waves: Sequence[int], lanes: Sequence[int], generation: int, prep_cycles: int
) -> Cost:
    """From how many waves and active lanes ran each instruction."""
    runs = {}
    cycles = {}
    mix: Counter[str] = Counter()
    wmma_cycles = bytes_loaded = 0
    for item, wave_count, lane_count in zip(placed, waves, lanes, strict=True):
        if not wave_count:
            continue
        name = item.instruction.name
        runs[item.address] = wave_count
        cycles[item.address] = wave_count * cycles_of(name, generation)
        mix[name] += wave_count
        bytes_loaded += _bytes_loaded(item.instruction, wave_count, lane_count)
        if product_named(name, generation):
            wmma_cycles += cycles[item.address]
    return Cost(sum(waves), sum(cycles.values()), wmma_cycles, prep_cycles, bytes_loaded, runs, cycles, dict(mix))
