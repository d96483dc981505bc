"""Checking the shared bytes through which a body written for d4r returns its results."""

from collections.abc import Iterator
from itertools import pairwise
from math import prod

from splicer.analysis.extents import Extents
from splicer.analysis.uniformity import WARP_LANES
from splicer.plan.cut import Cut
from splicer.plan.plan import Plan
from splicer.plan.signature import ResultRegion
from splicer.plan.traps import thread_bound
from splicer.ptx import Effect, Instruction
from splicer.recipe.scalars import ScratchSpec
from splicer.support.errors import Diagnostic


def check_regions(plan: Plan) -> None:
    threads = prod(plan.facts.shape) if plan.facts.shape else thread_bound(plan)
    warps = -(-threads // WARP_LANES)
    for cut in plan.cuts:
        if cut.spec.scalars is None:
            continue
        region = cut.signature.region
        scratch = cut.spec.scalars.scratch
        if not (region and scratch and cut.signature.words_out):
            continue
        slots = [region.start(warp, lane) for warp in range(warps) for lane in range(WARP_LANES)]
        width = 4 * cut.signature.words_out
        used = range(min(slots), max(slots) + width)
        plan.problems += _outside(plan, region, scratch, used)
        plan.problems += _shared_slots(region, scratch, slots, width)
        if not region.is_new:
            extents = Extents(plan.facts.addresses, plan.facts.shape or (threads, threads, threads))
            found = plan.warnings if scratch.assume_free else plan.problems
            found += _in_use(cut, region, scratch, used, extents, warps)


def _outside(plan: Plan, region: ResultRegion, scratch: ScratchSpec, used: range) -> Iterator[Diagnostic]:
    size = region.array.size or (plan.launch.shared if plan.launch else None)
    where = f"the results take bytes {used.start} to {used.stop - 1} of `{region.array}`"
    if size is None:
        hint = "name a launch file in the recipe"
        yield Diagnostic(
            "region-outside", f"{where}, whose size only a launch gives", scratch.table.span("array"), hint
        )
    elif used.stop > size:
        hint = "LLVM deletes a body that stores past an array; move the results, in the recipe and in the body"
        yield Diagnostic("region-outside", f"{where}, which has {size}", scratch.table.span("offset"), hint)


def _shared_slots(region: ResultRegion, scratch: ScratchSpec, slots: list[int], width: int) -> Iterator[Diagnostic]:
    starts = sorted(slots)
    if region.stride < width:
        message = f"lanes share result slots: each returns {width} bytes, and `stride` is {region.stride}"
        yield Diagnostic("shared-slots", message, scratch.table.span("stride"), f"make it {width} or more")
    elif any(later - earlier < width for earlier, later in pairwise(starts)):
        message = f"the block's {len(slots) // WARP_LANES} warps share result slots, so one may read another's results"
        hint = (
            f"set warp_stride = {WARP_LANES * region.stride} and add that for each warp in the body; "
            "if the block is smaller, name a launch file or set `max_threads`"
        )
        yield Diagnostic("shared-slots", message, scratch.table.span("warp_stride"), hint)


def _in_use(
    cut: Cut, region: ResultRegion, scratch: ScratchSpec, used: range, extents: Extents, warps: int
) -> Iterator[Diagnostic]:
    """A later load may want what the results replace. Without a barrier between, another warp's access is a race."""
    suspects = {i for i in _near(cut, forward=True, to_barrier=False) if i.form.effects is not Effect.STORE}
    if warps > 1:
        suspects |= _near(cut, forward=True, to_barrier=True) | _near(cut, forward=False, to_barrier=True)
    where = f"bytes {used.start} to {used.stop - 1} of `{region.array}`, which carry the results of `{cut.name}`"
    hint = (
        "move the results, or give them their own array with `size`; `assume_free = true` leaves it to `splice verify`"
    )
    related = ((scratch.table.span("array"), "the results go here"),)
    clashes = []
    for instruction in sorted(suspects, key=lambda instruction: instruction.position):
        touched = extents.touched(instruction, region.array)
        if touched is None:
            clashes.append(Diagnostic("region-unproven", f"this may touch {where}", instruction.span, hint, related))
        elif touched.start < used.stop and used.start < touched.stop:
            message = f"this can touch bytes {touched.start} to {touched.stop - 1}, and so {where}"
            clashes.append(Diagnostic("region-in-use", message, instruction.span, hint, related))
    yield from {clash.code: clash for clash in reversed(clashes)}.values()  # the first of each kind


def _near(cut: Cut, *, forward: bool, to_barrier: bool) -> set[Instruction]:
    """The surviving instructions that can run after the call, or before it."""
    flow = cut.range.kernel.flow
    found = set()
    edge = cut.range.continuation if forward else cut.entry_position
    first = flow.block_at(edge)
    queue = [(first, [i for i in first.instructions if (i.position >= edge) == forward])]
    if not forward:
        jumps = [jump for jump, label in cut.range.side_entries if label in cut.range.labels_before_call]
        queue += [(block, block.instructions) for block in (flow.block_at(jump.position) for jump in jumps)]
    seen = set()
    for block, instructions in queue:
        for instruction in instructions if forward else reversed(instructions):
            if instruction.position in cut.range:
                continue
            if to_barrier and _stops_all_warps(instruction):
                break
            found.add(instruction)
        else:
            fresh = [other for other in (block.successors if forward else block.predecessors) if other not in seen]
            seen.update(fresh)
            queue += [(other, other.instructions) for other in fresh]
    return found


def _stops_all_warps(instruction: Instruction) -> bool:
    is_barrier = instruction.form.effects is Effect.BARRIER and "sync" in instruction.form
    return is_barrier and instruction.guard is None and len(instruction.operands) == 1
