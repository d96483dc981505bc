"""Kernels from bitcode: those that it defines for itself, or one round each of its bodies."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil, prod

from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.emit.kernel import calling_kernel
from splicer.emit.sources import BodySource
from splicer.link.bodies import compile_kernels, link_modules, undefined_in
from splicer.link.rocm import libraries_for
from splicer.plan import Cut
from splicer.plan.exports import prep_name
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.codegen import MachineCode, generate

_WANTED_WAVES = 8  # on a SIMD


@dataclass(frozen=True)
class KernelCode(MachineCode):
    """The kernels `uncounted` are in the code object, but are no part of the cost."""

    uncounted: tuple[str, ...] = ()

    @cached_property
    def mix(self) -> Counter[str]:
        counted = self.assembly
        for name in self.uncounted:
            its_code = rf'^"?{re.escape(name)}"?:.*?^\.Lfunc_end\d+:'
            counted = re.sub(its_code, "", counted, flags=re.MULTILINE | re.DOTALL)
        return MachineCode(counted).mix


def link_kernels(source: BodySource, gpu: Gpu) -> bytes:
    return link_modules(compile_kernels(source.main, source, gpu), [], gpu)


def generate_kernels(bitcode: bytes, gpu: Gpu, *, uncounted: Sequence[str]) -> MachineCode:
    libraries = libraries_for(undefined_in(bitcode), gpu).bitcodes
    code = generate(render("llvm/module.ll.j2"), [bitcode, *libraries], gpu)
    return KernelCode(code.assembly, code.kernel_ir, code.bitcodes, tuple(uncounted))


def generate_callers(
    cuts: Sequence[Cut],
    bitcode: bytes,
    gpu: Gpu,
    threads: int,
    *,
    is_strict: bool,
    all_uniform: bool = False,
    flushes_f32: bool = False,
    block: BlockShape | None = None,
) -> dict[str, MachineCode]:
    """For each cut, a kernel that calls its body, with `threads` in a block at most."""
    calling = partial(
        calling_kernel, is_strict=is_strict, all_uniform=all_uniform, flushes_f32=flushes_f32, block=block
    )
    kernels = {cut.name: calling(cut, threads) for cut in cuts}
    bitcodes = [bitcode, *libraries_for(undefined_in(bitcode), gpu).bitcodes]
    made: dict[str, MachineCode] = {}
    for cut in cuts:
        code = generate(kernels[cut.name], bitcodes, gpu)
        if block and not is_strict and _nearly_fits(code, block, gpu):
            tighter = generate(calling(cut, threads, waves=_WANTED_WAVES), bitcodes, gpu)
            code = code if tighter.cost()["scratch_bytes"] else tighter
        made[cut.name] = KernelCode(code.assembly, code.kernel_ir, code.bitcodes, (prep_name(cut.range.kernel.name),))
    return made


def _nearly_fits(code: MachineCode, block: BlockShape, gpu: Gpu) -> bool:
    """Whether a few registers keep a whole entry one wave short. With no limit, LLVM leaves gaps among them."""
    cost = code.cost()
    block_waves = ceil(prod(block) / WARP_LANES)
    now, at_best = (gpu.waves_per_simd(vgprs, cost["lds_bytes"], block_waves) for vgprs in (cost["vgprs"], 0))
    return not cost["scratch_bytes"] and now == _WANTED_WAVES - 1 < at_best
