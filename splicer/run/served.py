"""Running a module that defines the kernel itself, as d4r's runtime would: by what it exports."""

from dataclasses import replace

from splicer.launch import Launch
from splicer.plan import exports
from splicer.ptx import Immediate, Module, initial_values
from splicer.run import Options, Outcome, execute
from splicer.support import limits


def execute_served(module: Module, launch: Launch, options: Options) -> Outcome:
    before, served = served_launches(module, launch)
    return execute(module, served, options, before=before)


def served_launches(module: Module, launch: Launch) -> tuple[list[Launch], Launch]:
    """The prep kernel's, if there is one, and the kernel's. The arguments and the grid stay the original's."""
    before = []
    if (name := exports.prep_name(launch.entry)) in module.functions:
        grid = (_exported(module, exports.PREP_BLOCKS), 1, 1)
        limits.GRID_BLOCKS.check(grid[0], of=exports.PREP_BLOCKS)
        before.append(replace(launch, entry=name, grid=grid, block=(exports.PREP_THREADS, 1, 1), shared=0))
    x, y, z = launch.block
    z = _exported(module, exports.BLOCK_Z) or z
    limits.BLOCK_THREADS.check(x * y * z, of=exports.BLOCK_Z)
    return before, replace(launch, block=(x, y, z))


def _exported(module: Module, name: str) -> int:
    values = initial_values(module.variables[name]) if name in module.variables else []
    return values[0].value if values and isinstance(values[0], Immediate) else 0
