"""Driving `d4r_emit`, the offline compiler of d4r's ZLUDA fork, and checking what it made."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from splicer.support.errors import Refused
from splicer.support.file_names import BITCODE_FILE, SPLICED_FILE
from splicer.support.files import encode, write_files
from splicer.support.gpus import Gpu
from splicer.toolchain.codegen import MachineCode
from splicer.toolchain.process import ToolError, run_tool

_PREFIX = "D4R_ZLUDA_"


@dataclass(frozen=True)
class Translated:
    code_object: bytes
    machine_code: MachineCode | None  # the entry's, if the compiler left a listing


def settings(gpu: Gpu, accuracy: bool, threads: int) -> dict[str, str]:
    values = {
        "WMMA": 1,
        "WMMA_FP8": 1,
        "WMMA_FP8_NATIVE": int(gpu.native_fp8),
        "WMMA_F32ACC": 0,
        "IGNORE_DENORMAL": int(not accuracy),
        "FAST_MATH": 0,
        "IMPLICIT_MAX_BLOCK": threads,
        "WAVE64": 0,
    }
    return {_PREFIX + name: str(value) for name, value in values.items()}


def environment_without_settings() -> dict[str, str]:
    """One that is left over in the user's shell would change the code without the build knowing."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_PREFIX)}


def translate(
    executable: Path, ptx: str, bitcode: bytes, gpu: Gpu, values: dict[str, str], entry: str, inlined: Sequence[str]
) -> Translated:
    """`inlined` names the functions of which no call may be left."""
    with TemporaryDirectory(prefix="splice-") as name:
        folder = Path(name)
        output = Path(name) / "out"
        write_files(folder, {SPLICED_FILE: encode(ptx), BITCODE_FILE: bitcode})
        output.mkdir()
        environment = {**environment_without_settings(), **values, f"{_PREFIX}EXTRA_BC": str(folder / BITCODE_FILE)}
        run_tool(str(executable), [executable, folder / SPLICED_FILE, output, gpu.name], environment=environment)
        for wanted in ("opt.ll", "module.hsaco"):
            if not (output / wanted).is_file() or not (output / wanted).stat().st_size:
                raise ToolError(f"{executable} wrote no {wanted}", hint="`--zluda` takes d4r's `d4r_emit`")
        check_optimised((output / "opt.ll").read_text(encoding="utf-8", errors="replace"), entry, inlined)
        listing = output / "asm.s"
        assembly = listing.read_text(encoding="utf-8", errors="replace") if listing.is_file() else ""
        return Translated((output / "module.hsaco").read_bytes(), _entry_code(assembly, entry))


def _entry_code(assembly: str, entry: str) -> MachineCode | None:
    """The listing without the module's other kernels, whose code and metadata would count as the entry's."""
    kernels = re.findall(r"^\s*\.amdhsa_kernel (\S+)", assembly, re.MULTILINE)
    if entry not in kernels:
        return None
    for name in map(re.escape, set(kernels) - {entry}):
        assembly = re.sub(rf"(?ms)^{name}:.*?^\.Lfunc_end\d+:", "", assembly)
        assembly = re.sub(rf"(?m)^  - .*\n(?:    .*\n)*?    \.name: +{name}\n(?:    .*\n)*", "", assembly)
    return MachineCode(assembly)


def check_optimised(ir: str, entry: str, inlined: Sequence[str]) -> None:
    kernel = re.search(rf'^define [^@]*@"?{re.escape(entry)}"?\(.*?\{{\n(.*?)^\}}', ir, re.MULTILINE | re.DOTALL)
    if kernel is None:
        hint = "ZLUDA drops a function that holds a statement it does not know"
        raise Refused(f"ZLUDA's output has no kernel `{entry}`", code="kernel-dropped", hint=hint)
    if not re.search(r"^\s*ret\b", kernel[1], re.MULTILINE):
        hint = "an unset register steers it, or the body has undefined behaviour; run `splice verify`"
        raise Refused(f"ZLUDA folded `{entry}` to `unreachable`", code="kernel-folded", hint=hint)
    for symbol in inlined:
        if re.search(rf'\bcall [^\n]*@"?{re.escape(symbol)}"?\(', ir):
            hint = f"check that this ZLUDA has d4r's patch for {_PREFIX}EXTRA_BC"
            raise Refused(f"the call to `{symbol}` survived, and was not inlined", code="call-survived", hint=hint)
