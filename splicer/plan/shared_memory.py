"""Whether a block's shared memory fits in an AMD workgroup's LDS. NVIDIA's GPUs, and so the executors, allow more."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from splicer.launch import Launch
from splicer.plan.plan import Plan
from splicer.ptx import Function, Symbol, Variable
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.gpus import LDS_BYTES, TOO_MUCH_SHARED
from splicer.support.source import Span


def shared_memory_problems(plan: Plan) -> Iterator[Diagnostic]:
    """A native body is compiled together with the arrays that it is given, and LLVM refuses more than fit."""
    if plan.recipe.template:
        return
    for cut in plan.cuts:
        if not cut.spec.body.is_native:
            continue
        arrays = [variable for variable in cut.signature.environment if variable.space == "shared"]
        if _static_bytes(arrays) > LDS_BYTES:
            yield _too_many_static(f"`{cut.name}`", arrays)


def shared_memory_warnings(plan: Plan) -> Iterator[Diagnostic]:
    if any(problem.code == TOO_MUCH_SHARED for problem in plan.problems):
        return
    # A template declares its own arrays in place of the entry's.
    arrays = [] if plan.recipe.template else _shared_arrays(plan.kernel.function)
    static = _static_bytes(arrays)
    if static > LDS_BYTES:
        yield _too_many_static("the entry", arrays)
    elif plan.launch:
        yield from launch_warnings(plan.launch, static)


def launch_warnings(launch: Launch, static: int) -> Iterator[Diagnostic]:
    total = static + launch.shared
    if total > LDS_BYTES:
        need = f"the launch needs {total:,} bytes of shared memory, {launch.shared:,} of them dynamic"
        yield _too_much(need, launch.spans.get("shared"))


def _static_bytes(arrays: list[Variable]) -> int:
    total = 0
    for array in sorted(arrays, key=lambda array: not array.size):  # dynamic arrays come last, and may add padding
        total += -total % max(array.align, 1) + array.size
    return total


def _too_many_static(user: str, arrays: list[Variable]) -> Diagnostic:
    largest = max(arrays, key=lambda array: array.size)
    need = f"{user} needs {_static_bytes(arrays):,} bytes of static shared memory"
    return _too_much(f"{need}, {largest.size:,} of them for `{largest}`", largest.span)


def _too_much(need: str, span: Span | None) -> Diagnostic:
    hint = "no gfx11 or gfx12 GPU can launch this, so `splice install` refuses it"
    return Diagnostic(TOO_MUCH_SHARED, f"{need}, and an AMD workgroup has {LDS_BYTES:,}", span, hint)


def _shared_arrays(entry: Function) -> list[Variable]:
    """Those that the entry names, or a function that it leads to."""
    arrays: dict[Variable, None] = {}
    functions = [entry]
    for function in functions:  # which grows
        with suppress(SpliceError):  # a fault in another function is reported by what runs it
            for atom in chain.from_iterable(instruction.atoms for instruction in function.body.instructions):
                if type(atom) is Variable and atom.space == "shared":
                    arrays[atom] = None
                elif type(atom) is Symbol:
                    callee = entry.module.functions.get(atom.name)
                    if callee and callee.body_span and not callee.is_entry and callee not in functions:
                        functions.append(callee)
    return list(arrays)
