"""From whatever a user names as a launch, to the one launch that is meant."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from splicer.launch.catalogue import Catalogue, ListedLaunch, find_launches
from splicer.launch.model import HasEntries, Launch
from splicer.launch.reader import read_launch
from splicer.launch.replay import CapturedLaunch
from splicer.support.errors import SpliceError, some_of
from splicer.support.files import PathLike


@dataclass(frozen=True)
class Capture:
    """A capture or one launch's folder of it, and a launch dump that does not lie beside its `replay/`."""

    folder: PathLike
    images: PathLike | None = None


LaunchSource = PathLike | Capture | Launch


def with_images(launch: PathLike | None, images: PathLike | None) -> PathLike | Capture | None:
    """What `--launch` and `--images` name together."""
    if images is None:
        return launch
    if launch is None or Path(launch).is_file():
        raise SpliceError("`--images` completes a replay capture", hint="name the capture's folder with `--launch`")
    return Capture(launch, images)


def load_launch(source: LaunchSource, module: HasEntries, entry: str | None = None) -> Launch:
    """Of a folder with several launches, `entry` says whose is meant. Without it, only one may be the module's."""
    if isinstance(source, Launch):
        return source
    if not isinstance(source, Capture) and not Path(source).is_dir():
        return read_launch(Path(source))
    capture = source if isinstance(source, Capture) else Capture(source)
    catalogue = find_launches(capture.folder, capture.images)
    first = next(iter(catalogue.by_entry.values()))[0]
    if first.path == catalogue.folder:  # one launch was named, which like a file may serve a variant of its kernel
        return first.load(module)
    chosen = catalogue.choose(entry or _only_entry(catalogue, module))
    launch = chosen.load(module)
    if remarks := tuple(_choice(catalogue, chosen)):
        return replace(CapturedLaunch(**vars(launch)), assumptions=remarks + launch_assumptions(launch))
    return launch


def launch_assumptions(launch: Launch | None) -> tuple[str, ...]:
    return launch.assumptions if isinstance(launch, CapturedLaunch) else ()


def _only_entry(catalogue: Catalogue, module: HasEntries) -> str:
    entries = []
    for entry in catalogue.by_entry:
        with suppress(SpliceError):
            entries.append(module.entry(entry).name)
    if not entries:
        raise catalogue.lacks("any entry of this module")
    if len(entries) > 1:
        message = f"{catalogue.folder} has launches of {len(entries)} entries of this module"
        raise SpliceError(message, code="ambiguous-entry", hint=f"give --entry; choose from {some_of(entries)}")
    return entries[0]


def _choice(catalogue: Catalogue, chosen: ListedLaunch) -> Iterator[str]:
    launches = catalogue.by_entry[chosen.entry]
    if len(launches) > 1:
        yield f"{chosen.path.name} stands for the entry's {len(launches)} launches in {catalogue.folder}"
    for later in launches[launches.index(chosen) + 1 :]:
        if later.problem:
            yield f"{later.path.name} is not needed; it cannot serve, as {later.problem.message}"
