"""A kernel round one body. For a whole entry it is what ships; for any other cut it is where the cost is measured."""

from splicer.analysis.shared_layout import shared_offsets
from splicer.analysis.uniformity import BlockShape
from splicer.plan import Cut
from splicer.ptx import TYPE_BITS, Immediate, Register, Variable, initial_values
from splicer.support import limits
from splicer.support.errors import Refused
from splicer.support.templates import render

_SIZE_LIMITS = {"const": limits.CONSTANT_BYTES, "global": limits.VARIABLE_BYTES, "local": limits.LOCAL_BYTES}


def calling_kernel(
    cut: Cut,
    threads: int,
    *,
    is_strict: bool = False,
    all_uniform: bool = False,
    flushes_f32: bool = False,
    block: BlockShape | None = None,
    waves: int | None = None,
) -> str:
    """LLVM IR. `threads` bounds the block's size, which decides how many registers the body may use.

    `block` is the only shape that it may be launched in, which the code object then records. So many `waves` must fit
    a SIMD, even if the body spills for it.
    """
    signature = cut.signature
    kernel = cut.range.kernel
    for variable in signature.environment:
        if limit := _SIZE_LIMITS.get(variable.space):
            limit.check(variable.size, variable.span)
    registers = [slot.value for slot in signature.inputs if isinstance(slot.value, Register)]
    return render(
        "llvm/kernel.ll.j2",
        name=kernel.name,
        signature=signature,
        parameters=list(kernel.function.parameter_offsets),
        has_registers=bool(registers or signature.outputs),
        uniform={register for register in registers if all_uniform or cut.is_uniform(register)},
        initializers={v: _initializer(v, cut) for v in signature.environment if v.space in ("global", "const")},
        offsets=_shared_offsets(cut),
        threads=threads,
        block=block,
        waves=waves,
        is_strict=is_strict,
        flushes_f32=flushes_f32,
    )


def _shared_offsets(cut: Cut) -> dict[Variable, int]:
    """LLVM gives all dynamic arrays one address. Where one has a neighbour, we lay them all out as ptxas does."""
    arrays = [variable for variable in cut.signature.environment if variable.space == "shared"]
    if len(arrays) < 2 or all(array.count for array in arrays):
        return {}
    return shared_offsets([cut.range.kernel.function, *cut.range.functions], arrays)


def _initializer(variable: Variable, cut: Cut) -> str:
    values = initial_values(variable) if cut.spec.whole else []
    numbers = [value for value in values if isinstance(value, Immediate)]
    if len(numbers) < len(values):
        raise Refused(
            f"`{variable}` is initialised with addresses, which a whole-entry build cannot lay out",
            variable.span,
            hint="cut a range of lines, so that ZLUDA keeps the variable",
        )
    if not numbers:
        return "zeroinitializer"
    width = TYPE_BITS[variable.type] // 8
    data = b"".join(number.bits(variable.type).to_bytes(width, "little") for number in numbers)
    escaped = data[: variable.size].ljust(variable.size, b"\0").hex("\\").upper()
    return f'c"\\{escaped}"'
