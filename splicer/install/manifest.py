"""`d4r-kernels.txt`: `NAME HASH` lines, which say for which PTX modules each code object may be served."""

import re
from dataclasses import dataclass

MANIFEST_FILE = "d4r-kernels.txt"
# The runtime skips comments. One before each entry of ours tells it from other people's.
_MARK = "# the next entry was written by splice"
_DIGEST = "# splice wrote {} with SHA-256 "


def fnv1a(module: bytes) -> str:
    state = 0xCBF29CE484222325
    for byte in module.rstrip(b"\0"):
        state = (state ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{state:016x}"


@dataclass(frozen=True)
class NativeManifest:
    """Every line that is not ours keeps its bytes and its place."""

    text: str

    @property
    def entries(self) -> list[tuple[str, str]]:
        rows = (line.lstrip("\ufeff").split() for line in self.text.splitlines())
        return [(row[0], row[1].lower()) for row in rows if len(row) > 1 and not row[0].startswith("#")]

    def hashes(self, name: str) -> list[str]:
        return [module_hash for listed, module_hash in self.entries if listed == name]

    def digest_of(self, file: str) -> str | None:
        """Of the code object as we installed it, which tells whether it may be replaced."""
        found = self._digest_pattern(file).search(self.text)
        return found[1] if found else None

    def with_digest(self, file: str, digest: str) -> "NativeManifest":
        if found := self._digest_pattern(file).search(self.text):
            return NativeManifest(self.text[: found.start(1)] + digest + self.text[found.end(1) :])
        return self._with_lines(_DIGEST.format(file) + digest)

    def without_ours(self, name: str, module_hash: str | None = None) -> "NativeManifest":
        """Our earlier entries for a kernel go when its code object does. `module_hash` picks one of them."""
        words = [name, module_hash] if module_hash else [name]
        kept: list[str] = []
        for line in self.text.splitlines(keepends=True):
            if kept and kept[-1].strip() == _MARK and line.split()[: len(words)] == words:
                kept.pop()
            else:
                kept.append(line)
        return NativeManifest("".join(kept))

    def with_entry(self, name: str, module_hash: str) -> "NativeManifest":
        if module_hash in self.hashes(name):
            return self
        return self._with_lines(_MARK, f"{name} {module_hash}")

    def _with_lines(self, *lines: str) -> "NativeManifest":
        newline = "\r\n" if "\r\n" in self.text else "\n"
        text = self.text + newline if self.text and not self.text.endswith("\n") else self.text
        return NativeManifest(text + "".join(line + newline for line in lines))

    @staticmethod
    def _digest_pattern(file: str) -> re.Pattern[str]:
        return re.compile(f"^{re.escape(_DIGEST.format(file))}([0-9a-f]{{64}})", re.MULTILINE)
