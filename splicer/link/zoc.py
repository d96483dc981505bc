"""Driving `zoc`, stock ZLUDA's offline compiler.

It cannot link a user's bitcode. So it is stopped once it has written its linked IR, which we finish from.
"""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from splicer.link.bodies import undefined_in, undefined_symbols
from splicer.link.d4r_emit import check_optimised
from splicer.link.pins import with_pins
from splicer.link.rocm import Libraries, libraries_for
from splicer.plan.signature import SYMBOL_PREFIX
from splicer.ptx import Edit, apply_edits, parse_module
from splicer.support import cache
from splicer.support.errors import Refused
from splicer.support.file_names import SPLICED_FILE
from splicer.support.files import encode, write_files
from splicer.support.gpus import Gpu
from splicer.support.source import Source
from splicer.support.templates import render
from splicer.toolchain.codegen import MachineCode, generate
from splicer.toolchain.process import ToolError, isolated, run_tool_until
from splicer.toolchain.zig import step_key

_REFUSED_HINT = "take what it refuses into a cut, or cut the whole entry, which needs no ZLUDA"
_NAME = re.compile(r"[\w$]+")
# Strict-FP code calls these under names that only ZLUDA's own LLVM has. They take the plain intrinsics' arguments.
_CONSTRAINED = re.compile(r"@llvm\.amdgcn\.constrained\.")
_CONSTRAINED_DECLARATION = re.compile(rf"^declare .*{_CONSTRAINED.pattern}.*\n", re.MULTILINE)
_CALL_TO_BODY = re.compile(rf"^  (?:\S+ = )?call [^@\n]*@{SYMBOL_PREFIX}", re.MULTILINE)
_CALLS_IN_A_BLOCK = 128
_BLOCK_END = "splice.block_end"
# zoc asks for version 5 on LLVM's command line, so its IR need not say so.
_CODE_OBJECT_VERSION = (
    '\n!llvm.module.flags = !{!9999999}\n!9999999 = !{i32 1, !"amdhsa_code_object_version", i32 500}\n'
)


def finish(ir: str, bitcode: bytes, gpu: Gpu, entry: str, inlined: Sequence[str]) -> MachineCode:
    """The kernel with its bodies. `inlined` names the functions of which no call may be left."""
    if private := sorted(set(re.findall(r"^declare [^@]*@(llvm\.zluda\.[\w.]+)", ir, re.MULTILINE))):
        message = f"zoc's output uses `{private[0]}`, which only ZLUDA's own LLVM can compile"
        raise Refused(message, code="fork-intrinsic", hint="take the bf16 and s8 mma into a cut")
    wanted = [name for name in {*undefined_symbols(ir), *undefined_in(bitcode)} if not _defines(ir, name)]
    libraries = libraries_for([name for name in wanted if name.startswith("__")], gpu)
    ir += "" if '"amdhsa_code_object_version"' in ir else _CODE_OBJECT_VERSION
    optimised = _optimised(with_short_blocks(_with_plain_intrinsics(ir)), (bitcode, *libraries.bitcodes), gpu)
    # A name that only dead code used is not missed.
    needed = undefined_symbols(optimised)
    if missing := tuple(name for name in libraries.missing if name in needed):
        raise Refused.because([Libraries(missing=missing).explain("zoc's output cannot become a code object")])
    check_optimised(optimised, entry, inlined)
    # What zoc translated meets the same code generator as a body, so it needs the same pins.
    return generate(with_pins(optimised, gpu), (), gpu)


def _optimised(ir: str, bitcodes: Sequence[bytes], gpu: Gpu) -> str:
    def run() -> bytes:
        from splicer.toolchain import llvm_jobs  # llvmlite is slow to import, and a hit needs none

        return isolated(llvm_jobs.optimised_ir, ir, bitcodes, gpu.llvm_name).encode()

    return cache.cached("ir", step_key(gpu.llvm_name, ir, *bitcodes), run).decode()


def with_short_blocks(ir: str) -> str:
    """Parts of the code generator take time in the square of a block's length: minutes, for a thousand inlined mma."""
    calls = count(1)

    def ended(call: re.Match[str]) -> str:
        return call[0] if next(calls) % _CALLS_IN_A_BLOCK else f"  call void @{_BLOCK_END}()\n{call[0]}"

    return _CALL_TO_BODY.sub(ended, ir) + render("llvm/block_end.ll.j2", name=_BLOCK_END)


def _with_plain_intrinsics(ir: str) -> str:
    """LLVM declares an intrinsic for itself when it meets a call."""
    return _CONSTRAINED.sub("@llvm.amdgcn.", _CONSTRAINED_DECLARATION.sub("", ir))


def linked_ir(executable: Path, ptx: str, gpu: Gpu, entry: str) -> str:
    """Never with `--ignore-errors`, under which zoc drops the modifiers that it does not know."""
    with TemporaryDirectory(prefix="splice-") as name:
        folder = Path(name)
        output = folder / "out"
        write_files(folder, {"spliced.ptx": encode(entry_alone(ptx, entry))})
        output.mkdir()
        failure = ToolError(f"{executable} wrote no .linked.ll", hint="`--zluda` takes `zoc` or `d4r_emit`")
        command: list[str | Path] = [executable, "--output-dir", output, "--arch", gpu.name, folder / "spliced.ptx"]
        try:
            run_tool_until(str(executable), command, b".linked.ll", hint=_REFUSED_HINT)
        except ToolError as error:
            failure = error
        written = next(output.glob("*.linked.ll"), None)
        if written is None:
            raise failure
        return written.read_text(encoding="utf-8", errors="replace")


def entry_alone(ptx: str, entry: str) -> str:
    """Without the functions that the entry does not need. Any of them could fail the module, or make it strict-FP."""
    module = parse_module(Source(ptx, SPLICED_FILE))
    unneeded = {name: function for name, function in module.functions.items() if function.body_span}
    pending = [unneeded.pop(entry).span, *module.declarations]
    while pending:
        names = set(_NAME.findall(pending.pop().text))
        pending += [unneeded.pop(name).span for name in names & unneeded.keys()]
    spans = sorted((function.span for function in unneeded.values()), key=lambda span: span.start)
    return apply_edits(module.source, [Edit(span.start, span.end, "") for span in spans])


def _defines(ir: str, name: str) -> bool:
    return bool(re.search(rf'^define [^@]*@"?{re.escape(name)}"?\(', ir, re.MULTILINE))
