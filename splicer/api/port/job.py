"""One entry's share of a port, as data. It imports no compiler, so that a cached one is quick."""

from dataclasses import dataclass
from pkgutil import resolve_name

from splicer.api.jobs import BuildJob, Worked
from splicer.port.drafts import Draft
from splicer.port.launches import ChosenLaunch
from splicer.support.arithmetic import DEFAULT_PSNR


@dataclass(frozen=True)
class PortJob(BuildJob):
    """Build once, and verify on each of `launches`; with none, only check.

    With a `draft`, the file `recipe` is not read. `psnr` is the tolerance of a relaxed recipe that states none.
    """

    draft: Draft | None = None
    launches: tuple[ChosenLaunch, ...] = ()
    psnr: float = DEFAULT_PSNR

    def work(self) -> Worked:
        worked: Worked = resolve_name("splicer.api.port.work:port_entry")(self)
        return worked
