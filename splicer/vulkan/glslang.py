"""GLSL to SPIR-V, with the glslang and the validator that the `slangpy` wheel holds as a library.

Their interface is private to Slang, so the wheel's version is pinned and the library is loaded only in a child.
"""

import ctypes
import re
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import TYPE_CHECKING

from splicer.support.cache import cached, digest
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import encode
from splicer.toolchain.process import call_in_child

if TYPE_CHECKING:  # the child has no use for all that it imports
    from splicer.vulkan.source import ShaderSource

WHEEL = "slangpy"
VERSION = "0.43.1"
INSTALL_HINT = 'install the extra: `pip install "ptx-splicer[vulkan]"`'
_COMPUTE_STAGE = 6
_SPIRV_VERSION = (1, 6, 0)  # Vulkan 1.3's
_LIBRARY = re.compile(r"slang-glslang.*\.(so|dll|dylib)")
_ERROR = re.compile(r"^ERROR: .*?:(\d+): (?:'' : +)?(.*)", re.MULTILINE)
_Receiver = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)


class _CompileRequest(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("text_begin", ctypes.c_void_p),
        ("text_end", ctypes.c_void_p),
        ("on_message", _Receiver),
        ("message_context", ctypes.c_void_p),
        ("on_output", _Receiver),
        ("output_context", ctypes.c_void_p),
        ("stage", ctypes.c_int),
        ("action", ctypes.c_uint),
        ("optimisation", ctypes.c_uint),
        ("debug_information", ctypes.c_uint),
        ("target", ctypes.c_char_p),
        ("version", ctypes.c_int * 3),
        ("entry", ctypes.c_char_p),
    )


def compile_glsl(source: "ShaderSource") -> bytes:
    """Not optimised: that is left to the driver, which must do it anyway."""
    library = _library()

    def run() -> bytes:
        spirv, log = call_in_child("glslang", INSTALL_HINT, _compile, library, encode(source.text))
        if not spirv:
            raise _error(source, log)
        return spirv

    return cached("spirv", digest(VERSION, source.text), run)


def is_valid(spirv: bytes) -> bool:
    """What `spirv-val` says."""
    return call_in_child("spirv-val", INSTALL_HINT, _validate, _library(), spirv)


def _library() -> Path:
    try:
        wheel = distribution(WHEEL)
    except PackageNotFoundError:
        raise SpliceError(f"compiling a shader needs {WHEEL}", code="no-glslang", hint=INSTALL_HINT) from None
    libraries = [file for file in wheel.files or () if _LIBRARY.search(file.name)]
    if wheel.version != VERSION or not libraries:
        message = f"compiling a shader needs the glslang of {WHEEL} {VERSION}, and {wheel.version} is installed"
        raise SpliceError(message, code="no-glslang", hint=INSTALL_HINT)
    return Path(libraries[0].locate())


def _error(source: "ShaderSource", log: str) -> SpliceError:
    error = SpliceError(f"{source.name} does not compile: {log.strip()}", code="shader-error")
    placed = [
        Diagnostic("shader-error", message.strip(), source.written_at(int(line)))
        for line, message in _ERROR.findall(log)
        if "compilation terminated" not in message
    ]
    error.diagnostics = placed or error.diagnostics
    return error


def _compile(library: Path, text: bytes) -> tuple[bytes, str]:
    output = bytearray()
    log = bytearray()
    held = ctypes.create_string_buffer(text)
    request = _CompileRequest(
        size=ctypes.sizeof(_CompileRequest),
        path=b"shader",
        text_begin=ctypes.addressof(held),
        text_end=ctypes.addressof(held) + len(text),
        on_message=_Receiver(lambda data, size, _: log.extend(ctypes.string_at(data, size))),
        on_output=_Receiver(lambda data, size, _: output.extend(ctypes.string_at(data, size))),
        stage=_COMPUTE_STAGE,
        version=_SPIRV_VERSION,
    )
    failure = ctypes.CDLL(str(library)).glslang_compile_1_2(ctypes.byref(request))
    return b"" if failure else bytes(output), log.decode(errors="replace")


def _validate(library: Path, spirv: bytes) -> bool:
    validate = ctypes.CDLL(str(library)).glslang_validateSPIRV
    validate.restype = ctypes.c_bool
    return bool(validate(spirv, len(spirv) // 4))
