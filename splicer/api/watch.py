"""`--watch`: a batch run again whenever one of its inputs is saved."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from splicer.api.batch import Batch, Request, run_batch
from splicer.recipe import named_recipes
from splicer.support import reads

_POLL_SECONDS = 0.25


def watch(request: Request, run: Callable[[Request], Batch] = run_batch) -> Iterator[Batch]:
    """Run, and run again each time that an input is saved. It never ends by itself."""
    inputs: set[Path] = set()
    while True:
        inputs |= _recipe_files(request)
        before = _stamps(inputs)
        started = time.time_ns()
        with reads.recording() as record:
            batch = run(request)
        inputs.update(batch.inputs, map(Path, record.hashes))
        # A save during the run counts. Files first read in it have no earlier stamp, so their time decides.
        fresh = _stamps(inputs - before.keys())
        before |= {
            path: None if stamp and started < stamp[0] <= time.time_ns() else stamp for path, stamp in fresh.items()
        }
        yield batch
        while _stamps(inputs) == before:
            time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # editors save in several steps


def _recipe_files(request: Request) -> set[Path]:
    """What to watch even if a run fails before it reads anything."""
    named = named_recipes()
    paths = [named.get(str(recipe), Path(recipe)) for recipe in request.recipes]
    paths += [Path("recipes"), *named.values()] if request.all_recipes else []
    return {path.absolute() for path in paths}


def _stamps(paths: set[Path]) -> dict[Path, tuple[int, int, int] | None]:
    return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino  # the last tells when a link leads elsewhere
