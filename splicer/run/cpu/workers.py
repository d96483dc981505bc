"""Spreading a launch's blocks over threads. Each thread has memory for one block, whatever the size of the grid."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch
from splicer.run.cpu import abi, jit
from splicer.run.cpu.abi import SLOT, zeros
from splicer.run.cpu.builder import Program
from splicer.run.cpu.layout import Layout
from splicer.run.cpu.routines import RUN_BLOCKS, STATE_SIZE
from splicer.run.cpu.specials import PER_THREAD
from splicer.run.cpu.watches import record_size
from splicer.run.interface import Options
from splicer.support.cores import usable_cores

_LOG_WORDS = 1 << 18
_OPS_A_TURN = 500_000  # roughly, between two returns to Python, where a fault or Ctrl-C stops the run
_RunBlocks = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64)


class Job:
    """A program linked to its machine code and its memory."""

    def __init__(self, program: Program, layout: Layout, launch: Launch, regions: Any, options: Options) -> None:
        self.program, self.layout, self.launch, self.options = program, layout, launch, options
        runs, tracks, *numbers = zip(*program.ops, strict=True)
        tracks = tracks if options.checks else (None,) * len(runs)
        codes = dict.fromkeys((RUN_BLOCKS, STATE_SIZE, *runs, *tracks))
        address: dict[Any, int] = {None: 0, **jit.addresses([code for code in codes if code])}
        self.run_blocks = _RunBlocks(address[RUN_BLOCKS])
        self.state_size = ctypes.CFUNCTYPE(ctypes.c_uint64)(address[STATE_SIZE])()

        self.ops, self.regions = np.zeros(len(runs), abi.Op), regions
        self.ops["run"], self.ops["track"] = [address[code] for code in runs], [address[code] for code in tracks]
        for name, column in zip(("operands", "count", "guard", "kind", "outputs"), numbers, strict=True):
            self.ops[name] = column
        self.operands = np.array(program.operands, np.uint32)
        self.record = abi.Job(
            ops=self.ops.ctypes.data,
            operands=self.operands.ctypes.data,
            regions=ctypes.addressof(regions),
            region_count=len(regions),
            step_limit=min(options.step_limit, 1 << 63),
            grid_x=launch.grid[0],
            grid_y=launch.grid[1],
            threads=prod(launch.block),
            warps=launch.warps,
            slot_bytes=program.slot_bytes,
            local_bytes=layout.local_bytes,
            block_slots=program.block_slots,
            spare_slots=program.spare_slots,
        )


class Worker:
    def __init__(self, job: Job) -> None:
        options, op_count, shared_bytes = job.options, len(job.ops), job.layout.shared_bytes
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
            self.arrays["warnings"] = zeros(op_count * len(abi.WarningKind), abi.Event)
        self.logs: list[NDArray[np.uint32]] = []
        self._callback = ctypes.CFUNCTYPE(None)(self.empty_log)
        self.record = abi.Worker(
            **{name: array.ctypes.data for name, array in self.arrays.items()},
            log_size=log_size,
            empty_log=ctypes.cast(self._callback, ctypes.c_void_p).value,
        )

    def empty_log(self) -> None:
        self.logs.append(self.arrays["log"][: self.record.log_used].copy())
        self.record.log_used = 0

    def close(self) -> None:
        self.empty_log()
        del self._callback  # it refers back to this object, whose memory would wait for the cycle collector


def _first_slots(job: Job) -> Any:
    program, warps = job.program, job.launch.warps
    slots = zeros(warps * program.slot_bytes // 4, np.uint32).reshape(warps, -1, 32)
    slots[:, [slot // SLOT for slot in program.constants.values()]] = np.array([*program.constants])[:, None]
    threads = np.arange(32 * warps, dtype=np.int64).reshape(warps, 32)
    for name, slot in program.specials.items():
        slots[:, slot // SLOT] = PER_THREAD[name](job.launch, threads)
    return slots


def run_workers(job: Job) -> list[Worker]:
    """Blocks are handed out in order, and those begun are finished, so the lowest block that faults is always found."""
    chosen = job.options.blocks
    blocks = range(job.launch.block_count) if chosen is None else sorted(set(map(int, chosen)))
    if blocks and not 0 <= blocks[0] <= blocks[-1] < job.launch.block_count:
        raise ValueError("a chosen block lies outside the grid")
    count = 1 if job.program.needs_one_thread else max(1, min(job.options.threads or usable_cores(), len(blocks)))
    size = max(1, min(_OPS_A_TURN // (len(job.ops) * job.launch.warps), len(blocks) // (16 * count)))
    turns, lock, stop = iter(range(0, len(blocks), size)), threading.Lock(), threading.Event()

    def work() -> Worker:
        worker = Worker(job)
        while not worker.record.fault.kind:
            with lock:
                first = None if stop.is_set() else next(turns, None)
            if first is None:
                break
            turn = np.array(blocks[first : first + size], np.uint32)
            job.run_blocks(ctypes.byref(job.record), ctypes.byref(worker.record), turn.ctypes.data, len(turn))
        stop.set()
        worker.close()
        return worker

    with ThreadPoolExecutor(count) as pool:
        try:
            return [future.result() for future in [pool.submit(work) for _ in range(count)]]
        finally:
            stop.set()
