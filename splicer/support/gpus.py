"""The AMD GPUs that code can be built for."""

import re
from dataclasses import dataclass

from splicer.support.errors import SpliceError, suggest

GPU_NAMES = (
    "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1200", "gfx1201",
)  # fmt: skip
DEFAULT_GPU = "gfx1201"


@dataclass(frozen=True)
class Gpu:
    """A target, and whether FP8 products use its FP8 WMMA or are widened to f16."""

    name: str = DEFAULT_GPU
    native_fp8: bool = True

    @classmethod
    def named(cls, name: str, fp8: str | None = None) -> "Gpu":
        if name not in GPU_NAMES:
            why = "; only gfx11 and gfx12 are supported" if re.match(r"gfx(?!1[12])\d", name) else ""
            raise SpliceError(f"unknown target `{name}`{why}", code="unknown-target", hint=suggest(name, GPU_NAMES))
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
    def fp8(self) -> str:
        return "native" if self.native_fp8 else "widened"
