"""Real AMDGPU code generation: what a body costs, and loadable code objects."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from splicer.support import cache
from splicer.support.gpus import ELF_GPU_BYTE, Gpu
from splicer.toolchain.process import isolated
from splicer.toolchain.zig import run_zig, step_key

_MNEMONIC = re.compile(r"^\t([a-z]\w+)", re.MULTILINE)
_LDS_PERMUTES = ("ds_bpermute", "ds_permute", "ds_swizzle")
_ELF_MACHINES = {"gfx1154": 0x57}  # LLVM's EF_AMDGPU_MACH_AMDGCN_*


@dataclass(frozen=True)
class MachineCode:
    """One kernel's assembly. Its counts are static: each instruction once, waits included, however often it runs."""

    assembly: str
    kernel_ir: str = field(default="", repr=False)  # what it was made from
    bitcodes: Sequence[bytes] = field(default=(), repr=False)

    @cached_property
    def mix(self) -> Counter[str]:
        return Counter(_MNEMONIC.findall(self.assembly.partition(".amdgpu_metadata")[0]))

    def count(self, *prefixes: str) -> int:
        return sum(count for mnemonic, count in self.mix.items() if mnemonic.startswith(prefixes))

    def metadata(self, key: str) -> int:
        return max(map(int, re.findall(rf"^\s*(?:- )?\.{key}:\s+(\d+)", self.assembly, re.MULTILINE)), default=0)

    @property
    def touches_lds(self) -> bool:
        return self.count("ds_") > self.count(*_LDS_PERMUTES)

    def cost(self) -> dict[str, int]:
        return {
            "instructions": self.mix.total(),
            "wmma": self.count("v_wmma"),
            "lds_permutes": self.count(*_LDS_PERMUTES),
            "vgprs": self.metadata("vgpr_count"),
            "sgprs": self.metadata("sgpr_count"),
            "scratch_bytes": self.metadata("private_segment_fixed_size"),
            "lds_bytes": self.metadata("group_segment_fixed_size"),
            "calls": self.count("s_swappc"),
            "mixed_fma": self.count("v_fma_mix"),
        }


def generate(kernel_ir: str, bitcodes: Sequence[bytes], gpu: Gpu) -> MachineCode:
    return MachineCode(_emit("assembly", kernel_ir, bitcodes, gpu).decode(), kernel_ir, tuple(bitcodes))


def commented_assembly(kernel_ir: str, bitcodes: Sequence[bytes], gpu: Gpu) -> str:
    return _emit("commented", kernel_ir, bitcodes, gpu).decode()


def code_object(code: MachineCode, gpu: Gpu) -> bytes:
    """An `.hsaco`. It is generated afresh, because clang's older assembler cannot read this LLVM's assembly."""
    unlinked = _emit("object", code.kernel_ir, code.bitcodes, gpu)
    arguments = ["-shared", "--no-undefined", "kernel.o", "-o", "kernel.hsaco"]
    linked = run_zig("ld.lld", arguments, {"kernel.o": unlinked}, ["kernel.hsaco"])[0]
    return linked if gpu.llvm_name == gpu.name else _relabelled(linked, gpu)


def _relabelled(linked: bytes, gpu: Gpu) -> bytes:
    """Code for a GPU's twin, marked as the GPU's own. A loader reads the ELF header and the metadata's target."""
    old, new = (f"amdgcn-amd-amdhsa--{name}".encode() for name in (gpu.llvm_name, gpu.name))
    marked = bytearray(linked.replace(old, new))
    marked[ELF_GPU_BYTE] = _ELF_MACHINES[gpu.name]
    return bytes(marked)


def _emit(kind: str, kernel_ir: str, bitcodes: Sequence[bytes], gpu: Gpu) -> bytes:
    def run() -> bytes:
        from splicer.toolchain import llvm_jobs  # llvmlite is slow to import, and a hit needs none

        job: Callable[[str, Sequence[bytes], str], bytes] = getattr(llvm_jobs, f"generate_{kind}")
        return isolated(job, kernel_ir, bitcodes, gpu.llvm_name)

    return cache.cached(kind, step_key(gpu.llvm_name, kernel_ir, *bitcodes), run)
