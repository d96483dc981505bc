"""clang reads only UTF-8. A source in another encoding is given to it as a copy, under the original's name."""

import json
import re
from pathlib import Path

from splicer.support.errors import SpliceError
from splicer.support.files import read_bytes, read_source

_OVERLAY = "splice-overlay.json"
_REFUSED_FILE = re.compile(r"byte order mark detected in '(.*)', but encoding is not supported")


class Overlay:
    """The copies for one translation unit. Messages and `#include` still go by the originals' places."""

    def __init__(self, main: str | Path) -> None:
        self._texts: dict[Path, str] = {}
        # Without a byte order mark, clang would not say that the encoding is the trouble.
        if isinstance(main, Path) and b"\0" in read_bytes(main):
            self._texts[main] = read_source(main).text

    def add_refused(self, error: SpliceError) -> bool:
        """Whether clang failed for the encoding of a header, which it will now be able to read."""
        refused = _REFUSED_FILE.search(error.diagnostic.message)
        if refused is None or Path(refused[1]) in self._texts:
            return False
        self._texts[Path(refused[1])] = read_source(Path(refused[1])).text
        return True

    @property
    def flags(self) -> list[str]:
        return ["-ivfsoverlay", _OVERLAY] if self._texts else []

    @property
    def files(self) -> dict[str, str]:
        files = {}
        roots = []
        for number, (path, text) in enumerate(self._texts.items()):
            copy = f"splice-copy-{number}"
            files[copy] = text
            roots.append({"type": "file", "name": str(path), "external-contents": copy})
        files[_OVERLAY] = json.dumps({"version": 0, "use-external-names": False, "roots": roots}, ensure_ascii=False)
        return files
