"""Running a module that defines the kernel itself, as d4r's runtime would: by what it exports."""

from dataclasses import replace

from splicer.launch import Launch
from splicer.plan import exports
from splicer.ptx import Immediate, Module, initial_values
from splicer.run import Options, Outcome, execute


def execute_served(module: Module, launch: Launch, options: Options) -> Outcome:
    """The prep kernel runs first. The arguments and the grid stay the original's."""
    before = []
    if (name := exports.prep_name(launch.entry)) in module.functions:
        grid = (_exported(module, exports.PREP_BLOCKS), 1, 1)
        before.append(replace(launch, entry=name, grid=grid, block=(exports.PREP_THREADS, 1, 1), shared=0))
    x, y, z = launch.block
    served = replace(launch, block=(x, y, _exported(module, exports.BLOCK_Z) or z))
    return execute(module, served, options, before=before)


def _exported(module: Module, name: str) -> int:
    values = initial_values(module.variables[name]) if name in module.variables else []
    return values[0].value if values and isinstance(values[0], Immediate) else 0
