"""`splice compare`: two dumps, byte for byte, and stage by stage if an oracle's builds wrote them."""

from pathlib import Path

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

    With `oracle`, the folder of the builds that made the dumps, the original's dump comes first.
    """
    paths = Path(first), Path(second)
    builds = None if oracle is None else Path(oracle)
    _check_paths(paths)
    compared = compare_dumps(paths, builds, kernel)
    if npz:
        if compared.stages is None:
            raise SpliceError("`--npz` exports stages, and there are none", hint="name the builds with `--oracle`")
        compared.verdict.warnings += write_output(Path(npz), compared.stages.npz(), _inputs(compared, paths, builds))
    return compared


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
