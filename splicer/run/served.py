"""Running a module that defines the kernel itself, as d4r's runtime would: by what it exports."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from splicer.launch import Launch
from splicer.plan import exports
from splicer.ptx import Immediate, Module, initial_values
from splicer.run import Options, Outcome, execute
from splicer.support import limits
from splicer.support.errors import Inconclusive, SpliceError


def execute_served(module: Module, launch: Launch, options: Options) -> Outcome:
    before, served = served_launches(module, launch)
    return execute(module, served, options, before=before)


def served_launches(module: Module, launch: Launch) -> tuple[list[Launch], Launch]:
    return launches_by_exports(launch, module.functions, partial(_exported, module))


def launches_by_exports(
    launch: Launch, kernels: Collection[str], exported: Callable[[str], int]
) -> tuple[list[Launch], Launch]:
    """The prep kernel's, if there is one, and the kernel's. The arguments stay the original's."""
    if (name := exports.post_name(launch.entry)) in kernels:
        raise Inconclusive(f"`{name}` would run after the kernel, and its launch is not known", hint="leave it out")
    before = []
    if (name := exports.prep_name(launch.entry)) in kernels:
        grid = (exported(exports.PREP_BLOCKS), 1, 1)
        if not grid[0]:
            raise SpliceError(f"`{name}` has no blocks to run", hint=f"export their number as `{exports.PREP_BLOCKS}`")
        limits.GRID_BLOCKS.check(grid[0], of=exports.PREP_BLOCKS)
        before.append(replace(launch, entry=name, grid=grid, block=(exports.PREP_THREADS, 1, 1), shared=0))
    if blocks := exported(exports.GRID_X):
        limits.GRID_BLOCKS.check(blocks, of=exports.GRID_X)
        launch = replace(launch, grid=(blocks, 1, 1))
    x, y, z = launch.block
    z = exported(exports.BLOCK_Z) or z
    limits.BLOCK_THREADS.check(x * y * z, of=exports.BLOCK_Z)
    return before, replace(launch, block=(x, y, z))


def _exported(module: Module, name: str) -> int:
    values = initial_values(module.variables[name]) if name in module.variables else []
    return values[0].value if values and isinstance(values[0], Immediate) else 0
