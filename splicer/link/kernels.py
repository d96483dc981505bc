"""Bitcode that defines its own kernels, and so needs neither an adapter nor ZLUDA."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from splicer.emit.sources import BodySource
from splicer.link.bodies import link_modules, require_defined, undefined_in
from splicer.link.rocm import libraries_for
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.clang import compile_hip
from splicer.toolchain.codegen import MachineCode, generate


@dataclass(frozen=True)
class KernelCode(MachineCode):
    """The kernel `uncounted` is in the code object, but is no part of the cost."""

    uncounted: str = ""

    @cached_property
    def mix(self) -> Counter[str]:
        its_code = rf'^"?{re.escape(self.uncounted)}"?:.*?^\.Lfunc_end\d+:'
        return MachineCode(re.sub(its_code, "", self.assembly, flags=re.MULTILINE | re.DOTALL)).mix


def link_kernels(source: BodySource, gpu: Gpu) -> bytes:
    ir = compile_hip(source.main, source.files, gpu, include=source.include)
    require_defined(ir, source.main)
    # A body takes its caller's denormal mode. A kernel has no caller, and must keep subnormals.
    return link_modules(ir.replace('"dynamic,dynamic"', '"ieee,ieee"'), [], gpu)


def generate_kernels(bitcode: bytes, gpu: Gpu, *, uncounted: str) -> MachineCode:
    libraries = libraries_for(undefined_in(bitcode), gpu).bitcodes
    code = generate(render("llvm/module.ll.j2"), [bitcode, *libraries], gpu)
    return KernelCode(code.assembly, code.kernel_ir, code.bitcodes, uncounted)
