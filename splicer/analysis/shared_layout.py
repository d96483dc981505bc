"""Where ptxas puts a block's shared arrays."""

from collections.abc import Collection, Sequence

from splicer.analysis.extents import DYNAMIC_ALIGN
from splicer.ptx import Function, Variable


def shared_offsets(functions: Sequence[Function], used: Collection[Variable]) -> dict[Variable, int]:
    """The arrays in use, functions' own before the module's, and then those of unstated size. The entry is first."""
    declared: list[Variable] = []
    for function in functions:
        declared += function.body.variables
    declared += functions[0].module.variables.values()
    arrays = [variable for variable in declared if variable.space == "shared"]
    offsets = {}
    end = 0
    for array in arrays:
        if array.count and array in used:
            offsets[array] = end + -end % array.align
            end = offsets[array] + array.size
    # Each rounds a running offset up to its alignment, even one that this entry does not use.
    for array in arrays:
        if not array.count:
            end += -end % max(DYNAMIC_ALIGN, array.align)
            if array in used:
                offsets[array] = end
    return offsets
