"""Bitcode in, PTX out, through the cache."""

import json
from dataclasses import asdict
from enum import Enum
from functools import cache
from pathlib import Path

from splicer.retarget.generate import PTX_FEATURE, TARGET, Retargeted, generate_ptx
from splicer.support.cache import cached, digest
from splicer.support.errors import Inconclusive
from splicer.toolchain.process import ToolError, isolated
from splicer.toolchain.zig import run_zig, tool_versions


class Flavor(Enum):
    """Where the PTX will run. The value is the macro that the shims are compiled with."""

    CPU = "ON_CPU"
    GPU = "ON_GPU"
    GPU_TWIN = "GPU_TWIN"  # the GPU's results on the CPU, trapping where its code would meet a partly active warp


def retarget(bitcode: bytes, flavor: Flavor = Flavor.CPU) -> Retargeted:
    """A PTX module that does what the amdgcn bitcode does. Raises Inconclusive, by name, for what it cannot model."""

    def make() -> bytes:
        shims = _shims(flavor)
        try:
            return json.dumps(asdict(isolated(generate_ptx, bitcode, shims))).encode()
        except ToolError as error:
            raise Inconclusive(f"cannot retarget the bitcode: {error.diagnostic.message}", code="retarget") from None

    result = Retargeted(**json.loads(cached("retarget", digest(bitcode, flavor.name, _own_version()), make)))
    if result.unknown:
        raise Inconclusive(
            "the body uses " + ", ".join(f"`{name}`" for name in result.unknown) + ", which cannot be modelled",
            code="unknown-intrinsic",
            hint="define it in the body, or use an operation that docs/internals/executor.md lists",
        )
    return result


def _shims(flavor: Flavor) -> bytes:
    arguments = [
        *("-target", "nvptx64-nvidia-cuda", f"-march={TARGET}", f"--cuda-feature={PTX_FEATURE}", "-nogpulib"),
        *("-std=c++20", "-nostdinc", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fconvergent-functions"),
        *(f"-D{flavor.value}", "-emit-llvm", "-c", "shims.cpp", "-o", "shims.bc"),
    ]
    key = digest(flavor.name, _own_version())
    return cached("shims", key, lambda: run_zig("clang", arguments, _shim_sources(), ["shims.bc"])[0])


@cache
def _shim_sources() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("shims").iterdir())}


@cache
def _own_version() -> str:
    code = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return digest(tool_versions(), *_shim_sources().values(), *code)
