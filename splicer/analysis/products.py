"""Whole matrix products, which real kernels spread over several phases with loads in between."""

from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

from splicer.analysis.kernel import Kernel
from splicer.analysis.origins import Origins
from splicer.analysis.phases import Chain, Dimensions, Phase, link_chains
from splicer.analysis.ranges import Range
from splicer.analysis.traffic import kind_of

# Between two phases of one product, data is only fetched and addresses stepped.
_FETCHING = ("other", "branches", "barriers", "async_copies", "shared_stores")


@dataclass(frozen=True)
class Product:
    phases: list[int]
    mma: int
    dimensions: Dimensions


def gap_after(kernel: Kernel, phase: Phase) -> Range:
    """What lies between a phase and the next, or the entry's end."""
    following = bisect_right(kernel.phases, phase.start, key=lambda each: each.start)
    is_last = following == len(kernel.phases)
    return Range(kernel, phase.end, len(kernel.statements) if is_last else kernel.phases[following].start)


def find_products(kernel: Kernel, origins: Origins) -> list[Product]:
    """Chains make one product when they share a fragment, and nothing but fetching lies between their starts."""
    phase_of = {mma: phase.index for phase in kernel.phases for mma in phase.mmas}
    # For each phase, the first of those that only fetching parts it from.
    stretch = {phase.index: phase.index for phase in kernel.phases}
    for phase, following in pairwise(kernel.phases):
        kinds = map(kind_of, gap_after(kernel, phase).forms)
        computes = any(kind not in _FETCHING and not kind.endswith("_loads") for kind in kinds)
        if not computes:
            stretch[following.index] = stretch[phase.index]

    groups: dict[Hashable, list[Chain]] = {}
    for chain in link_chains(list(phase_of), origins.value):
        begins = stretch[phase_of[chain.mmas[0]]]
        group = groups.setdefault((begins, "a", chain.a), [])
        other = groups.setdefault((begins, "b", chain.b), [])
        group.append(chain)
        if other is not group:
            group += other
            for member in other:
                groups[begins, "a", member.a] = group
                groups[begins, "b", member.b] = group
            groups[begins, "b", chain.b] = group

    products = []
    for group in {id(group): group for group in groups.values()}.values():
        mmas = [mma for chain in group for mma in chain.mmas]
        products.append(Product(sorted({phase_of[mma] for mma in mmas}), len(mmas), Dimensions.of(group)))
    return sorted(products, key=lambda product: product.phases)
