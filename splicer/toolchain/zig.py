"""clang and lld 19, which the ziglang wheel carries inside one executable."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from splicer.support.bundled import PACKAGE
from splicer.support.cache import digest, digest_files
from splicer.support.files import encode
from splicer.toolchain.process import ToolError, run_tool

# All that the tools see of the environment. Other variables, such as CCC_OVERRIDE_OPTIONS, would change their output
# behind the cache's back.
_PASSED_VARIABLES = ("PATH", "SYSTEMROOT", "TEMP", "TMP", "TMPDIR", "SOURCE_DATE_EPOCH")


@cache
def zig_folder() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise ToolError("the ziglang package, which holds the compiler, is not installed", hint="reinstall ptx-splicer")
    return Path(spec.origin).parent


@cache
def tool_versions() -> str:
    """Part of every cache key."""
    return f"ziglang {version('ziglang')}, llvmlite {version('llvmlite')}"


def step_key(*inputs: str | bytes) -> str:
    """The cache key of one step. It covers the tools, and the code that holds their flags."""
    return digest(tool_versions(), _toolchain_code(), *inputs)


@cache
def _toolchain_code() -> str:
    return digest_files(sorted([*PACKAGE.glob("toolchain/*.py"), *PACKAGE.glob("link/*.py")]))


def run_zig(
    tool: str,
    arguments: Sequence[str],
    files: Mapping[str, str | bytes],
    outputs: Sequence[str],
    hint: str | None = None,
) -> list[bytes]:
    """Run `clang` or `ld.lld` in a fresh folder that holds `files`, and return the files named in `outputs`."""
    executable = zig_folder() / ("zig.exe" if os.name == "nt" else "zig")
    environment = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
    environment["CLANG_NO_DEFAULT_CONFIG"] = "1"
    with TemporaryDirectory(prefix="splice-") as name:
        folder = Path(name)
        for file, content in files.items():
            (folder / file).write_bytes(encode(content))
        run_tool(tool, [executable, tool, *arguments], folder=folder, environment=environment, hint=hint)
        return [(folder / output).read_bytes() for output in outputs]
