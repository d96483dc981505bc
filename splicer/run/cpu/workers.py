"""Spreading a launch's blocks over threads. Each thread has memory for one block, whatever the size of the grid."""

import ctypes
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import prod
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch
from splicer.run.cpu import abi, jit
from splicer.run.cpu.abi import SLOT, Window, zeros
from splicer.run.cpu.program import P
from splicer.run.cpu.races import RaceRecords
from splicer.run.cpu.routines import RUN_BLOCKS, STATE_SIZE
from splicer.run.cpu.watches import record_size
from splicer.run.interface import Options
from splicer.support import limits
from splicer.support.exhaustion import OutOfMemory, address_space_cap, reporting_exhaustion
from splicer.support.limits import usable_cores

ALL_LOGS = 1 << 63
_LOG_WORDS = 1 << 18
_OPS_A_TURN = 500_000  # roughly, between two returns to Python, where a fault or Ctrl-C stops the run
_ROOM_A_THREAD = 3 * limits.LOG_BYTES.most  # under a cap, each must be able to reach that limit
_MOST_THREADS = 1024
_RunBlocks = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64)


def thread_numbers(launch: Launch) -> NDArray[np.int64]:
    """[warp, lane]"""
    return np.arange(32 * launch.warps, dtype=np.int64).reshape(launch.warps, 32)


class LoadedLaunch(Generic[P]):
    """A program linked to its compiled code and its memory. `lane_values` are by slot, warp and lane."""

    def __init__(
        self, program: P, launch: Launch, regions: Any, options: Options, lane_values: Mapping[int, Any]
    ) -> None:
        self.program = program
        self.lane_values = lane_values
        self.launch = launch
        self.options = options
        runs, tracks, *numbers = zip(*program.ops, strict=True)
        tracks = tracks if options.checks else (None,) * len(runs)
        codes = dict.fromkeys((RUN_BLOCKS, STATE_SIZE, *runs, *tracks))
        address: dict[Any, int] = {None: 0, **jit.addresses([code for code in codes if code])}
        self.run_blocks = _RunBlocks(address[RUN_BLOCKS])
        self.state_size = ctypes.CFUNCTYPE(ctypes.c_uint64)(address[STATE_SIZE])()

        self.ops = np.zeros(len(runs), abi.Op)
        self.regions = regions
        self.ops["run"] = [address[code] for code in runs]
        self.ops["track"] = [address[code] for code in tracks]
        for name, column in zip(("operands", "count", "guard", "kind", "outputs"), numbers, strict=True):
            self.ops[name] = column
        self.operands = np.array(program.operands, np.uint32)
        self.races = RaceRecords(regions, options)
        self.record = abi.Job(
            ops=self.ops.ctypes.data,
            operands=self.operands.ctypes.data,
            regions=ctypes.addressof(regions),
            region_count=len(regions),
            claims=self.races.claims_address,
            shared_races=self.races.shared.ctypes.data,
            is_backwards=options.is_backwards,
            step_limit=min(options.step_limit, 1 << 63),
            log_limit=limits.LOG_BYTES.most,
            grid_x=launch.grid[0],
            grid_y=launch.grid[1],
            threads=prod(launch.block),
            warps=launch.warps,
            slot_bytes=program.slot_bytes,
            local_bytes=regions[Window.LOCAL].size,
            block_slots=program.block_slots,
            spare_slots=program.spare_slots,
            exec_slot=program.exec_slot,
        )


class Worker:
    def __init__(self, job: LoadedLaunch[Any]) -> None:
        options = job.options
        op_count = len(job.ops)
        shared_bytes = job.regions[Window.SHARED].size
        log_size = max((_LOG_WORDS + record_size(watch) for watch in options.watches), default=0)
        self.arrays = {
            "state": zeros(job.state_size),
            "values": _first_slots(job),
            "shared": zeros(shared_bytes),
            "tallies": zeros(op_count + 1, abi.Tally),
            "log": zeros(log_size, np.uint32),
        }
        if options.checks:
            self.arrays["unset"] = zeros(self.arrays["values"].nbytes)
            self.arrays["shared_unset"] = zeros(shared_bytes)
            self.arrays["histories"] = zeros(shared_bytes, abi.History)
        if options.checks or options.global_races:
            self.arrays["warnings"] = zeros(op_count * len(abi.WarningKind), abi.Event)
        self.record = abi.Worker(**{name: array.ctypes.data for name, array in self.arrays.items()}, log_size=log_size)
        self._logs: list[NDArray[np.uint32]] = []

    def work(self, job: LoadedLaunch[Any], queue: Any, stop: threading.Event) -> None:
        """Run blocks from an abi.Queue until it is empty, the log is long enough, or some thread has faulted."""
        record = self.record
        turn = max(1, _OPS_A_TURN // (len(job.ops) * job.launch.warps))
        callback = ctypes.CFUNCTYPE(None)(self._empty_log_if_possible)
        record.empty_log = ctypes.cast(callback, ctypes.c_void_p).value
        while queue.next < queue.end and record.logged < queue.enough and not stop.is_set():
            job.run_blocks(ctypes.byref(job.record), ctypes.byref(record), ctypes.byref(queue), turn)
            if record.fault.kind:
                stop.set()

    def take_logs(self) -> list[NDArray[np.uint32]]:
        self._empty_log()
        logs = self._logs
        self._logs = []
        self.record.logged = 0
        return logs

    def _empty_log(self) -> None:
        self._logs.append(self.arrays["log"][: self.record.log_used].copy())
        self.record.log_used = 0

    def _empty_log_if_possible(self) -> None:
        # An exception cannot pass through the compiled code. That finds the log still full, and faults.
        with suppress(MemoryError):
            self._empty_log()


def _first_slots(job: LoadedLaunch[Any]) -> Any:
    program = job.program
    warps = job.launch.warps
    slots = zeros(warps * program.slot_bytes // 4, np.uint32).reshape(warps, -1, 32)
    slots[:, [slot // SLOT for slot in program.constants.values()]] = np.array([*program.constants])[:, None]
    for slot, values in job.lane_values.items():
        slots[:, slot // SLOT] = values
    return slots


class Crew(Generic[P]):
    """A job's workers. Blocks are handed out in order, and those begun are finished.

    So the blocks that have run are always the first few, and the lowest one that faults is always found.
    """

    def __init__(self, job: LoadedLaunch[P]) -> None:
        self.job = job
        self.block_count = job.launch.block_count
        self._queue = abi.Queue()
        if job.options.blocks is not None:
            blocks = np.unique(np.array(job.options.blocks, np.int64))
            if len(blocks) and not 0 <= blocks[0] <= blocks[-1] < self.block_count:
                raise ValueError("a chosen block lies outside the grid")
            self._chosen = blocks.astype(np.uint32)
            self._queue.chosen = self._chosen.ctypes.data
            self.block_count = len(blocks)
        if job.options.is_backwards:
            forwards = self._chosen if self._queue.chosen else np.arange(self.block_count, dtype=np.uint32)
            self._chosen = forwards[::-1].copy()
            self._queue.chosen = self._chosen.ctypes.data
        with reporting_exhaustion("for the registers, local and shared memory of a block"):
            self.workers = [Worker(job) for _ in range(_thread_count(job, self.block_count))]

    @property
    def blocks_done(self) -> int:
        return int(self._queue.next)

    @property
    def next_block(self) -> int:
        if self.blocks_done == self.block_count:
            return self.job.launch.block_count
        return int(self._chosen[self.blocks_done]) if self._queue.chosen else self.blocks_done

    def run(self, end: int, log_bytes: int = ALL_LOGS) -> None:
        """Go on until `end` blocks are done, one faults, or the logs hold about so many bytes."""
        self._queue.end = end
        self._queue.enough = max(1, log_bytes // len(self.workers))
        stop = threading.Event()
        with ThreadPoolExecutor(len(self.workers)) as pool:
            try:
                for future in [pool.submit(worker.work, self.job, self._queue, stop) for worker in self.workers]:
                    future.result()
            finally:
                stop.set()

    def first_fault(self) -> Any:
        """The abi.Event of the lowest block that faulted, or None."""
        faults = [worker.record.fault for worker in self.workers if worker.record.fault.kind]
        if any(event.kind == abi.FaultKind.NO_MEMORY for event in faults):
            raise OutOfMemory.during("for the live-outs of one block, which may be in an endless loop")
        return min(faults, key=lambda event: event.block, default=None)

    def warnings(self) -> list[Any]:
        """Each is an abi.Event."""
        events = []
        for worker in self.workers if "warnings" in self.workers[0].arrays else ():
            table = worker.arrays["warnings"]
            events += [abi.Event(*row) for row in table[table["kind"] != 0].tolist()]
        return events

    def runs_by_op(self, unit: str) -> Any:
        """How many "warps", "threads" or "idle_warps" ran each op."""
        return np.sum([worker.arrays["tallies"][unit] for worker in self.workers], axis=0).cumsum()


def _thread_count(job: LoadedLaunch[Any], block_count: int) -> int:
    if job.program.needs_one_thread:
        return 1
    count = job.options.threads or usable_cores()
    if cap := address_space_cap():
        count = min(count, cap // _ROOM_A_THREAD)
    return max(1, min(count, block_count, _MOST_THREADS))
