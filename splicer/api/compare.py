"""`splice compare`: two dumps, byte for byte, and stage by stage if an oracle's builds wrote them."""

from pathlib import Path

from splicer.launch.capture_folder import DUMP_FOLDER, TO_CAPTURE_IMAGES, replay_folders
from splicer.launch.dump_files import binary_files
from splicer.oracle.dumps import Compared, compare_dumps
from splicer.oracle.probe_file import SIDES
from splicer.support.errors import SpliceError
from splicer.support.file_names import PAYLOAD_FILE, PROBE_FILE
from splicer.support.files import PathLike
from splicer.support.outputs import Inputs, write_output


def compare(
    first: PathLike, second: PathLike, *, oracle: PathLike | None = None, kernel: str = "", npz: PathLike | None = None
) -> Compared:
    """Compare two files, two folders of `splice run` or of d4r's launch dumps, or the two builds of an oracle.

    A folder of `splice run` may also meet a launch dump, and a capture stands for its dump.
    With `oracle`, the folder of the builds that made the dumps, the original's dump comes first.
    """
    paths = _dump_in(Path(first)), _dump_in(Path(second))
    builds = None if oracle is None else Path(oracle)
    _check_paths(paths)
    compared = compare_dumps(paths, builds, kernel)
    if npz:
        if compared.stages is None:
            raise SpliceError("`--npz` exports stages, and there are none", hint="name the builds with `--oracle`")
        compared.verdict.warnings += write_output(Path(npz), compared.stages.npz(), _inputs(compared, paths, builds))
    return compared


def _dump_in(path: Path) -> Path:
    if not path.is_dir() or binary_files(path):
        return path
    if (path / DUMP_FOLDER).is_dir():
        return path / DUMP_FOLDER
    if replay_folders(path):
        message = f"{path} has memory from before each launch, and no dump/ of what it became"
        raise SpliceError(message, code="bad-capture", hint=TO_CAPTURE_IMAGES)
    return path


def _check_paths(paths: tuple[Path, Path]) -> None:
    for path in paths:
        if not path.is_dir() and not path.is_file():
            raise SpliceError(f"there is no file or folder {path}", code="unreadable", hint="check the path")
    if paths[0].is_dir() != paths[1].is_dir():
        raise SpliceError("a file cannot be compared with a folder", hint="give two folders, or two files")


def _inputs(compared: Compared, paths: tuple[Path, Path], builds: Path | None) -> Inputs:
    """All that was read, which an export must not replace."""
    folders = [*paths, builds, builds / SIDES[0]] if builds else list(paths)
    read = list(paths)
    for folder in folders:
        read += [folder / PAYLOAD_FILE, folder / PROBE_FILE]
    for file in compared.files:
        read += [path for path in file.paths if path]
    return Inputs(read)
