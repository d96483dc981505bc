"""The options of a build. They stand apart from it so that a cached one imports no compiler."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from splicer.support.arithmetic import arithmetic_named
from splicer.support.errors import SpliceError
from splicer.support.files import PathLike
from splicer.support.gpus import DEFAULT_GPU, Gpu

BUILDS = Path("build")


@dataclass(frozen=True)
class BuildOptions:
    """`fp8` is "native" or "widened". `zluda` is the path of `d4r_emit` or `zoc`, by default from D4R_ZLUDA_EMIT.

    `arithmetic` replaces that of every generated cut. With `ignores_zluda`, none is used even if one is named.
    """

    target: str = DEFAULT_GPU
    fp8: str | None = None
    accuracy: bool = False
    zluda: PathLike | None = None
    arithmetic: str | None = None
    ignores_zluda: bool = False

    def __post_init__(self) -> None:
        if self.arithmetic is not None:
            object.__setattr__(self, "arithmetic", arithmetic_named(self.arithmetic))

    @property
    def gpu(self) -> Gpu:
        return Gpu.named(self.target, self.fp8)

    @property
    def zluda_path(self) -> Path | None:
        if self.ignores_zluda:
            return None
        named = self.zluda or os.environ.get("D4R_ZLUDA_EMIT")
        found = named and (shutil.which(Path(named).absolute()) or shutil.which(named))
        if named and not found:
            raise SpliceError(f"{named} is not an executable", code="no-zluda", hint="give `d4r_emit` or `zoc`")
        return Path(found) if found else None

    @property
    def is_zoc(self) -> bool:
        """Whether the compiler is stock ZLUDA's, which is told by its file name."""
        path = self.zluda_path
        return path is not None and "zoc" in path.stem.lower()
