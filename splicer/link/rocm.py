"""The libraries that our code objects link: our own image functions, and ROCm's device libraries for any other."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from splicer.link.bodies import assemble
from splicer.link.rocm_folder import find_device_libraries
from splicer.support import reads
from splicer.support.errors import Diagnostic
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.process import ToolError

_FILES = {"__ockl_": "ockl.bc", "__ocml_": "ocml.bc"}
_IMAGE_OPERATIONS = "load store sample sample_lod gather4r gather4g gather4b gather4a"
_IMAGE_QUERIES = "width height channel_order channel_data_type"
IMAGE_FUNCTIONS = frozenset(f"__ockl_image_{name}_2D" for name in f"{_IMAGE_OPERATIONS} {_IMAGE_QUERIES}".split())


@dataclass(frozen=True)
class Libraries:
    """What to link after some code. With symbols `missing`, that serves to measure the code but not to ship it."""

    bitcodes: tuple[bytes, ...] = ()
    missing: tuple[str, ...] = ()

    def explain(self, consequence: str) -> Diagnostic:
        names = ", ".join(f"`{name}`" for name in self.missing)
        if files := _files_for(self.missing).values():
            message = f"{consequence}: it needs {names} from ROCm's device libraries ({', '.join(files)}), not found"
            hint = "install rocm-device-libs or the HIP SDK and set ROCM_PATH or HIP_PATH, or use `--zluda d4r_emit`"
        else:
            message = f"{consequence}: it needs {names}, which only ZLUDA has"
            hint = "use `--zluda d4r_emit`"
        return Diagnostic("missing-library", message, hint=hint)


def libraries_for(symbols: Collection[str], gpu: Gpu) -> Libraries:
    """`symbols` are those that the code leaves undefined. Ours come first, so they win over ROCm's."""
    others = set(symbols) - IMAGE_FUNCTIONS
    ours = () if IMAGE_FUNCTIONS.isdisjoint(symbols) else (image_functions(gpu),)
    from_rocm = rocm_libraries(others, gpu) if others else Libraries()
    return Libraries((*ours, *from_rocm.bitcodes), from_rocm.missing)


@cache
def image_functions(gpu: Gpu) -> bytes:
    return assemble(render("llvm/image_functions.ll.j2"), gpu)


def rocm_libraries(symbols: Collection[str], gpu: Gpu) -> Libraries:
    folder = find_device_libraries()
    found = {}
    if folder:
        for prefix, file in _files_for(symbols).items():
            reads.note_file(folder / file)
            if (folder / file).is_file():
                found[prefix] = _read(folder / file)
    missing = tuple(sorted(name for name in symbols if not name.startswith(("__oclc_", *found))))
    settings = assemble(render("llvm/rocm_settings.ll.j2", gpu=gpu), gpu)
    return Libraries((*reversed(found.values()), settings), missing)


def _files_for(symbols: Collection[str]) -> dict[str, str]:
    return {prefix: file for prefix, file in _FILES.items() if any(name.startswith(prefix) for name in symbols)}


def _read(path: Path) -> bytes:
    hint = "reinstall ROCm's device libraries, or point ROCM_PATH at another copy"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror}", hint=hint) from None
    if not data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")):
        raise ToolError(f"{path} is not LLVM bitcode", hint=hint)
    return data
