"""Joining bodies and their adapters into the one bitcode file that ZLUDA links."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from splicer.emit.sources import BodySource
from splicer.link.body_checks import check_word_bounds, parameter_types
from splicer.link.debug_info import has_debug_info, with_debug_info, with_debug_version
from splicer.link.pins import with_pins
from splicer.support import cache
from splicer.support.errors import SpliceError
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.clang import COMMON_FLAGS, compile_hip
from splicer.toolchain.zig import run_zig, step_key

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
    name = body.signature.function
    is_generated = isinstance(body.main, str)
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
        has_line_table=body.has_line_table,
        hint=None if is_scalar else hint,
    )
    definition = re.search(rf"^define [^@]*@{name}\(.*?^}}", ir, re.MULTILINE | re.DOTALL)
    if is_scalar:
        parameter_types(body.signature, ir, body.main)
    elif definition is None or not (is_generated or _redeclares_header(name, ir)):
        raise SpliceError(f"{body.main} does not define `{name}` with the cut's signature", code="bad-body", hint=hint)
    elif not is_generated:
        check_word_bounds(body, definition[0])
    if definition and not is_generated and "  ret void" not in definition[0]:
        hint = "look for undefined behaviour, such as an unset variable; ZLUDA would drop the rest of the kernel"
        raise SpliceError(f"as compiled, `{name}` in {body.main} never returns", code="bad-body", hint=hint)
    require_defined(ir, body.main, body.buffers)
    return ir


def compile_kernels(main: str | Path, source: BodySource, gpu: Gpu) -> str:
    """The IR of one of a source's translation units that defines kernels."""
    ir = compile_hip(main, source.files, gpu, include=source.include)
    require_defined(ir, main)
    # A body takes its caller's denormal mode. A kernel has no caller, and must keep subnormals.
    return ir.replace('"dynamic,dynamic"', '"ieee,ieee"')


def require_defined(ir: str, source: object, provided: Collection[str] = ()) -> None:
    wanted = [symbol for symbol in undefined_symbols(ir) if symbol not in provided]
    if missing := [symbol for symbol in wanted if not symbol.startswith(LIBRARY_PREFIXES)]:
        raise SpliceError(
            f"{source} uses {', '.join(f'`{symbol}`' for symbol in missing)}, which nothing defines",
            code="unresolved-symbol",
            hint="define it in the body; only clang's builtins, `__ockl_*` and `__zluda_ptx_impl_*` are provided",
        )


def _redeclares_header(name: str, ir: str) -> bool:
    """In HIP, clang takes a definition of another type without a word. Only a true match inherits `alwaysinline`."""
    head = rf"^; Function Attrs: .*alwaysinline.*\ndefine [^@]* void @{name}\(ptr [\w ]*%0, ptr [\w ]*%1\)"
    return bool(re.search(head, ir, re.MULTILINE))


def link_bodies(bodies: Sequence[BodySource], gpu: Gpu, *, outline: bool | Collection[str] = False) -> bytes:
    """`outline` names the bodies that stay calls (True: all), to keep their float code out of a strict-FP kernel."""
    return link_compiled(bodies, [compile_body(body, gpu) for body in bodies], gpu, outline=outline)


def link_compiled(
    bodies: Sequence[BodySource], modules: Sequence[str], gpu: Gpu, *, outline: bool | Collection[str] = False
) -> bytes:
    """`modules` has each body's IR."""
    scalar = [(body, ir) for body, ir in zip(bodies, modules, strict=True) if body.signature.is_scalar]
    types = {body.signature.function: parameter_types(body.signature, ir, body.main) for body, ir in scalar}
    signatures = [body.signature for body in bodies]
    adapters = render(
        "llvm/adapters.ll.j2",
        signatures=signatures,
        types=types,
        gpu=gpu,
        flushes_f32=any(body.flushes_f32 for body in bodies),
    )
    for signature in signatures:
        if outline is True or signature.function in (outline or ()):
            adapters = re.sub(rf"(?m)^(define .*@{signature.symbol}\(.*) #0 ", r"\1 #1 ", adapters)
    preps = [compile_kernels(body.prep, body, gpu) for body in bodies if body.prep]
    return link_modules(adapters, modules, gpu, also_exported=preps)


def link_modules(exported: str, libraries: Sequence[str], gpu: Gpu, *, also_exported: Sequence[str] = ()) -> bytes:
    """Optimised bitcode that holds what the IR `exported` defines, and inside that what it needs of `libraries`."""

    def link() -> bytes:
        files: dict[str, str | bytes] = {f"{index}.bc": assemble(ir, gpu) for index, ir in enumerate(libraries)}
        flags = []
        for name in files:
            flags += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", name]
        for index, ir in enumerate(also_exported):
            files[f"whole{index}.bc"] = assemble(ir, gpu)
            flags += ["-Xclang", "-mlink-bitcode-file", "-Xclang", f"whole{index}.bc"]
        flags.append("-fno-discard-value-names")  # or LLVM 19 may give two values one name, and fail to read it back
        has_lines = any(map(has_debug_info, libraries))
        outermost = with_debug_info(exported) if has_lines else exported
        joined = _clang_ir(outermost, gpu, ["-O2", "-ffp-contract=off", "-S", *flags], files).decode()
        pinned = with_pins(_UNWANTED.sub("", joined), gpu)
        return assemble(with_debug_version(pinned) if has_lines else pinned, gpu)

    return cache.cached("bitcode", step_key(*COMMON_FLAGS, gpu.clang_name, exported, *libraries, *also_exported), link)


def undefined_symbols(ir: str) -> list[str]:
    names = (function or variable for function, variable in _UNDEFINED.findall(ir))
    return [name for name in names if not name.startswith("llvm.")]


def undefined_in(bitcode: bytes) -> list[str]:
    """The library symbols that linked bodies use."""
    may_have_any = any(prefix.encode() in bitcode for prefix in LIBRARY_PREFIXES)
    return undefined_symbols(disassemble(bitcode)) if may_have_any else []


def disassemble(bitcode: bytes) -> str:
    def read() -> bytes:
        arguments = ["-target", "amdgcn-amd-amdhsa", *COMMON_FLAGS, "-Xclang", "-disable-llvm-passes", "-emit-llvm"]
        return run_zig("clang", [*arguments, "-S", "in.bc", "-o", "output"], {"in.bc": bitcode}, ["output"])[0]

    return cache.cached("ir", step_key(*COMMON_FLAGS, bitcode), read).decode(errors="replace")


def assemble(ir: str, gpu: Gpu) -> bytes:
    return _clang_ir(ir, gpu, ["-c", "-Xclang", "-disable-llvm-passes"], {})


def _clang_ir(ir: str, gpu: Gpu, flags: list[str], files: dict[str, str | bytes]) -> bytes:
    target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={gpu.clang_name}", *COMMON_FLAGS]
    arguments = [*target, "-Wno-override-module", "-x", "ir", "-emit-llvm", *flags, "in.ll", "-o", "output"]
    return run_zig("clang", arguments, {"in.ll": ir, **files}, ["output"])[0]
