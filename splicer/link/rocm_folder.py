"""Where ROCm's device libraries are. The answer is part of a cached build's key, so this imports no compiler."""

import os
from collections.abc import Iterator
from glob import escape, glob
from pathlib import Path

VARIABLES = ("HIP_DEVICE_LIB_PATH", "ROCM_PATH", "HIP_PATH", "CONDA_PREFIX")
USUAL_PLACES = ("/opt/rocm", "/opt/rocm-*", "/usr", "/usr/lib/*", "/usr/lib64/rocm", "C:/Program Files/AMD/ROCm/*")
_BELOW_A_ROOT = (
    "amdgcn/bitcode", "lib/amdgcn/bitcode", "lib/clang/*/amdgcn/bitcode", "lib/clang/*/lib/amdgcn/bitcode",
    "llvm/lib/clang/*/lib/amdgcn/bitcode", "lib/llvm/lib/clang/*/lib/amdgcn/bitcode", "lib", ".",
)  # fmt: skip


def find_device_libraries() -> Path | None:
    """The folder that holds `ockl.bc`."""
    return next((folder for folder in _candidates() if (folder / "ockl.bc").is_file()), None)


def _candidates() -> Iterator[Path]:
    roots = [escape(value) for name in VARIABLES if (value := os.environ.get(name))] + list(USUAL_PLACES)
    for root in roots:
        for below in _BELOW_A_ROOT:
            yield from map(Path, sorted(glob(f"{root}/{below}"), reverse=True))  # noqa: PTH207
