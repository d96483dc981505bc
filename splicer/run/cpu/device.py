"""Running a sequence of launches on the CPU."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch, Pointer
from splicer.ptx import Module
from splicer.run.arguments import checked_entry, parameter_block
from splicer.run.cpu.builder import PtxProgram
from splicer.run.cpu.events import CodeSite, Reporter
from splicer.run.cpu.layout import lay_out
from splicer.run.cpu.lower import lower
from splicer.run.cpu.memory import Memory
from splicer.run.cpu.slots import PER_THREAD
from splicer.run.cpu.watches import read_logs
from splicer.run.cpu.workers import ALL_LOGS, Crew, LoadedLaunch, thread_numbers
from splicer.run.interface import Finding, Options, Outcome, Visits


def run_on_cpu(module: Module, launches: Sequence[Launch], main: int, options: Options) -> Outcome:
    """Watches and the choice of blocks apply to the launch numbered `main`."""
    run = CpuRun(module, launches, main, options)
    visits = run.advance(ALL_LOGS)
    return replace(run.finish(), visits=visits)


class CpuRun:
    """A run that can pause between blocks of its main launch, so that what the watches saw need not all be held.

    The launches before the main one run at once, and those after it in `finish`.
    """

    def __init__(self, module: Module, launches: Sequence[Launch], main: int, options: Options) -> None:
        self._options = options
        self._memory = Memory(module, [launches[main], *launches], straddles=options.straddles)
        self._warnings: list[Finding] = []
        self._counts: dict[str, NDArray[np.uint64]] = {}
        self._thread_instructions = 0
        self._seconds = 0.0
        plain = replace(options, watches=(), blocks=None)
        jobs = [_job(self._memory, item, options if index == main else plain) for index, item in enumerate(launches)]
        for job in jobs[:main]:
            self._run_to_end(Crew(job))
        self._main = Crew(jobs[main])
        self._later = jobs[main + 1 :]

    @property
    def blocks_done(self) -> int:
        return self._main.blocks_done

    @property
    def next_block(self) -> int:
        """Every block below this number that is to run has run."""
        return self._main.next_block

    @property
    def has_blocks_left(self) -> bool:
        return self._main.blocks_done < self._main.block_count

    @property
    def buffer_addresses(self) -> dict[str, int]:
        return {name: self._memory.value_of(Pointer(name)) for name in self._main.job.launch.buffers}

    def advance(self, log_bytes: int, until: int | None = None) -> list[Visits]:
        """Run whole blocks until the watches have seen about `log_bytes`, or `until` blocks are done."""
        self._run(self._main, self._main.block_count if until is None else until, log_bytes)
        logs = []
        for worker in self._main.workers:
            logs += worker.take_logs()
        return read_logs(self._options.watches, logs)

    def finish(self) -> Outcome:
        """Call it once, when no blocks are left. The outcome has no visits."""
        self._tally(self._main)
        for job in self._later:
            self._run_to_end(Crew(job))
        layout = self._main.job.program.layout
        addresses = layout.shared | layout.local | self._memory.variables
        return Outcome(
            self._memory.arrays,
            self._warnings,
            warp_instructions=sum(int(array.sum()) for array in self._counts.values()),
            thread_instructions=self._thread_instructions,
            statement_counts=self._counts if self._options.count_statements else {},
            seconds=self._seconds,
            places=[(variable.name, at) for variable, at in addresses.items()],
            effective_counts=_effective_counts(self._main) if self._options.count_statements else {},
            words_read=self._main.job.races.words_read_of(self.buffer_addresses) if self._options.global_races else {},
            variables=self._memory.variable_bytes,
        )

    def _run_to_end(self, crew: Crew[PtxProgram]) -> None:
        self._run(crew, crew.block_count, ALL_LOGS)
        self._tally(crew)

    def _run(self, crew: Crew[PtxProgram], end: int, log_bytes: int) -> None:
        start = time.perf_counter()
        crew.run(end, log_bytes)
        self._seconds += time.perf_counter() - start
        if (event := crew.first_fault()) is not None:
            raise _reporter(crew.job, self._memory).fault(event)

    def _tally(self, crew: Crew[PtxProgram]) -> None:
        self._warnings += _reporter(crew.job, self._memory).findings(crew.warnings())
        self._thread_instructions += _count(crew, self._counts)


def _job(memory: Memory, launch: Launch, options: Options) -> LoadedLaunch[PtxProgram]:
    entry = checked_entry(memory.module, launch)
    layout = lay_out(entry, launch.shared)
    program = lower(layout, memory, options)
    regions = memory.table(parameter_block(entry, launch, memory.value_of), layout.shared_bytes, layout.local_bytes)
    specials = {slot: PER_THREAD[name](launch, thread_numbers(launch)) for name, slot in program.specials.items()}
    return LoadedLaunch(program, launch, regions, options, specials)


def _reporter(job: LoadedLaunch[PtxProgram], memory: Memory) -> Reporter:
    def site_of(op: int) -> CodeSite:
        begun = [(function, ops) for function, ops in job.program.first_ops.items() if ops and ops[0] <= op]
        function, ops = begun[-1]
        instruction = function.body.instructions[bisect_right(ops, op) - 1]
        return CodeSite(function.name, instruction.position, instruction.span)

    return Reporter(job, memory, site_of, job.program.layout.shared)


def _effective_counts(crew: Crew[PtxProgram]) -> dict[str, NDArray[np.uint64]]:
    warps = crew.runs_by_op("warps") - crew.runs_by_op("idle_warps")
    counts = {}
    for function, ops in crew.job.program.first_ops.items():
        counts[function.name] = np.zeros(len(function.body.statements), np.uint64)
        counts[function.name][[instruction.position for instruction in function.body.instructions]] = warps[ops]
    return counts


def _count(crew: Crew[PtxProgram], counts: dict[str, NDArray[np.uint64]]) -> int:
    """Adds to how many warps ran each statement, and returns the number of thread-instructions."""
    job = crew.job
    warps = crew.runs_by_op("warps")
    threads = crew.runs_by_op("threads")
    for function, ops in job.program.first_ops.items():
        by_statement = counts.setdefault(function.name, np.zeros(len(function.body.statements), np.uint64))
        by_statement[[instruction.position for instruction in function.body.instructions]] += warps[ops]
    return sum(int(threads[ops].sum()) for ops in job.program.first_ops.values())
