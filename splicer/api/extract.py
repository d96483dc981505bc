"""`splice extract`: a binary's PTX modules, written to a folder with an index."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splicer.extract.binaries import Progress
from splicer.extract.describe import describe
from splicer.extract.folder import publish, staging
from splicer.extract.index import IndexedModule, index_json
from splicer.extract.sources import Sources
from splicer.support.errors import Diagnostic
from splicer.support.files import PathLike


@dataclass(frozen=True)
class Extracted:
    source: Path
    folder: Path
    modules: list[IndexedModule]
    warnings: list[Diagnostic]
    source_name: str = ""  # of all the sources, of which `source` is the first

    def to_json(self) -> dict[str, object]:
        return {
            "ok": True,
            "folder": str(self.folder),
            **index_json(self.source_name or self.source.name, self.modules),
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def extract(
    binary: PathLike | Sequence[PathLike],
    output: PathLike = "extracted",
    *,
    member: str | None = None,
    progress: Progress | None = None,
) -> Extracted:
    """Write the PTX of DLLs, libraries, fatbins or wheels, or of a folder of them.

    `member` picks the files of a wheel or folder whose paths hold it.
    """
    sources = Sources([Path(binary)] if isinstance(binary, str | os.PathLike) else list(map(Path, binary)), member)
    folder = Path(output)
    modules = []
    warnings = []
    with staging(folder) as staged:
        for number, found in enumerate(sources.modules(progress), 1):
            module, warning = describe(number, found)
            (staged / module.file).write_bytes(found.data)
            modules.append(module)
            warnings += [warning] if warning else []
        warnings += sources.warnings
        warnings += publish(staged, folder, sources.name, sources.files, modules)
    return Extracted(sources.named[0], folder, modules, warnings, sources.name)
