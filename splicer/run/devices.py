"""The ways in: `execute` for a whole run, and `begin` for one in parts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from splicer.launch import Launch
from splicer.ptx import Module
from splicer.run.interface import DEVICES, NUMERICS, Options, Outcome
from splicer.support.errors import SpliceError, suggest

if TYPE_CHECKING:
    from splicer.run.cpu.device import CpuRun


def execute(
    module: Module,
    launch: Launch,
    options: Options | None = None,
    *,
    before: Sequence[Launch] = (),
    after: Sequence[Launch] = (),
) -> Outcome:
    """Run an entry, raising Fault if it misbehaves and Inconclusive if it cannot be run.

    `before` and `after` launch other entries of the module. All share its `.global` variables, and buffers and images
    by name. Watches and the choice of blocks apply to `launch` alone.
    """
    options = options or Options()
    for what, value, choices in (("numerics", options.numerics, NUMERICS), ("device", options.device, DEVICES)):
        if value not in choices:
            raise SpliceError(f"unknown {what} `{value}`", hint=suggest(value, choices))
    launches = [*before, launch, *after]
    # Each device imports packages that the other must do without.
    if options.device == "cuda":
        from splicer.run.cuda import run_on_gpu

        return run_on_gpu(module, launches, len(before), options)
    from splicer.run.cpu.device import run_on_cpu

    return run_on_cpu(module, launches, len(before), options)


def begin(module: Module, launch: Launch, options: Options, *, before: Sequence[Launch] = ()) -> "CpuRun":
    """A run on the CPU, paused before the first block of `launch`."""
    from splicer.run.cpu.device import CpuRun

    return CpuRun(module, [*before, launch], len(before), options)
