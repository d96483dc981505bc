"""Whether a kernel uses the memory that probes would borrow, found by running it with that memory changed."""

from dataclasses import replace

from splicer.launch import Buffer, Launch
from splicer.launch.contents import contents
from splicer.plan.probes.place import Place
from splicer.ptx import Module
from splicer.run import Fault, execute
from splicer.support.errors import Diagnostic, Refused
from splicer.support.source import Span


def check_place(module: Module, launch: Launch, place: Place, span: Span) -> list[Diagnostic]:
    """Refuses an overlap, and returns warnings. Every block runs, since one that is not probed can still overwrite."""
    here = slice(place.start, place.end)
    before = contents(launch.buffers[place.buffer])
    inverted = before.copy()
    inverted[here] ^= 0xFF  # so no store can leave a byte unchanged in both runs
    changed = replace(launch, buffers={**launch.buffers, place.buffer: Buffer.of(inverted.tobytes())})

    def refusal(what: str) -> Refused:
        where = f"bytes {place.start:,} to {place.end - 1:,} of `{place.buffer}`"
        message = f"the kernel {what}, and the probes' place is {where}"
        return Refused(message, span, code="probe-overlap", hint="choose memory that nothing uses")

    plain = dict(execute(module, launch).memory)
    try:
        other = dict(execute(module, changed).memory)
    except Fault as fault:
        raise refusal(f"fails with {fault.diagnostic.code} when the place holds other bytes") from None
    written = (plain[place.buffer][here] != before[here]) | (other[place.buffer][here] != inverted[here])
    if written.any():
        raise refusal(f"writes byte {place.start + int(written.argmax()):,}")
    for name, data in plain.items():
        differs = data != other[name]
        differs[here if name == place.buffer else slice(0)] = False
        if differs.any():
            raise refusal(f"reads the place: what it writes to `{name}` depends on it")
    if not before[here].any():
        return []
    message = "this kernel does not use the probes' place, but it is not empty, so another one may"
    return [Diagnostic("probe-place-holds-data", message, span, "the rest of the frame may then be wrong")]
