"""Putting the compiled code's faults and warnings into words, each at its line or its address."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from splicer.ptx import Variable
from splicer.run.cpu.abi import PARAM_START, REGION_SHIFT, FaultKind, WarningKind, Window
from splicer.run.cpu.memory import AddressSpace
from splicer.run.cpu.workers import LoadedLaunch
from splicer.run.interface import Fault, Finding
from splicer.support import limits
from splicer.support.errors import Diagnostic
from splicer.support.source import Span

_MOST_WARPS = 32  # the agents after them are bulk copies
_ADDRESS_HINT = "check the launch's buffer sizes, parameters and grid"
_BARRIER_HINT = "every thread that has not exited must reach the barrier"
_DEADLOCK = "deadlock: every warp waits, and the mbarrier at {place} "
_COUNT_HINT = "check the count that it was initialised with against the threads that arrive"
_BYTES_HINT = "check its `expect_tx` against the sizes of the copies"
_WAIT_HINT = "a wait, or a fence before the barrier, is missing; a GPU would give old values at times"
_UNSET_HINT = "it reads as zero here, but a GPU gives whatever was left there"

# Each kind's code, message and hint.
_FAULTS = {
    FaultKind.OUT_OF_BOUNDS: (
        "out-of-bounds",
        "an access of {detail} bytes at {place} is out of bounds",
        _ADDRESS_HINT,
    ),
    FaultKind.READ_ONLY: ("out-of-bounds", "a store to {place}, which is read-only", _ADDRESS_HINT),
    FaultKind.MISALIGNED: ("misaligned", "an access at {place} is not aligned to {detail} bytes", _ADDRESS_HINT),
    FaultKind.BARRIER_SPLIT: ("barrier", "the lanes of one warp are at different barriers", _BARRIER_HINT),
    FaultKind.BARRIER_STUCK: ("barrier", "not all threads reach this barrier: only warps {bits} do", _BARRIER_HINT),
    FaultKind.BARRIER_BYPASSED: ("barrier", "not all threads reach this barrier: some go round it", _BARRIER_HINT),
    FaultKind.BARRIER_COUNT: (
        "barrier",
        "this barrier cannot be for {detail} threads",
        "the count is a multiple of 32, and the same for all that arrive",
    ),
    FaultKind.BARRIER_TWICE: (
        "barrier",
        "the warp comes to barrier {detail} again before it has completed",
        "after `bar.arrive`, a warp must learn that the others have passed, as from a second barrier",
    ),
    FaultKind.NO_MBARRIER: (
        "barrier",
        "there is no mbarrier at {place}",
        "initialise it in shared memory, with a barrier before other warps use it",
    ),
    FaultKind.MBARRIER_COUNT: ("barrier", "the mbarrier at {place} cannot count {detail:,} more arrivals", _COUNT_HINT),
    FaultKind.TOO_MANY_MBARRIERS: ("limit", "the block has more than {detail:,} mbarriers, the limit", None),
    FaultKind.ARRIVALS_MISSING: ("barrier", _DEADLOCK + "still lacks {detail:,} of its arrivals", _COUNT_HINT),
    FaultKind.BYTES_MISSING: ("barrier", _DEADLOCK + "still expects {detail:,} bytes", _BYTES_HINT),
    FaultKind.BYTES_UNEXPECTED: ("barrier", _DEADLOCK + "got {detail:,} bytes more than it expects", _BYTES_HINT),
    FaultKind.BULK_SIZE: ("misaligned", "a bulk copy of {detail:,} bytes is not one of a multiple of 16", None),
    FaultKind.PARTIAL_WARP: (
        "partial-warp",
        "only lanes {subject:#010x} reach this instruction, and it needs more",
        "run it where the warp has not diverged, and launch whole warps",
    ),
    FaultKind.STEP_LIMIT: (
        "step-limit",
        "the block has not finished after {limit:,} steps",
        "look for an endless loop here, or raise --step-limit",
    ),
    FaultKind.LOG_FULL: (
        "limit",
        f"one block has passed here so often that its live-outs take over {limits.LOG_BYTES.most:,} bytes, the limit",
        "look for an endless loop round the cut, or use a launch that loops less",
    ),
    FaultKind.TRAP: ("trap", "the kernel trapped", "check the launch's parameters against what the kernel asserts"),
    FaultKind.BAD_BRANCH: ("bad-branch", "the index {subject} lies beyond this branch's targets", None),
    FaultKind.TOO_DEEP: ("step-limit", "calls and branches nest too deeply", None),
    FaultKind.WMMA_HALVES: (
        "wmma-halves",
        "word {detail} of WMMA operand {operand} differs between the halves of the wave",
        "on gfx11, lanes 16 to 31 must repeat the A and B of lanes 0 to 15",
    ),
    FaultKind.BAD_HANDLE: ("bad-handle", "{subject:#x} is no image's handle", "check the launch's parameters"),
    FaultKind.OUTSIDE_IMAGE: ("out-of-bounds", "{point} lies outside the surface, and the access traps", _ADDRESS_HINT),
    FaultKind.IMAGE_MISALIGNED: ("misaligned", "the x of {point} is not a multiple of {detail} bytes", None),
    FaultKind.NOT_WAITED: ("missing-wait", "{register} is used before its load has been waited for", _WAIT_HINT),
    FaultKind.LDS_NOT_WAITED: ("missing-wait", "the wave comes to a barrier before its LDS access is done", _WAIT_HINT),
    FaultKind.NOT_SIGNALLED: ("barrier", "the wave waits at a barrier that it has not signalled", _BARRIER_HINT),
    FaultKind.BAD_JUMP: ("bad-branch", "the wave goes on where no instruction of its functions begins", None),
    FaultKind.BAD_DESCRIPTOR: ("bad-handle", "this is no image's descriptor and sampler", "check the parameters"),
    FaultKind.BAD_REGISTER: ("out-of-bounds", "the index {subject} leads past the wave's registers", None),
}
_WARNINGS = {
    WarningKind.RACE: ("shared-race", "this access to {place} races with {other}", "put a barrier between them"),
    WarningKind.GLOBAL_RACE: (
        "global-race",
        "this access to {place} races with another warp, of block {rival}",
        "give each warp its own bytes, or put a barrier between warps of one block",
    ),
    WarningKind.UNSET_STORED: ("unset-stored", "a value that was never set is stored to {place}", _UNSET_HINT),
    WarningKind.UNSET_ADDRESS: ("unset-address", "this address depends on a value that was never set", _UNSET_HINT),
    WarningKind.UNSET_BRANCH: ("unset-branch", "this condition depends on a value that was never set", _UNSET_HINT),
    WarningKind.INACTIVE_LANE: (
        "inactive-lane",
        "this reads lane {detail}, which is not active",
        "exchange values where the wave has not diverged",
    ),
}


@dataclass(frozen=True)
class CodeSite:
    """A statement of PTX, which has a span, or an instruction of machine code, which has an address and a text."""

    function: str
    position: int
    span: Span | None
    text: str = ""


class Reporter:
    def __init__(
        self,
        job: LoadedLaunch[Any],
        memory: AddressSpace,
        site_of: Callable[[int], CodeSite],
        shared_arrays: Mapping[Variable, int],
    ) -> None:
        self.job = job
        self.memory = memory
        self._site_of = site_of
        self._shared_arrays = shared_arrays

    def fault(self, event: Any) -> Fault:
        """`event` is an abi.Event."""
        code, template, hint = _FAULTS[FaultKind(event.kind)]
        op = event.op
        related = []
        if event.kind == FaultKind.BARRIER_BYPASSED:
            op = event.detail
            related = [(event.op, "and go on to store here")]
        elif event.kind == FaultKind.BARRIER_SPLIT and event.detail != op:
            related = [(event.detail, "the others are here")]
        elif event.kind in (FaultKind.NOT_WAITED, FaultKind.LDS_NOT_WAITED):
            related = [(event.detail, "the access is here")]
        message = template.format(
            subject=event.subject,
            detail=event.detail,
            place=self._place(event.subject)[1],
            bits=", ".join(str(bit) for bit in range(32) if event.subject >> bit & 1),
            point=tuple(((event.subject >> shift) + (1 << 31)) % (1 << 32) - (1 << 31) for shift in (0, 32)),
            operand="B" if event.subject else "A",
            register=f"s{event.subject}" if event.subject < 128 else f"v{event.subject - 128}",
            limit=self.job.options.step_limit,
        )
        site = self._site_of(op)
        fault = Fault(message)
        fault.diagnostics = [self._diagnostic(code, message + self._thread(event), hint, site, related)]
        fault.address = None if site.span else site.position
        fault.block = self.job.launch.block_at(event.block)
        fault.warp = event.warp
        fault.lane = event.lane
        fault.function = site.function
        return fault

    def findings(self, events: Iterable[Any]) -> list[Finding]:
        """For each statement and kind, the one from the lowest block."""
        found: dict[tuple[CodeSite, int], Finding] = {}
        races: dict[tuple[int, str], NDArray[Any] | None] = {}
        for event in sorted(events, key=lambda event: (event.block, event.op, event.kind)):
            site = self._site_of(event.op)
            code, template, hint = _WARNINGS[WarningKind(event.kind)]
            address = event.subject
            related = []
            other = f"warp {event.subject >> 32}"
            if event.kind == WarningKind.RACE and event.subject >> 32 >= _MOST_WARPS:
                other = "a bulk copy"
                hint = "wait for the copy first, on its mbarrier or its group"
            if event.kind == WarningKind.RACE:
                address = Window.SHARED << REGION_SHIFT | event.subject & 0xFFFFFFFF
                related = [(event.detail, f"{other} is here")]
            subject, place = self._place(address)
            rival = list(self.job.launch.block_at(event.detail))
            message = template.format(place=place, other=other, rival=rival, detail=event.detail)
            message += self._thread(event)
            diagnostic = self._diagnostic(code, message, hint, site, related)
            if (event.kind, subject) not in races:
                races[event.kind, subject] = self._races(event.kind, subject, address)
            finding = Finding(diagnostic, site.function, site.position, subject, races[event.kind, subject])
            found.setdefault((site, event.kind), finding)
        return sorted(found.values(), key=lambda finding: finding.diagnostic.line or finding.position)

    def _diagnostic(
        self, code: str, message: str, hint: str | None, site: CodeSite, related: Sequence[tuple[int, str]]
    ) -> Diagnostic:
        """`related` holds ops. Machine code has no lines to show, so its places become part of the message."""
        others = [(self._site_of(op), remark) for op, remark in related]
        if site.span is None:
            message = "; ".join([f"{site.text}: {message}", *(f"{remark}: {other.text}" for other, remark in others)])
        spans = tuple((other.span, remark) for other, remark in others if other.span)
        return Diagnostic(code, message, site.span, hint, spans)

    def _races(self, kind: int, subject: str, address: int) -> NDArray[Any] | None:
        records = self.job.races
        if kind == WarningKind.GLOBAL_RACE:
            return records.in_region(address >> REGION_SHIFT)
        if kind != WarningKind.RACE:
            return None
        for variable, start in self._shared_arrays.items():
            if variable.name == subject:
                return records.shared[start:][: variable.size or None]
        return records.shared

    def _thread(self, event: Any) -> str:
        return f" (block {list(self.job.launch.block_at(event.block))}, warp {event.warp}, lane {event.lane})"

    def _place(self, address: int) -> tuple[str, str]:
        """The name of what lies nearest to an address, and the address in words."""
        index = (address + (1 << REGION_SHIFT - 1)) >> REGION_SHIFT
        offset = address - (index << REGION_SHIFT)
        if region := self.memory.regions.get(index):
            return region.name, f"byte {offset - region.start:,} of `{region.name}` ({region.data.size:,} bytes)"
        if not 1 <= index <= len(Window):
            return "", f"address {address:#x}"
        window = Window(index)
        size = self.job.regions[index].size
        offset = (offset + (1 << 31)) % (1 << 32) - (1 << 31) - (PARAM_START if window == Window.PARAM else 0)
        arrays = self._shared_arrays if window == Window.SHARED else {}
        holders = [variable for variable, start in arrays.items() if start <= offset < start + (variable.size or size)]
        if holders and offset < size:
            return holders[0].name, f"byte {offset - arrays[holders[0]]:,} of shared `{holders[0]}`"
        return "", f"byte {offset:,} of {window.name.lower()} memory ({size:,} bytes)"
