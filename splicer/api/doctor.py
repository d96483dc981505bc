"""`splice doctor`: try each tool that the commands rely on."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

from splicer import __version__
from splicer.support import bundled
from splicer.support.cache import cache_folder
from splicer.support.cache_space import SIZE_VARIABLE, list_files, size_limit
from splicer.support.errors import SpliceError
from splicer.support.files import PathLike
from splicer.support.gpus import DEFAULT_GPU, Gpu, split_targets
from splicer.support.limits import MIB


class _Absent(Exception):
    """Something optional is not there. The message says what it would add."""


@dataclass(frozen=True)
class Examined:
    """`status` is ok, absent (of something optional) or failed."""

    name: str
    status: str
    detail: str


@dataclass(frozen=True)
class Health:
    checks: list[Examined]

    @property
    def ok(self) -> bool:
        return all(check.status != "failed" for check in self.checks)

    def to_json(self) -> dict[str, object]:
        return {"ok": self.ok, "version": __version__, "checks": [asdict(check) for check in self.checks]}


def doctor(*, zluda: PathLike | None = None) -> Health:
    """Compile, generate and run a little code, past the cache, and look for the optional tools."""
    checks: dict[str, Callable[[], str]] = {
        "splice": _package,
        "cache": _cache,
        "compiler": _compiler,
        "executor": _executor,
        "target": _target,
        "kernels": _kernels,
        "zluda": lambda: _zluda(zluda),
        "rocm": _rocm,
        "hip": _amd_gpu,
        "cuda": _cuda,
        "ptxas": _ptxas,
    }
    return Health(list(_examine(checks)))


def _examine(checks: dict[str, Callable[[], str]]) -> Iterator[Examined]:
    for name, check in checks.items():
        try:
            yield Examined(name, "ok", check())
        except _Absent as absent:
            yield Examined(name, "absent", str(absent))
        except SpliceError as error:
            yield Examined(name, "failed", "; ".join(filter(None, [error.diagnostic.message, error.diagnostic.hint])))
        except (ImportError, OSError) as error:  # each check imports for itself, so a broken package fails only its own
            yield Examined(name, "failed", f"{error}; reinstall ptx-splicer")


def _package() -> str:
    for folder in (bundled.TEMPLATES, bundled.RECIPES, bundled.SAMPLES):
        if not folder.is_dir():
            raise SpliceError(f"{folder} is missing", hint="reinstall ptx-splicer")
    return f"{__version__} in {bundled.PACKAGE}, Python {platform.python_version()} on {platform.machine()}"


def _cache() -> str:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        raise _Absent(f"{cache_folder()}: {error.strerror}; nothing is reused until SPLICE_CACHE_DIR is set") from None
    used = sum(file.size for file in list_files(cache_folder()))
    return f"{cache_folder()}, {used / MIB:,.1f} of {size_limit() / MIB:,.1f} MiB used; {SIZE_VARIABLE} sets the size"


def _compiler() -> str:
    from splicer.toolchain.selftest import compile_wmma
    from splicer.toolchain.zig import tool_versions

    gpus = [Gpu.named("gfx1100"), Gpu.named("gfx1201")]
    for gpu in gpus:
        compile_wmma(gpu)
    return f"{tool_versions()}; compiled and linked a WMMA kernel for {' and '.join(gpu.name for gpu in gpus)}"


def _executor(device: str = "cpu") -> str:
    from splicer.launch import Buffer, Launch, Pointer
    from splicer.ptx import read_module
    from splicer.run import Options, execute

    launch = Launch("lanes", block=(32, 1, 1), buffers={"out": Buffer(32)}, params=({0: Pointer("out")},))
    outcome = execute(read_module(bundled.PACKAGE / "run" / "selftest.ptx"), launch, Options(device=device))
    if outcome.memory["out"].tolist() != [lane ^ 1 for lane in range(32)]:
        raise SpliceError(f"a test kernel gave a wrong result on {outcome.device}")
    return f"ran a test kernel on {outcome.device}"


def _target() -> str:
    named = os.environ.get("D4R_GPU_ARCH")
    if not named:
        return f"{DEFAULT_GPU}, the default"
    return ", ".join([*split_targets([named]), "from D4R_GPU_ARCH"])


def _kernels() -> str:
    from splicer.extract.index import ptx_files
    from splicer.recipe.lookup import named_ptx_folders

    named = named_ptx_folders()
    for variable, folder in named.items():
        if not folder.is_dir():
            raise SpliceError(f"{variable} names {folder}, which is not a folder")
    counts = {folder: len(ptx_files(folder)) for folder in (*named.values(), Path("extracted"))}
    if not any(counts.values()):
        raise _Absent("none of yours, so layers' names mean our samples; run `splice extract`")
    return ", ".join(f"{count} in {folder}" for folder, count in counts.items() if count)


def _zluda(named: PathLike | None) -> str:
    from splicer.api.build import BuildOptions

    if found := BuildOptions(zluda=named).zluda_path:
        return f"{found} (found, not run)"
    raise _Absent("only a whole-entry cut gets an .hsaco; set D4R_ZLUDA_EMIT or give --zluda")


def _rocm() -> str:
    from splicer.link.rocm_folder import find_device_libraries

    if found := find_device_libraries():
        return f"device libraries in {found}"
    raise _Absent("needed only for an .hsaco whose own body calls ROCm's device libraries; set ROCM_PATH")


def _amd_gpu() -> str:
    if find_spec("rocm") is None:
        raise _Absent("no AMD GPU was looked for: `--device hip` needs the `hip` extra, which is for Linux")
    from splicer.run.hip.device import amd_cards

    try:
        return ", ".join(map(str, amd_cards()))
    except SpliceError as error:
        raise _Absent(f"{error.diagnostic.message}; {error.diagnostic.hint}") from None


def _cuda() -> str:
    if find_spec("cuda") is None:
        raise _Absent("`--device cuda` needs an NVIDIA GPU and the `cuda` extra")
    try:
        return _executor("cuda")
    except SpliceError as error:
        raise _Absent(error.diagnostic.message) from None


def _ptxas() -> str:
    if found := shutil.which("ptxas"):
        return found
    raise _Absent("no command needs it; it gives a second opinion on spliced.ptx")
