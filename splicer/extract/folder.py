"""The output folder. Nothing in it changes until the whole binary has been read, and no user's file is lost."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from splicer.extract.index import INDEX_NAME, IndexedModule, index_json, ptx_files, read_index
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import Content, read_bytes
from splicer.support.outputs import Inputs, replace_files, sha256_of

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


def publish(
    staged: Path, folder: Path, source: str, read: Sequence[Path], modules: Sequence[IndexedModule]
) -> list[Diagnostic]:
    """Replace the folder's earlier extraction. The index goes last, so it never lists what is not there yet."""
    index = folder / INDEX_NAME
    earlier = {module.file: module.sha256 for module in read_index(folder) or ()}
    new_names = {module.file for module in modules}
    warnings = []
    outdated = []
    for path in ptx_files(folder):
        if path.name in new_names:
            continue
        if path.name in earlier:
            outdated.append(path)
        elif _LIKE_A_MODULE.match(path.name):
            hint = "recipes can still find its entries, so move it away if it is from another version"
            warnings.append(Diagnostic("foreign-module", f"{path} is not from {source}", hint=hint))
    removed = sum(1 for path in outdated if sha256_of(path) == earlier[path.name])

    def is_ours(path: Path, digest: str) -> bool:
        return _is_plain_index(path) if path == index else earlier.get(path.name) == digest

    steps: list[tuple[Path, Content]] = [(folder / module.file, staged / module.file) for module in modules]
    steps.append((index, _index_text(source, modules)))
    backups = replace_files(steps, is_ours, Inputs(read), removing=outdated, suffix=".edited")
    warnings += [replace(backup, code="edited-module") for backup in backups]
    if removed:
        message = f"removed {removed:,} of the modules that an earlier extraction had put in {folder}"
        warnings.append(Diagnostic("replaced", message, hint="to keep two binaries' modules, give each its own -o"))
    return warnings


def _index_text(source: str, modules: Sequence[IndexedModule]) -> str:
    return json.dumps(index_json(source, modules), indent=1) + "\n"


def _is_plain_index(path: Path) -> bool:
    """Whether it holds nothing but what an extraction writes."""
    data = read_bytes(path)
    return data == _index_text(json.loads(data).get("source"), read_index(path.parent) or ()).encode()
