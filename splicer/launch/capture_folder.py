"""Where the parts of a d4r capture lie, and how one is taken.

CAP/replay/replay-NNNNNN-KERNEL/   the arguments and allocations, before each launch
CAP/dump/                          every buffer and image, after it
CAP/run/run.log                    or any other *.log there or in CAP
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from splicer.launch.capture_log import CaptureLog, read_log
from splicer.launch.capture_manifest import MANIFEST
from splicer.launch.dump_files import DumpFile, binary_files, launches_in
from splicer.support.files import list_folder, relative

REPLAY_FOLDER = "replay"
DUMP_FOLDER = "dump"
LOG_FOLDER = "run"
REPLAY_NAME = re.compile(r"replay-(?P<number>[0-9]{1,10})-(?P<kernel>.*)")

TO_CAPTURE_LAUNCHES = "capture a frame with D4R_CUDA_REPLAY_DUMP_DIR=CAP/replay and D4R_CUDA_REPLAY_DUMP_LIMIT=400"
TO_CAPTURE_IMAGES = "capture again with D4R_CUDA_LAUNCH_STATS=1 and D4R_CUDA_LAUNCH_DUMP_DIR=CAP/dump as well"
TO_CAPTURE_SAMPLING = "capture with D4R_CUDA_VERBOSE=1 and D4R_CUDA_TRACE=CAP/cuda.log"


@dataclass(frozen=True)
class CaptureFolder:
    """What the launches of one capture share. Each part is read once, when a launch first needs it."""

    root: Path
    images: Path | None = None  # a dump that lies elsewhere

    @classmethod
    def around(cls, replay: Path, images: Path | None = None) -> "CaptureFolder":
        """The capture that one launch's folder belongs to."""
        holder = _parent(replay)
        return cls(_parent(holder) if holder.resolve().name == REPLAY_FOLDER else holder, images)

    @cached_property
    def dump(self) -> Path | None:
        if self.images is not None:
            return self.images
        beside = self.root / DUMP_FOLDER
        return beside if beside in list_folder(self.root) and beside.is_dir() else None

    @cached_property
    def dumped(self) -> dict[str, list[list[DumpFile]]]:
        return launches_in(binary_files(self.dump)) if self.dump else {}

    @cached_property
    def logs(self) -> list[CaptureLog]:
        paths = list_folder(self.root)
        if (self.root / LOG_FOLDER).is_dir():
            paths = list_folder(self.root / LOG_FOLDER) + paths
        return [read_log(path) for path in paths if path.suffix.lower() == ".log" and path.is_file()]


def replay_folders(folder: Path) -> list[Path]:
    """The launches' folders in a capture or in its `replay/`, or the one that `folder` is."""
    if _is_replay(folder):
        return [folder]
    holder = folder / REPLAY_FOLDER if (folder / REPLAY_FOLDER).is_dir() else folder
    replays = [path for path in list_folder(holder) if _is_replay(path)]
    return sorted(replays, key=lambda path: replay_number(path) or 0)


def replay_number(replay: Path) -> int | None:
    """The bridge counts every launch of a run, and names the replay, the dump's files and the log's lines by that."""
    named = REPLAY_NAME.fullmatch(replay.resolve().name)
    return int(named["number"]) if named else None


def _is_replay(folder: Path) -> bool:
    """The arguments are written before the manifest, so a run that was killed can leave them alone."""
    return (folder / MANIFEST).exists() or (folder / "args.bin").exists()


def _parent(folder: Path) -> Path:
    if folder.name in ("", "..") or folder.is_symlink():
        return Path(relative(folder.resolve().parent, Path()))
    return folder.parent
