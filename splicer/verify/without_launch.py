"""Trying a cut with no launch file: the rest of the kernel is blanked out, and made-up values arrive in its live-ins.

A body may count on what the plan knows of them. So those that derive from ids, constants and parameters get their
true values, and those that are the same in all lanes of a warp stay so.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.emit.call_site import recomputation
from splicer.launch import Buffer, Image, Launch, Pointer, Scalar
from splicer.launch.model import Field
from splicer.link.linked import Linked
from splicer.plan import Cut
from splicer.ptx import Edit, Effect, Function, Register, parse_module
from splicer.retarget import Retargeted
from splicer.run import Fault, Options, Watch, execute
from splicer.run.arguments import check_parameter_sizes
from splicer.support.errors import Diagnostic, Inconclusive
from splicer.support.source import Span
from splicer.support.templates import macros
from splicer.verify.bit_patterns import lanes_of
from splicer.verify.register_types import read_type, written_type
from splicer.verify.seeded_values import REGIMES, made_up
from splicer.verify.sides import compared_registers, original_side, spliced_side
from splicer.verify.trial import Trial

GRID = (4, 3, 2)
_MOST_STEPS = 5_000_000  # a made-up value may be a loop's count
_USUAL_BLOCK = (32, 2, 2)
_MEMORY = Effect.LOAD | Effect.STORE | Effect.IMAGE_READ | Effect.IMAGE_WRITE | Effect.CALL
REGISTERS = "made-up registers"
_HINT = "give a launch file, with `--launch` or `launch = ...` in the recipe"


def trial_alone(linked: Linked, bodies: Retargeted, cut: Cut, numerics: str) -> Trial:
    """A body may count on the recipe's launch. So its ids and parameters stay, and which threads make the call."""
    _require_registers_only(cut)
    check_parameter_sizes(linked.plan.kernel.function)
    plan = linked.plan
    statements = cut.range.statements
    in_original = _isolate(plan.kernel.function, statements[0].start, statements[-1].end, _prologue(cut))
    original = original_side(plan, [cut], list(in_original))
    spliced = spliced_side(linked, bodies, [cut], isolating_edits(linked, cut))
    launch = _launch(cut, _loaded(cut), plan.launch, Options(numerics, gpu=linked.gpu))
    blocks = range(min(launch.block_count, prod(GRID)))
    options = Options(
        numerics, checks=True, blocks=blocks, step_limit=_MOST_STEPS, count_statements=True, gpu=linked.gpu
    )
    return Trial(plan, [cut], original, spliced, launch, options, alone=True, is_made_up=plan.launch is not None)


def isolating_edits(linked: Linked, cut: Cut) -> list[Edit]:
    """Those that leave nothing of the spliced entry but the cut's call site."""
    entry = parse_module(linked.spliced.text).entry(linked.plan.kernel.name)
    return list(_isolate(entry, *linked.spliced.sites[cut.name], _prologue(cut)))


def _loaded(cut: Cut) -> list[Register]:
    return [register for register in cut.range.live_in if register not in cut.recomputable_in]


def _prologue(cut: Cut) -> str:
    return str(macros("ptx/without_launch.ptx.j2").prologue(_loaded(cut), recomputation(cut.recomputable_in)))


def _require_registers_only(cut: Cut) -> None:
    for instruction in cut.range.instructions:
        if instruction.form.effects & _MEMORY and instruction.form.space != "param":
            message = f"`{cut.name}` touches memory or calls a function, so it cannot be verified on its own"
            raise Inconclusive(message, instruction.span, hint=_HINT, code="needs-launch")
        if instruction.form.opcode == "isspacep":
            message = f"`{cut.name}` asks where an address leads, and a made-up one leads nowhere"
            raise Inconclusive(message, instruction.span, hint=_HINT, code="needs-launch")
    if cut.range.side_entries:
        message = f"this branch enters `{cut.name}`, so the cut cannot be verified on its own"
        raise Inconclusive(message, cut.range.side_entries[0][0].span, hint=_HINT, code="needs-launch")
    if not compared_registers(cut):
        message = f"`{cut.name}` has no live-outs, so on its own there is nothing to compare"
        raise Inconclusive(message, cut.spec.table.span(), hint=_HINT, code="needs-launch")


def unseen_alone(cut: Cut) -> Iterator[Diagnostic]:
    """What a body could get wrong with every compared register right. Only the memory of a launch would show it."""
    if barrier := next((i for i in cut.range.instructions if i.form.effects & Effect.BARRIER), None):
        message = f"`{cut.name}` holds a barrier, and on its own nothing would show that a body had lost it"
        yield Diagnostic("needs-launch", message, barrier.span, _HINT)


def _isolate(entry: Function, start: int, end: int, prologue: str) -> Iterator[Edit]:
    """Edits that leave only the instructions between two offsets, after the prologue."""
    yield _in_place_of(
        entry.header_span, macros("ptx/without_launch.ptx.j2").header(entry.name, entry.parameter_offsets)
    )
    yield Edit(start, start, " ".join(prologue.split()))
    yield from (_in_place_of(i.span, "") for i in entry.body.instructions if not start <= i.start < end)


def _in_place_of(span: Span, text: str) -> Edit:
    return Edit(span.start, span.end, " ".join(text.split()) + "\n" * span.text.count("\n"))


def _launch(cut: Cut, loaded: list[Register], given: Launch | None, options: Options) -> Launch:
    function = cut.range.kernel.function
    block = given.block if given else _block(cut)
    shape = (prod(GRID), -(-prod(block) // WARP_LANES), WARP_LANES)
    present = _reaching(cut, given, options, shape) if given else _takes_part(cut, shape)
    columns = [present, *(_values(cut, register, shape, seed) for seed, register in enumerate(loaded))]
    records = np.stack(columns, -1).reshape(shape[0], -1, len(columns))[:, : prod(block)]
    buffers = {REGISTERS: Buffer.of(records.astype("<u8").tobytes())}
    last = {0: Pointer(REGISTERS)}
    if given is None:
        parameters = [_parameter(variable.size, seed) for seed, variable in enumerate(function.parameter_offsets)]
        return Launch(function.name, GRID, block, buffers=buffers, params=(*parameters, last))
    # Only their addresses are used.
    buffers = dict.fromkeys(given.buffers, Buffer(1)) | buffers
    images = {name: Image(1, 1, image.format) for name, image in given.images.items()}
    return replace(given, grid=_repeated(given.grid), buffers=buffers, images=images, params=(*given.params, last))


def _repeated(grid: tuple[int, int, int]) -> tuple[int, int, int]:
    """A small grid grows along an axis that it does not use, so that every regime has blocks."""
    x, y, z = grid
    times = -(-prod(GRID) // prod(grid))
    return (x, y, times) if z == 1 else grid


def _block(cut: Cut) -> BlockShape:
    x, y, z = (*cut.range.kernel.function.header.tuning.get("maxntid", _USUAL_BLOCK), 1, 1)[:3]
    return cut.facts.shape or (x, y, z)


def _values(cut: Cut, register: Register, shape: tuple[int, int, int], seed: int) -> NDArray[np.uint64]:
    """[block, warp, lane]. The blocks take the regimes in turn."""
    kernel = cut.range.kernel
    position = cut.entry_position
    type_name = read_type(kernel, register, position) or written_type(kernel, register, position)
    values = np.stack(
        [
            made_up(type_name, register.bits, REGIMES[block % len(REGIMES)], prod(shape[1:]), seed * shape[0] + block)
            for block in range(shape[0])
        ]
    ).reshape(shape)
    return np.broadcast_to(values[..., :1], shape) if cut.is_uniform(register) else values


def _takes_part(cut: Cut, shape: tuple[int, int, int]) -> NDArray[np.uint64]:
    """If the kernel may make the call under divergence, some lanes of the last blocks stay away."""
    present = np.ones(shape, np.uint64)
    is_collective = cut.range.effects & (Effect.WARP | Effect.BARRIER)
    if not is_collective and not cut.facts.uniformity.is_convergent(cut.entry_position):
        last = present[-len(REGIMES) :]
        last[:] = made_up(None, 1, "any", last.size, seed=-1).reshape(last.shape)
    return present


def _reaching(cut: Cut, launch: Launch, options: Options, shape: tuple[int, int, int]) -> NDArray[np.uint64]:
    """The threads that come to the cut on the launch. A grid that has grown repeats them."""
    count = min(launch.block_count, shape[0])
    options = replace(options, blocks=range(count), watches=[Watch(cut.entry_position, ())])
    try:
        (visits,) = execute(cut.range.kernel.module, launch, options).visits
    except Fault as fault:
        raise Inconclusive(
            f"the first blocks do not run alone: {fault.diagnostic.message}", code="original-faults"
        ) from None
    masks = np.zeros((count, shape[1]), np.uint32)
    np.bitwise_or.at(masks, (visits.block, visits.warp), visits.mask)
    return np.resize(lanes_of(masks), shape).astype(np.uint64)


def _parameter(size: int, seed: int) -> dict[int, Field]:
    """Small whole numbers, which suit a count or a size, and some moderate floats."""
    count = -(-size // 4)
    small = made_up("u32", 32, "moderate", count, -2 - seed)
    floats = made_up("f32", 32, "moderate", count, -2 - seed)
    data = np.where(small % 4 == 0, floats, small).astype("<u4").tobytes()[:size]
    return {offset: Scalar("u8", byte) for offset, byte in enumerate(data)}
