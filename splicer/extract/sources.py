"""The modules of several binaries, and of a folder of them, such as the fatbins that d4r saves as they are loaded."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path

from splicer.extract.binaries import Binary, Found, Progress
from splicer.support import limits
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import list_folder


class Sources:
    """A file that was named must be whole and hold PTX. One in a folder that does not gets a warning."""

    def __init__(self, named: Sequence[Path], member: str | None = None) -> None:
        if not named:
            raise SpliceError("no binary is named", code="usage", hint="name a DLL, a library, a fatbin or a wheel")
        self.named = named
        self.name = ", ".join(path.resolve().name if path.is_dir() else path.name for path in named)
        self.files: list[Path] = []
        self.warnings: list[Diagnostic] = []
        self._member = member
        for path in named:
            self.files += self._files_in(path) if path.is_dir() else [path]

    def modules(self, progress: Progress | None = None) -> Iterator[Found]:
        """A module that an earlier file had too is given once: d4r saves it at each load."""
        if self.files == [self.named[0]]:
            yield from Binary(self.files[0], self._member, progress).modules()
            return
        earlier: set[bytes] = set()
        count = 0
        unpacked = 0
        sizes = [path.stat().st_size if path.is_file() else 0 for path in self.files]
        for path, done in zip(self.files, accumulate(sizes), strict=True):
            hashes = set()
            for found in self._in_file(path):
                hashes.add(digest := hashlib.sha256(found.data).digest())
                if digest not in earlier:
                    count += 1
                    unpacked += len(found.data)
                    limits.MODULES.check(count, of=self.name)
                    limits.UNPACKED_BYTES.check(unpacked, of=self.name)
                    yield replace(found, member=f"{path.name}/{found.member}" if found.member else path.name)
            earlier |= hashes
            if progress:
                progress(done, sum(sizes))
        if not count:
            hint = "name a folder of fatbins, such as D4R_CUDA_CAPTURE_DIR, or a DLL"
            error = SpliceError(f"no file in {', '.join(map(str, self.named))} holds PTX", code="no-ptx", hint=hint)
            error.diagnostics += self.warnings[:1]
            raise error

    def _files_in(self, folder: Path) -> list[Path]:
        files = [path for path in list_folder(folder) if path.is_file() and not path.name.startswith(".")]
        return [path for path in files if fnmatchcase(path.name, f"*{self._member or ''}*")]

    def _in_file(self, path: Path) -> Iterator[Found]:
        if path in self.named:
            yield from Binary(path, self._member).modules()
            return
        try:
            yield from Binary(path).modules()
        except SpliceError as error:
            fault = error.diagnostic
            self.warnings.append(Diagnostic("skipped-file", fault.message, hint=fault.hint))
