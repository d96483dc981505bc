"""The output folder. Nothing in it changes until the whole binary has been read, and no user's file is lost."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from splicer.extract.index import INDEX_NAME, IndexedModule, index_json, ptx_files, read_index
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import write_file

_LIKE_A_MODULE = re.compile(r"\d{4,}-")


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder inside the output, so that publishing a module is a rename."""
    if (folder / INDEX_NAME).exists() and read_index(folder) is None:
        message = f"{folder / INDEX_NAME} is not an index that `splice extract` wrote"
        raise SpliceError(message, code="overwrites-input", hint="move it away, or choose another folder with -o")
    absent = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".part", ".", folder) as staged:
            yield Path(staged)
    except OSError as error:
        message = f"cannot write to {folder}: {error.strerror}"
        raise SpliceError(message, code="unwritable", hint="choose another folder with -o") from None
    finally:
        for path in absent:
            with suppress(OSError):  # it goes only if it is empty, which means that we failed
                path.rmdir()


def publish(staged: Path, folder: Path, source: str, modules: Sequence[IndexedModule]) -> list[Diagnostic]:
    """Replace the folder's earlier extraction. The index goes last, so it never lists what is not there yet."""
    earlier = read_index(folder) or []
    hashes = {(module.file, module.sha256) for module in (*earlier, *modules)}
    names, new_names = {name for name, _ in hashes}, {module.file for module in modules}
    warnings, removed = [], 0
    for path in ptx_files(folder):
        if path.name not in names:
            if _LIKE_A_MODULE.match(path.name):
                hint = "recipes can still find its entries, so move it away if it is from another version"
                warnings.append(Diagnostic("foreign-module", f"{path} is not from {source}", hint=hint))
        elif (path.name, _sha256(path)) not in hashes:
            warnings.append(_set_aside(path))
        elif path.name not in new_names:
            path.unlink()
            removed += 1
    for module in modules:
        (staged / module.file).replace(folder / module.file)
    write_file(folder / INDEX_NAME, json.dumps(index_json(source, modules), indent=1) + "\n")
    if removed:
        message = f"removed {removed:,} of the modules that an earlier extraction had put in {folder}"
        warnings.append(Diagnostic("replaced", message, hint="to keep two binaries' modules, give each its own -o"))
    return warnings


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _set_aside(path: Path) -> Diagnostic:
    names = (path.with_name(f"{path.name}.edited{number or ''}") for number in count())
    kept = path.rename(next(name for name in names if not name.exists()))
    return Diagnostic("edited-module", f"{path.name} was not as extracted, so it is kept as {kept}")
