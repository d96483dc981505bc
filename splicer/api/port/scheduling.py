"""The order in which the entries' jobs run, and the memory that each is given."""

from collections.abc import Callable

from splicer.api.changes import LastBuild
from splicer.api.jobs import Done
from splicer.api.pool import run_jobs
from splicer.api.port.job import PortJob
from splicer.api.port.results import Ported, PortedKernel
from splicer.support.errors import Exit
from splicer.support.limits import MIB

_MOST_UNCAPTURED = 64  # that are checked all the same; a library has thousands
_WARPS_AS_LONG_AS_A_BUILD = 2000
# A job's memory, with its compilers': a base, and so much for each byte of PTX and of a launch.
_BASE_BYTES = 300 * MIB
_PER_TEXT_BYTE = 250
_PER_LAUNCH_BYTE = 8


def run_kernels(ported: Ported, workers: int | None, progress: Callable[[Ported], None]) -> None:
    """The longest jobs start first, so that no core is left alone with one at the end."""
    uncaptured = [kernel for kernel in ported.kernels if kernel.captured == 0 and kernel.is_pending]
    if len(uncaptured) > _MOST_UNCAPTURED:
        for kernel in uncaptured:
            kernel.done = Done(Exit.DONE, {})
    progress(ported)
    pending = [(kernel, kernel.job) for kernel in ported.kernels if kernel.job and kernel.is_pending]
    pending.sort(key=lambda pair: _effort(*pair), reverse=True)
    needs = [_memory(kernel, job) for kernel, job in pending]
    last_builds = [LastBuild.in_folder(job.folder) for _, job in pending]
    for index, done in run_jobs([job for _, job in pending], workers, needs):
        kernel, _ = pending[index]
        kernel.done = done
        if done.report:
            kernel.changes = last_builds[index].changes(done.report, done.result)
        progress(ported)


def _effort(kernel: PortedKernel, job: PortJob) -> float:
    if not job.launches:
        return 0
    return kernel.found.text_bytes * (1 + sum(launch.warps_run for launch in job.launches) / _WARPS_AS_LONG_AS_A_BUILD)


def _memory(kernel: PortedKernel, job: PortJob) -> int:
    launch_bytes = max((launch.memory_bytes for launch in job.launches), default=0)
    return _BASE_BYTES + _PER_TEXT_BYTE * kernel.found.text_bytes + _PER_LAUNCH_BYTE * launch_bytes
