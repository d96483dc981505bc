"""One small kernel taken through clang, LLVM and lld."""

import secrets

from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.clang import compile_hip
from splicer.toolchain.codegen import code_object, generate
from splicer.toolchain.process import ToolError


def compile_wmma(gpu: Gpu) -> None:
    source = render("hip/selftest.hip.j2", gpu=gpu, salt=secrets.token_hex(8))
    code = generate(compile_hip("selftest.hip", {"selftest.hip": source}, gpu), [], gpu)
    if code.cost()["wmma"] != 1 or not code_object(code, gpu).startswith(b"\x7fELF"):
        raise ToolError(f"the compiler made no WMMA kernel for {gpu.name}", hint="reinstall ptx-splicer")
