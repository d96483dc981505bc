"""From whatever a user names as a launch, to the one launch that is meant."""

from dataclasses import dataclass
from pathlib import Path

from splicer.launch.model import CapturedLaunch, HasEntries, Launch
from splicer.launch.reader import read_launch
from splicer.support.errors import SpliceError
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
    from splicer.launch.catalogue import find_launches  # only a folder pays for loading the readers of captures

    capture = source if isinstance(source, Capture) else Capture(source)
    return find_launches(capture.folder, capture.images).load(module, entry)


def launch_assumptions(launch: Launch | None) -> tuple[str, ...]:
    return launch.assumptions if isinstance(launch, CapturedLaunch) else ()
