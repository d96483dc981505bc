"""Joining bodies and their adapters into the one bitcode file that ZLUDA links."""

import re
from collections.abc import Sequence

from splicer.emit.sources import BodySource
from splicer.support import cache
from splicer.support.errors import SpliceError
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.clang import COMMON_FLAGS, compile_hip
from splicer.toolchain.scalars import parameter_types
from splicer.toolchain.zig import run_zig, tool_versions

# What ZLUDA links after the extra bitcode.
LIBRARY_PREFIXES = ("__zluda_ptx_impl_", "__ockl_", "__oclc_")
_UNDEFINED = re.compile(r'^(?:declare [^@]*@"?([^"(]+)|@"?([^" ]+)"? = external (?!.*addrspace\(3\)))', re.MULTILINE)
# ZLUDA's own target must apply after linking, its module flags must not clash, and nothing unused may be pinned.
_UNWANTED = re.compile(
    r' "target-(?:cpu|features)"="[^"]*"|^(?:@llvm\.compiler\.used|@llvm\.used|@__hip_cuid|!llvm\.module\.flags).*\n',
    re.MULTILINE,
)


def compile_body(body: BodySource, gpu: Gpu) -> str:
    """One body's IR, checked against its signature."""
    name, is_generated = body.signature.function, isinstance(body.main, str)
    is_scalar = body.signature.is_scalar
    form = f'extern "C" __attribute__((device)) void {name}(const uint32_t *in, uint32_t *out)'
    hint = f"a body's form is `{form}`"
    ir = compile_hip(
        body.main,
        body.files,
        gpu,
        first=None if is_scalar else body.header,
        include=body.include,
        defines=body.defines,
        optimise=not is_generated,
        hint=None if is_scalar else hint,
    )
    definition = re.search(rf"^define [^@]*@{name}\(.*?^}}", ir, re.MULTILINE | re.DOTALL)
    if is_scalar:
        parameter_types(body.signature, ir, body.main)
    elif definition is None:
        raise SpliceError(f"{body.main} does not define `{name}` with the cut's signature", code="bad-body", hint=hint)
    elif not is_generated:
        _check_word_bounds(body, definition[0])
    if missing := [symbol for symbol in undefined_symbols(ir) if not symbol.startswith(LIBRARY_PREFIXES)]:
        raise SpliceError(
            f"{body.main} uses {', '.join(f'`{symbol}`' for symbol in missing)}, which nothing defines",
            code="unresolved-symbol",
            hint="define it in the body; only clang's builtins, `__ockl_*` and `__zluda_ptx_impl_*` are provided",
        )
    return ir


def link_bodies(bodies: Sequence[BodySource], gpu: Gpu, *, outline: bool = False) -> bytes:
    """With `outline`, the adapters stay calls, which keeps their float code out of a strict-FP kernel."""
    modules = [compile_body(body, gpu) for body in bodies]
    scalar = [(body, ir) for body, ir in zip(bodies, modules, strict=True) if body.signature.is_scalar]
    types = {body.signature.function: parameter_types(body.signature, ir, body.main) for body, ir in scalar}
    adapters = render("llvm/adapters.ll.j2", signatures=[body.signature for body in bodies], types=types, gpu=gpu)
    return link_modules(adapters.replace("{ alwaysinline", "{ noinline") if outline else adapters, modules, gpu)


def link_modules(exported: str, libraries: Sequence[str], gpu: Gpu) -> bytes:
    """Optimised bitcode that holds what the IR `exported` defines, and inside that what it needs of `libraries`."""

    def link() -> bytes:
        files: dict[str, str | bytes] = {f"{index}.bc": _assemble(ir, gpu) for index, ir in enumerate(libraries)}
        flags = [flag for name in files for flag in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", name)]
        joined = _clang_ir(exported, gpu, ["-O2", "-ffp-contract=off", "-S", *flags], files).decode()
        return _assemble(_UNWANTED.sub("", joined), gpu)

    return cache.cached("bitcode", cache.digest(tool_versions(), gpu.name, exported, *libraries), link)


def undefined_symbols(ir: str) -> list[str]:
    names = (function or variable for function, variable in _UNDEFINED.findall(ir))
    return [name for name in names if not name.startswith("llvm.")]


def _assemble(ir: str, gpu: Gpu) -> bytes:
    return _clang_ir(ir, gpu, ["-c", "-Xclang", "-disable-llvm-passes"], {})


def _clang_ir(ir: str, gpu: Gpu, flags: list[str], files: dict[str, str | bytes]) -> bytes:
    target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={gpu.name}", *COMMON_FLAGS]
    arguments = [*target, "-Wno-override-module", "-x", "ir", "-emit-llvm", *flags, "in.ll", "-o", "output"]
    return run_zig("clang", arguments, {"in.ll": ir, **files}, ["output"])[0]


def _check_word_bounds(body: BodySource, definition: str) -> None:
    """An index past either array is undefined behaviour, and LLVM answers it by deleting the body."""
    sizes = {"in": body.signature.words_in, "out": body.signature.words_out}
    for argument, (array, size) in enumerate(sizes.items()):
        offsets = re.findall(rf"getelementptr (?:inbounds )?i8, ptr %{argument}, i64 (-?\d+)", definition)
        words = [int(offset) // 4 for offset in offsets]
        words += [0] if re.search(rf"(?:load|store) .*, ptr %{argument},", definition) else []
        # A pointer just past the end is allowed, as a loop's bound, but only if nothing goes through it.
        outside = [word for word in words if not 0 <= word < size + ("icmp eq ptr" in definition)]
        if outside:
            raise SpliceError(
                f"{body.main} uses {array}[{outside[0]}], but `{body.signature.function}` has {size} words {array}",
                code="bad-body",
                hint=f"index it with the names in {body.header}",
            )
