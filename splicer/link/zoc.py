"""Driving `zoc`, stock ZLUDA's offline compiler.

It cannot link a user's bitcode, so it fails at the end. By then it has written IR, which we finish from.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from splicer.link.bodies import undefined_in, undefined_symbols
from splicer.link.d4r_emit import check_optimised, environment_without_settings
from splicer.link.rocm import Libraries, libraries_for
from splicer.support.errors import Refused
from splicer.support.file_names import SPLICED_FILE
from splicer.support.files import write_files
from splicer.support.gpus import Gpu
from splicer.toolchain.codegen import MachineCode, code_object
from splicer.toolchain.process import ToolError, isolated, run_tool

_REFUSED_HINT = 'stock ZLUDA refuses some PTX; add [[rewrite]] use = "upstream", and run `splice check`'
# zoc asks for version 5 on LLVM's command line, so its IR need not say so.
_CODE_OBJECT_VERSION = (
    '\n!llvm.module.flags = !{!9999999}\n!9999999 = !{i32 1, !"amdhsa_code_object_version", i32 500}\n'
)


def is_zoc(executable: Path) -> bool:
    return "zoc" in executable.stem.lower()


def is_strict(ir: str, entry: str) -> bool:
    """Stock ZLUDA honours `.ftz`, so it makes more modules strict-FP than their rounding modes tell."""
    group = re.search(rf'^define [^@]*@"?{re.escape(entry)}"?\(.* (#\d+) ', ir, re.MULTILINE)
    return bool(group and re.search(rf"^attributes {group[1]} = .* strictfp ", ir, re.MULTILINE))


def finish(ir: str, bitcode: bytes, gpu: Gpu, entry: str, inlined: Sequence[str]) -> bytes:
    """The code object. `inlined` names the functions of which no call may be left."""
    from splicer.toolchain import llvm_jobs  # llvmlite is slow to import

    if private := sorted(set(re.findall(r"^declare [^@]*@(llvm\.zluda\.[\w.]+)", ir, re.MULTILINE))):
        message = f"zoc's output uses `{private[0]}`, which only ZLUDA's own LLVM can compile"
        raise Refused(message, code="fork-intrinsic", hint="take the bf16 and s8 mma into a cut")
    wanted = [name for name in {*undefined_symbols(ir), *undefined_in(bitcode)} if not _defines(ir, name)]
    libraries = libraries_for([name for name in wanted if name.startswith("__")], gpu)
    ir += "" if '"amdhsa_code_object_version"' in ir else _CODE_OBJECT_VERSION
    bitcodes = (bitcode, *libraries.bitcodes)
    optimised = isolated(llvm_jobs.optimised_ir, ir, bitcodes, gpu.llvm_name)
    # A name that only dead code used is not missed.
    needed = undefined_symbols(optimised)
    if missing := tuple(name for name in libraries.missing if name in needed):
        raise Refused.because([Libraries(missing=missing).explain("zoc's output cannot become a code object")])
    check_optimised(optimised, entry, inlined)
    return code_object(MachineCode("", ir, bitcodes), gpu)


def linked_ir(executable: Path, ptx: str, gpu: Gpu, entry: str) -> str:
    """One statement that zoc does not know fails the module. If that is in another function, zoc may drop it."""
    ir, failure = _run(executable, ptx, gpu)
    if ir is None:
        ir, _ = _run(executable, ptx, gpu, "--ignore-errors")
        if ir is None or not _defines(ir, entry):
            raise failure or ToolError(f"{executable} wrote no .linked.ll", hint="`--zluda` takes `zoc` or `d4r_emit`")
    return ir


def _run(executable: Path, ptx: str, gpu: Gpu, *flags: str) -> tuple[str | None, ToolError | None]:
    with TemporaryDirectory(prefix="splice-") as name:
        folder = Path(name)
        output = Path(name) / "out"
        failure = None
        write_files(folder, {SPLICED_FILE: ptx})
        output.mkdir()
        command: list[str | Path] = [executable, "--output-dir", output, "--arch", gpu.name, *flags]
        command.append(folder / SPLICED_FILE)
        try:
            run_tool(str(executable), command, environment=environment_without_settings(), hint=_REFUSED_HINT)
        except ToolError as error:
            failure = error
        written = next(output.glob("*.linked.ll"), None)
        return (written and written.read_text(encoding="utf-8", errors="replace")) or None, failure


def _defines(ir: str, name: str) -> bool:
    return bool(re.search(rf'^define [^@]*@"?{re.escape(name)}"?\(', ir, re.MULTILINE))
