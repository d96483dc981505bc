"""The AMD GPUs that code can be built for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

from splicer.support.errors import SpliceError, suggest

GPU_NAMES = (
    "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1154",
    "gfx1200", "gfx1201",
)  # fmt: skip
DEFAULT_GPU = "gfx1201"
LDS_BYTES = 64 << 10  # the most that one workgroup gets, on all of them
ELF_GPU_BYTE = 48  # where a code object's header names its GPU: the low byte of e_flags
TOO_MUCH_SHARED = "too-much-shared"  # the code past that; a verdict repeats it, and an install refuses it

# A GPU that is newer than one of our tools is compiled as its twin, which has the same instructions.
_TWINS_IN_CLANG = {"gfx1153": "gfx1152", "gfx1154": "gfx1152"}
_TWINS_IN_LLVM = {"gfx1154": "gfx1153"}
# A SIMD's vector registers for each lane, and the step in which a wave32 is given them.
_LARGE_FILE_GPUS = ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201")
_LARGE_FILE = (1536, 24)
_SMALL_FILE = (1024, 16)
_WAVE_SLOTS = 16
# ROCm's tools print a target with its triple, or with features that these GPUs do not have switched off.
_DECORATION = re.compile(r"^amdgcn-amd-amdhsa--|:(?:xnack|sramecc)-")
_SEPARATOR = re.compile(r"[,;\s]+")


@dataclass(frozen=True)
class Gpu:
    """A target, and whether FP8 products use its FP8 WMMA or are widened to f16."""

    name: str = DEFAULT_GPU
    native_fp8: bool = True

    @classmethod
    def named(cls, name: str, fp8: str | None = None) -> "Gpu":
        name = target_name(name)
        fp8 = fp8 and fp8.strip().lower()
        if fp8 not in (None, "native", "widened"):
            raise SpliceError(f"unknown FP8 mode `{fp8}`", hint=suggest(str(fp8), ("native", "widened")))
        has_fp8 = name.startswith("gfx12")
        if fp8 == "native" and not has_fp8:
            raise SpliceError(f"{name} has no FP8 WMMA", hint="use `--fp8 widened`, or a gfx12 target")
        return cls(name, has_fp8 and fp8 != "widened")

    @property
    def generation(self) -> int:
        return int(self.name[3:5])

    @property
    def clang_name(self) -> str:
        return _TWINS_IN_CLANG.get(self.name, self.name)

    @property
    def llvm_name(self) -> str:
        return _TWINS_IN_LLVM.get(self.name, self.name)

    @property
    def fp8(self) -> str:
        return "native" if self.native_fp8 else "widened"

    def waves_per_simd(self, vgprs: int, lds_bytes: int, block_waves: int) -> int:
        """How many fit at once, by slots, registers and LDS. The two SIMDs of a compute unit share the LDS."""
        registers, step = _LARGE_FILE if self.name in _LARGE_FILE_GPUS else _SMALL_FILE
        by_registers = registers // (max(1, ceil(vgprs / step)) * step)
        by_lds = ceil(LDS_BYTES // lds_bytes * block_waves / 2) if lds_bytes else _WAVE_SLOTS
        return min(_WAVE_SLOTS, by_registers, by_lds)


def target_name(typed: str) -> str:
    """One of `GPU_NAMES`, from any way in which people and ROCm's tools write it."""
    name = _DECORATION.sub("", typed.strip().lower())
    if name in GPU_NAMES:
        return name
    why = ""
    if re.match(r"gfx(?!1[12])\d", name):
        why = "; only gfx11 and gfx12 are supported"
    elif len(_SEPARATOR.split(name)) > 1:
        why = "; only one is taken here"
    elif ":" in name:
        why = "; gfx11 and gfx12 have no such feature to switch on"
    raise SpliceError(f"unknown target `{typed}`{why}", code="unknown-target", hint=suggest(name, GPU_NAMES))


def split_targets(lists: Iterable[str]) -> list[str]:
    """Each target once, from lists with commas, semicolons or spaces."""
    typed = []
    for written in lists:
        typed += [part for part in _SEPARATOR.split(written) if part] or [written]
    return list(dict.fromkeys(map(target_name, typed)))
