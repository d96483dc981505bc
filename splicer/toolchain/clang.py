"""Compiling HIP to LLVM IR for an AMD GPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from splicer.numerics.fragments import renaming
from splicer.support import cache, reads
from splicer.support.bundled import INCLUDE
from splicer.support.errors import SpliceError
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.includes import note_headers_in, note_includes, searched_by_environment
from splicer.toolchain.overlay import Overlay
from splicer.toolchain.zig import run_zig, step_key, zig_folder

# ZLUDA's modules are code object version 5, and LLVM refuses to link a mixture.
COMMON_FLAGS = ("-nogpulib", "-mcode-object-version=5", "-fno-slp-vectorize", "-fno-vectorize")
_HIP_FLAGS = (
    "-x", "hip", "-std=c++20", "--offload-device-only", "-nogpuinc", "-nostdinc", "-mno-wavefrontsize64", "-O2",
    "-fgpu-rdc",  # without it, clang quietly drops every function that no kernel calls
    "-ffp-contract=off",
    # What C++ leaves undefined and PTX does not.
    "-fno-strict-aliasing",  # memory has no type
    "-fwrapv",  # integers wrap, and an address may pass outside its array on the way
    "-fno-delete-null-pointer-checks",  # 0 is an address
    "-fno-finite-loops",  # a loop may spin
    "-Xclang", "-no-enable-noundef-analysis",  # an unset value may be passed on, if nothing depends on it
    "-Xclang", "-fdenormal-fp-math=dynamic",  # the kernel decides
    "-mllvm", "-inlinehint-threshold=1000000",  # see SPLICE_INLINES_LATE
    "-mllvm", "-inline-cold-callsite-threshold=1000000",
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
    has_line_table: bool = False,
    hint: str | None = None,
) -> str:
    """The IR's text. `main`, and the header `first` that precedes it, are among `files` or are absolute paths."""
    files = {"splice_target.h": render("hip/target.h.j2", gpu=gpu, renaming=renaming(gpu.generation)), **files}
    # Links stay in the paths, so that the record of what was read leads through them.
    searched = [("-I", folder.absolute()) for folder in include]
    overlay = Overlay(main)
    if isinstance(main, Path):
        searched += searched_by_environment()
    flags = [
        *_HIP_FLAGS,
        *COMMON_FLAGS,
        f"--offload-arch={gpu.clang_name}",
        "-isystem",
        str(zig_folder() / "lib" / "include"),
    ]
    # For a Swin template the user's folders come first, so that a copy of one of its headers can stand in for it.
    ordered = [("-I", INCLUDE), *searched] if isinstance(main, Path) else [*searched, ("-I", INCLUDE)]
    flags += [f"{flag}{folder}" for flag, folder in [("-I", Path()), *ordered]]
    flags += [f"-D{name}={value}" for name, value in (defines or {}).items()]
    flags += ["-include", first] if first else []
    flags += [] if optimise else ["-Xclang", "-disable-llvm-passes"]
    flags += ["-gline-tables-only", "-fdebug-compilation-dir=."] if has_line_table else []

    def run(*action: str) -> bytes:
        while True:
            arguments = [*flags, *overlay.flags, *action, str(main), "-o", "output"]
            try:
                return run_zig("clang", arguments, {**files, **overlay.files}, ["output"], hint)[0]
            except SpliceError as error:
                if not overlay.add_refused(error):
                    raise

    # Keyed on the preprocessor's output, so that a change in any included or embedded file is seen.
    folders = [folder for _, folder in searched]
    try:
        preprocessed = run("-E", "-dI")
    except SpliceError:
        note_headers_in([main.parent, *folders] if isinstance(main, Path) else [])
        raise
    key = step_key(*flags, preprocessed)
    note_includes(preprocessed, folders, flags, lambda: run("-E", "-dI", "-Xclang", "-dE"))
    known = cache.load("hip", key)
    ir = known or run("-emit-llvm", "-S")
    if (isinstance(main, Path) or include) and run("-E", "-dI") != preprocessed:  # a file was saved meanwhile
        reads.note_unknown()
    elif not known:
        cache.store("hip", key, ir)
    return ir.decode(errors="replace")
