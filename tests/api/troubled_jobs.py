"""Jobs that die, for a child process to import."""

import os
import time
from dataclasses import dataclass

from splicer.api.jobs import BuildJob, Done, Worked


@dataclass(frozen=True)
class TroubledJob(BuildJob):
    """`trouble` is `crash`, `hunger`, `hunger-once`, or anything else for none. It tells when it ran."""

    trouble: str = ""

    def work(self):
        started = time.time()
        mark = self.folder / self.trouble
        is_first = not mark.exists()
        mark.touch()
        if self.trouble == "crash":
            os._exit(139)
        if self.trouble == "hunger" or (self.trouble == "hunger-once" and is_first):
            raise MemoryError
        time.sleep(0.5)
        return Worked(Done(0, {"started": started, "ended": time.time()}))
