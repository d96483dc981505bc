"""Compiling HIP to LLVM IR for an AMD GPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from splicer.emit.headers import INCLUDE_FOLDER, generated_headers
from splicer.support import cache, reads
from splicer.support.errors import SpliceError
from splicer.support.gpus import Gpu
from splicer.toolchain.includes import note_headers_in, note_includes, without_markers
from splicer.toolchain.zig import run_zig, tool_versions, zig_folder

# ZLUDA's modules are code object version 5, and LLVM refuses to link a mixture.
COMMON_FLAGS = ("-nogpulib", "-mcode-object-version=5", "-fno-slp-vectorize", "-fno-vectorize")
_HIP_FLAGS = (
    "-x", "hip", "-std=c++20", "--offload-device-only", "-nogpuinc", "-nostdinc", "-mno-wavefrontsize64", "-O2",
    "-fgpu-rdc",  # without it, clang quietly drops every function that no kernel calls
    "-ffp-contract=off",
    "-Xclang", "-fdenormal-fp-math=dynamic",  # the kernel decides
    "-cuid=splice",
    "-fno-color-diagnostics",
    "-ferror-limit=5",
)  # fmt: skip


def compile_hip(
    main: str | Path,
    files: Mapping[str, str],
    gpu: Gpu,
    *,
    first: str | None = None,
    include: Sequence[Path] = (),
    defines: Mapping[str, str] | None = None,
    optimise: bool = True,
    hint: str | None = None,
) -> str:
    """The IR's text. `main`, and the header `first` that precedes it, are among `files` or are absolute paths."""
    files = {**generated_headers(gpu), **files}
    folders = [Path(), INCLUDE_FOLDER, *(folder.resolve() for folder in include)]
    flags = [
        *_HIP_FLAGS,
        *COMMON_FLAGS,
        f"--offload-arch={gpu.name}",
        "-isystem",
        str(zig_folder() / "lib" / "include"),
    ]
    flags += [f"-I{folder}" for folder in folders] + [f"-D{name}={value}" for name, value in (defines or {}).items()]
    flags += ["-include", first] if first else []
    flags += [] if optimise else ["-Xclang", "-disable-llvm-passes"]

    def run(*action: str) -> bytes:
        return run_zig("clang", [*flags, *action, str(main), "-o", "output"], files, ["output"], hint)[0]

    # Keyed on the preprocessor's output, so that a change in any included header is seen.
    try:
        preprocessed = run("-E")
    except SpliceError:
        note_headers_in([main.parent, *include] if isinstance(main, Path) else [])
        raise
    key = cache.digest(tool_versions(), *flags, without_markers(preprocessed))
    note_includes(preprocessed, include)
    known = cache.load("hip", key)
    ir = known or run("-emit-llvm", "-S")
    if isinstance(main, Path) and run("-E") != preprocessed:  # a file was saved meanwhile
        reads.note_unknown()
    elif not known:
        cache.store("hip", key, ir)
    return ir.decode(errors="replace")
