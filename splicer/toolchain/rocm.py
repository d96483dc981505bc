"""ROCm's device libraries, which hold the image functions. ZLUDA links its own; our code objects need a copy."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from glob import escape, glob
from pathlib import Path

from splicer.support.errors import Diagnostic
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.bitcode import assemble
from splicer.toolchain.process import ToolError

VARIABLES = ("HIP_DEVICE_LIB_PATH", "ROCM_PATH", "HIP_PATH", "CONDA_PREFIX")
USUAL_PLACES = ("/opt/rocm", "/opt/rocm-*", "/usr", "/usr/lib/*", "/usr/lib64/rocm", "C:/Program Files/AMD/ROCm/*")
_BELOW_A_ROOT = (
    "amdgcn/bitcode", "lib/amdgcn/bitcode", "lib/clang/*/amdgcn/bitcode", "lib/clang/*/lib/amdgcn/bitcode",
    "llvm/lib/clang/*/lib/amdgcn/bitcode", "lib/llvm/lib/clang/*/lib/amdgcn/bitcode", "lib", ".",
)  # fmt: skip
_FILES = {"__ockl_": "ockl.bc", "__ocml_": "ocml.bc"}


@dataclass(frozen=True)
class Libraries:
    """What to link after some code. With symbols `missing`, that serves to measure the code but not to ship it."""

    bitcodes: tuple[bytes, ...] = ()
    missing: tuple[str, ...] = ()

    def explain(self, consequence: str) -> Diagnostic:
        names = ", ".join(f"`{name}`" for name in self.missing)
        if files := sorted(
            {file for prefix, file in _FILES.items() if any(m.startswith(prefix) for m in self.missing)}
        ):
            message = f"{consequence}: it needs {names} from ROCm's device libraries ({', '.join(files)}), not found"
            hint = "install rocm-device-libs or the HIP SDK and set ROCM_PATH or HIP_PATH, or use `--zluda d4r_emit`"
        else:
            message, hint = f"{consequence}: it needs {names}, which only ZLUDA has", "use `--zluda d4r_emit`"
        return Diagnostic("missing-library", message, hint=hint)


def find_device_libraries() -> Path | None:
    """The folder that holds `ockl.bc`."""
    return next((folder for folder in _candidates() if (folder / "ockl.bc").is_file()), None)


def libraries_for(symbols: Collection[str], gpu: Gpu) -> Libraries:
    """`symbols` are those that the code leaves undefined."""
    if not symbols:
        return Libraries()
    folder = find_device_libraries()
    wanted = _files_for(symbols)
    found = {prefix: _read(folder / file) for prefix, file in wanted.items() if folder and (folder / file).is_file()}
    missing = tuple(sorted(name for name in symbols if not name.startswith(("__oclc_", *found))))
    bitcodes = [*reversed(found.values()), assemble(render("rewrites/rocm_settings.ll.j2", gpu=gpu), gpu)]
    if "__ockl_" in wanted and "__ockl_" not in found:
        bitcodes.append(image_stand_ins(gpu))
    return Libraries(tuple(bitcodes), missing)


def image_stand_ins(gpu: Gpu) -> bytes:
    """Each image function as its one instruction, so that code is not measured as if it made calls."""
    return assemble(render("rewrites/image_stand_ins.ll.j2"), gpu)


def _files_for(symbols: Collection[str]) -> dict[str, str]:
    return {prefix: file for prefix, file in _FILES.items() if any(name.startswith(prefix) for name in symbols)}


def _candidates() -> Iterator[Path]:
    roots = [escape(value) for name in VARIABLES if (value := os.environ.get(name))] + list(USUAL_PLACES)
    for root in roots:
        for below in _BELOW_A_ROOT:
            yield from map(Path, sorted(glob(f"{root}/{below}"), reverse=True))  # noqa: PTH207


def _read(path: Path) -> bytes:
    hint = "reinstall ROCm's device libraries, or point ROCM_PATH at another copy"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror}", hint=hint) from None
    if not data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")):
        raise ToolError(f"{path} is not LLVM bitcode", hint=hint)
    return data
