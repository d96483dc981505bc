"""Jobs on every core, each in a process of its own, so that one that crashes takes no other with it."""

import gc
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

from splicer.api.jobs import BuildJob, Done, perform, recall
from splicer.support.errors import SpliceError
from splicer.support.exhaustion import OutOfMemory, reporting_exhaustion
from splicer.support.limits import usable_cores
from splicer.toolchain.process import call_in_child

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_KILLED = "(status -9)"  # as Linux ends a process for want of memory


def run_jobs(
    jobs: Sequence[BuildJob], workers: int | None = None, needs: Sequence[int] | None = None
) -> Iterator[tuple[int, Done]]:
    """Each job's index and result, as it ends. They start in order, as far as their `needs` of memory fit together.

    One that runs out of memory beside others is tried again alone.
    """
    workers = workers or usable_cores()
    room = available_memory() if needs else 0
    needs = needs or [0] * len(jobs)
    waiting = list(range(len(jobs)))
    running: dict[Future[Done], int] = {}
    starved = []
    stopping = Event()
    with ThreadPoolExecutor(workers) as pool, ExitStack() as leaving:
        leaving.callback(stopping.set)
        while waiting or running:
            for index in list(waiting):
                if len(running) == workers:
                    break
                if not running or needs[index] + sum(needs[other] for other in running.values()) <= room:
                    waiting.remove(index)
                    running[pool.submit(_in_own_process, jobs[index], stopping)] = index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                if min(workers, len(jobs)) > 1 and _lacked_memory(future.result()):
                    starved.append(index)
                else:
                    yield index, future.result()
    for index in starved:
        yield index, _in_own_process(jobs[index], Event())


def available_memory() -> int:
    import psutil

    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # there is no container, or it has no limit
        return min(available, int(_CONTAINER_LIMIT.read_bytes()))
    return available


def _lacked_memory(done: Done) -> bool:
    error = done.result.get("error")
    return error is not None and (error["code"] == OutOfMemory.default_code or _KILLED in error["message"])


def _in_own_process(job: BuildJob, stopping: Event) -> Done:
    """Ctrl-C reaches only the processes that exist by then. One that started later would be waited for to its end."""
    try:
        with reporting_exhaustion():
            if recalled := recall(job):
                return recalled
            if stopping.is_set():
                raise CancelledError
            return call_in_child("the job", "run it alone to see why", _perform_in_child, job)
    except SpliceError as error:
        return Done.failed(error)


def _perform_in_child(job: BuildJob) -> Done:
    gc.set_threshold(200_000)  # as the command does for itself
    try:
        return perform(job)
    finally:
        gc.freeze()
