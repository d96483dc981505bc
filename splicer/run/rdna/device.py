"""Running a code object on the CPU, as d4r's runtime would launch it."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch, Pointer
from splicer.launch.blocks import check_blocks
from splicer.run.cpu.abi import FaultKind
from splicer.run.cpu.events import CodeSite, Reporter
from splicer.run.cpu.memory import AddressSpace, NamedRegion
from splicer.run.cpu.program import WORD, refuse
from splicer.run.cpu.workers import Crew, LoadedLaunch, thread_numbers
from splicer.run.interface import Cost, Options, Outcome, VariableBytes
from splicer.run.rdna.code_object import CodeObject
from splicer.run.rdna.control import IMAGE_ADDRESS
from splicer.run.rdna.cost import cost_of
from splicer.run.rdna.dispatch import PER_WAVE, check_launch, packet_and_arguments, scratch_bytes
from splicer.run.rdna.lower import PlacedInstruction, lower, refusal
from splicer.run.served import launches_by_exports
from splicer.support.errors import SpliceError


def run_machine_code(code: CodeObject, launches: Sequence[Launch], main: int, options: Options) -> Outcome:
    """The choice of blocks and the cost are those of the launch numbered `main`. All others count as its prep."""
    if options.watches or options.count_statements:
        raise SpliceError("machine code has no statements to watch or count", hint="run its PTX for these")
    prep, served = launches_by_exports(launches[main], code.kernels, code.exported)
    check_blocks(options.blocks, served)
    memory = AddressSpace([served, *launches], straddles=options.straddles)
    image = np.frombuffer(code.image, np.uint8).copy()
    base = memory.add(NamedRegion("the code object", image))
    for place, address in code.pointers.items():
        image[place : place + 8] = np.array([(base + address) % (1 << 64)], "<u8").view(np.uint8)

    plain = replace(options, blocks=None)
    earlier = [_Dispatch(code, memory, base, launch, plain) for launch in (*launches[:main], *prep)]
    own = _Dispatch(code, memory, base, served, options)
    later = [_Dispatch(code, memory, base, launch, plain) for launch in launches[main + 1 :]]
    warnings = []
    start = time.perf_counter()
    for dispatch in (*earlier, own, *later):
        dispatch.run()
        warnings += dispatch.reporter.findings(dispatch.crew.warnings())
    seconds = time.perf_counter() - start
    cost = own.cost(sum(dispatch.cost(0).cycles for dispatch in (*earlier, *later)))
    addresses = {name: memory.value_of(Pointer(name)) for name in served.buffers}
    return Outcome(
        memory.arrays,
        warnings,
        warp_instructions=cost.instructions,
        thread_instructions=sum(own.counts("threads")),
        seconds=seconds,
        places=[(name, base + place.start) for name, place in code.variables.items()],
        variables={name: _bytes_of(code, image, place) for name, place in code.variables.items()},
        words_read=own.crew.job.races.words_read_of(addresses) if options.global_races else {},
        cost=cost,
    )


def _bytes_of(code: CodeObject, image: NDArray[np.uint8], place: range) -> VariableBytes:
    return VariableBytes(code.image[place.start : place.stop], image[place.start : place.stop])


class _Dispatch:
    """One launch of one kernel. `base` is the address of the code object."""

    def __init__(self, code: CodeObject, memory: AddressSpace, base: int, launch: Launch, options: Options) -> None:
        kernel = code.entry(launch.entry, named_at=launch.spans.get("entry"))
        check_launch(kernel, launch)
        self._generation = code.gpu.generation
        self._program = program = lower(code, kernel, has_one_nan=options.has_one_nan)
        arguments = packet_and_arguments(kernel, launch, memory)
        regions = memory.table(arguments, kernel.shared_bytes + launch.shared, scratch_bytes(kernel))
        lane_values: dict[int, Any] = {slot: words for words, slot in program.lane_tables.items()}
        address = dict(zip(IMAGE_ADDRESS, (base & WORD, base >> 32), strict=True))
        for name, slot in program.ops.specials.items():
            lane_values[slot] = address[name] if name in address else PER_WAVE[name](launch, thread_numbers(launch))
        job = LoadedLaunch(program.ops, launch, regions, options, lane_values)
        self.crew = Crew(job)
        self.reporter = Reporter(job, memory, self._site, {})

    def run(self) -> None:
        self.crew.run(self.crew.block_count)
        event = self.crew.first_fault()
        if event is None:
            return
        item = self._instruction(event.op)
        if event.kind == FaultKind.TRAP and item.instruction.name != "s_trap":
            refuse([refusal(item)])
        raise self.reporter.fault(event)

    def counts(self, unit: str) -> list[int]:
        """How many "warps" or "threads" ran each instruction."""
        return list(self.crew.runs_by_op(unit)[self._program.first_ops].tolist())

    def cost(self, prep_cycles: int) -> Cost:
        waves = self.counts("warps")
        return cost_of(self._program.instructions, waves, self.counts("threads"), self._generation, prep_cycles)

    def _instruction(self, op: int) -> PlacedInstruction:
        return self._program.instructions[max(0, bisect_right(self._program.first_ops, op) - 1)]

    def _site(self, op: int) -> CodeSite:
        item = self._instruction(op)
        return CodeSite(item.function, item.address, None, str(item))
