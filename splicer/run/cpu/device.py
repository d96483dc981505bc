"""Running a sequence of launches on the CPU."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch
from splicer.ptx import Module
from splicer.run.arguments import checked_entry, parameter_block
from splicer.run.cpu import abi
from splicer.run.cpu.events import Reporter
from splicer.run.cpu.layout import lay_out
from splicer.run.cpu.lower import lower
from splicer.run.cpu.memory import Memory
from splicer.run.cpu.watches import read_logs
from splicer.run.cpu.workers import Job, Worker, run_workers
from splicer.run.interface import Finding, Options, Outcome, Visits


def run_on_cpu(module: Module, launches: Sequence[Launch], main: int, options: Options) -> Outcome:
    """Watches and the choice of blocks apply to the launch numbered `main`."""
    memory = Memory(module, [launches[main], *launches])
    plain = replace(options, watches=(), blocks=None)
    jobs = [_job(memory, launch, options if index == main else plain) for index, launch in enumerate(launches)]
    warnings: list[Finding] = []
    visits: list[Visits] = []
    counts: dict[str, NDArray[np.uint64]] = {}
    threads, seconds = 0, 0.0
    for job in jobs:
        start = time.perf_counter()
        workers = run_workers(job)
        seconds += time.perf_counter() - start
        warnings += _check(job, memory, workers)
        threads += _count(job, workers, counts)
        if job.options.watches:
            visits = read_logs(job.options.watches, (log for worker in workers for log in worker.logs))
    warps = sum(int(array.sum()) for array in counts.values())
    counts, layout = counts if options.count_statements else {}, jobs[main].layout
    places = [(variable.name, at) for variable, at in (layout.shared | layout.local | memory.variables).items()]
    return Outcome(memory.arrays, warnings, visits, warps, threads, counts, seconds, places=places)


def _job(memory: Memory, launch: Launch, options: Options) -> Job:
    entry = checked_entry(memory.module, launch)
    layout = lay_out(entry, launch.shared)
    program = lower(layout, memory, options.numerics, options.watches)
    regions = memory.table(parameter_block(entry, launch, memory.value_of), layout.shared_bytes, layout.local_bytes)
    return Job(program, layout, launch, regions, options)


def _check(job: Job, memory: Memory, workers: Sequence[Worker]) -> list[Finding]:
    reporter = Reporter(job, memory)
    if faults := [worker.record.fault for worker in workers if worker.record.fault.kind]:
        raise reporter.fault(min(faults, key=lambda event: event.block))
    tables = [worker.arrays["warnings"] for worker in workers if job.options.checks]
    return reporter.findings(abi.Event(*row) for table in tables for row in table[table["kind"] != 0].tolist())


def _count(job: Job, workers: Sequence[Worker], counts: dict[str, NDArray[np.uint64]]) -> int:
    """Adds to how many warps ran each statement, and returns the number of thread-instructions."""
    warps, threads = (
        np.sum([worker.arrays["tallies"][name] for worker in workers], axis=0).cumsum() for name in ("warps", "threads")
    )
    for function, ops in job.program.first_ops.items():
        by_statement = counts.setdefault(function.name, np.zeros(len(function.body.statements), np.uint64))
        by_statement[[instruction.position for instruction in function.body.instructions]] += warps[ops]
    return sum(int(threads[ops].sum()) for ops in job.program.first_ops.values())
