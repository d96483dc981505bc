"""The memory that probes write to."""

from dataclasses import dataclass, replace

from splicer.launch import Buffer, Launch, Pointer
from splicer.plan.probes.records import ALIGNMENT
from splicer.ptx import Function
from splicer.recipe import ProbeSpec
from splicer.support.errors import Refused

OWN_BUFFER = "splice-probes"


@dataclass(frozen=True)
class Place:
    """`size` bytes from `start` in a launch's buffer: `offset` past the pointer at byte `pointer` of parameter `param`.

    `arguments` lists each pointer into that buffer, as its byte in the argument block and its offset in the buffer.
    A dump names the buffer after any one of them.
    """

    buffer: str
    start: int
    size: int
    param: int
    pointer: int = 0
    offset: int = 0
    arguments: tuple[tuple[int, int], ...] = ()

    @property
    def is_own(self) -> bool:
        """Whether it is a buffer of its own, behind a parameter that the probed kernel gains."""
        return not self.arguments

    @property
    def end(self) -> int:
        return self.start + self.size

    def launch(self, launch: Launch) -> Launch:
        """How a probed kernel is launched."""
        if not self.is_own:
            return launch
        buffers = {**launch.buffers, self.buffer: Buffer(self.size)}
        return replace(launch, buffers=buffers, params=(*launch.params, {0: Pointer(self.buffer)}))


def own_place(launch: Launch, size: int) -> Place:
    name = OWN_BUFFER
    while name in launch.memory:
        name += "_"
    return Place(name, 0, size, len(launch.params))


def named_place(spec: ProbeSpec, function: Function, launch: Launch) -> Place:
    """The recipe's place, if the launch has room there and no argument points into it."""
    table = spec.table
    starts = list(function.parameter_offsets.values())
    if spec.param >= min(len(starts), len(launch.params)):
        raise table.error("param", f"there is no parameter {spec.param}", "they count from 0")
    pointer = launch.params[spec.param].get(spec.pointer)
    if not isinstance(pointer, Pointer):
        choices = [str(at) for at, item in launch.params[spec.param].items() if isinstance(item, Pointer)]
        hint = f"it has pointers at {', '.join(choices)}" if choices else "choose another `param`"
        raise table.error("pointer", f"parameter {spec.param} holds no pointer at byte {spec.pointer}", hint)
    arguments = []
    for start, fields in zip(starts, launch.params, strict=False):
        for at, item in sorted(fields.items()):
            if isinstance(item, Pointer) and item.buffer == pointer.buffer:
                arguments.append((start + at, item.offset))
    first_byte = pointer.offset + spec.offset
    place = Place(pointer.buffer, first_byte, spec.size, spec.param, spec.pointer, spec.offset, tuple(arguments))

    room = launch.buffers[place.buffer].size
    where = f"bytes {place.start:,} to {place.end - 1:,} of `{place.buffer}`"
    if place.end > room:
        message = f"the probes would write {where}, which has only {room:,}"
        raise Refused(message, table.span("offset"), code="probe-out-of-bounds", hint="lower `offset` or `size`")
    if place.start % ALIGNMENT:
        hint = f"add {-place.start % ALIGNMENT} to `offset`"
        message = f"the probes' place, {where}, must start at a multiple of {ALIGNMENT}"
        raise Refused(message, table.span("offset"), code="probe-misaligned", hint=hint)
    for argument, offset in arguments:
        # The named pointer may be one that is there only for the probes; running the kernel tells.
        if place.start <= offset < place.end and argument != starts[spec.param] + spec.pointer:
            message = f"the argument at byte {argument} points into the probes' place, {where}"
            raise Refused(message, table.span("offset"), code="probe-overlap", hint="choose unused memory")
    return place
