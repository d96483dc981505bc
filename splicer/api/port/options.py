"""What `port` is asked for, besides how to build."""

from dataclasses import dataclass

from splicer.support.arithmetic import DEFAULT_PSNR
from splicer.support.files import PathLike


@dataclass(frozen=True)
class PortOptions:
    """`entry` is a name or a pattern. `psnr`, in dB, is the tolerance of a relaxed recipe that states none."""

    output: PathLike | None = None
    entry: str | None = None
    member: str | None = None
    psnr: float = DEFAULT_PSNR
    workers: int | None = None
