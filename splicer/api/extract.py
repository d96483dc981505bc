"""`splice extract`: a binary's PTX modules, written to a folder with an index."""

from dataclasses import dataclass
from pathlib import Path

from splicer.extract.binaries import Binary, Progress
from splicer.extract.describe import describe
from splicer.extract.folder import publish, staging
from splicer.extract.index import IndexedModule, index_json
from splicer.support.errors import Diagnostic
from splicer.support.files import PathLike


@dataclass(frozen=True)
class Extracted:
    source: Path
    folder: Path
    modules: list[IndexedModule]
    warnings: list[Diagnostic]

    def to_json(self) -> dict[str, object]:
        return {
            "ok": True,
            "folder": str(self.folder),
            **index_json(self.source.name, self.modules),
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def extract(
    binary: PathLike, output: PathLike = "extracted", *, member: str | None = None, progress: Progress | None = None
) -> Extracted:
    """Write the PTX of a DLL, library, fatbin or wheel. `member` picks the files of a wheel whose paths hold it."""
    source = Path(binary)
    folder = Path(output)
    modules = []
    warnings = []
    with staging(folder) as staged:
        for number, found in enumerate(Binary(source, member, progress).modules(), 1):
            module, warning = describe(number, found)
            (staged / module.file).write_bytes(found.data)
            modules.append(module)
            warnings += [warning] if warning else []
        warnings += publish(staged, folder, source, modules)
    return Extracted(source, folder, modules, warnings)
