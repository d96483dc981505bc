"""`d4r-kernels.txt`: `NAME HASH` lines, which say for which PTX modules each code object may be served."""

from dataclasses import dataclass

MANIFEST_FILE = "d4r-kernels.txt"
# The runtime skips comments. One before each entry of ours tells it from other people's.
_MARK = "# the next entry was written by splice"


def fnv1a(module: bytes) -> str:
    state = 0xCBF29CE484222325
    for byte in module.rstrip(b"\0"):
        state = (state ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{state:016x}"


@dataclass(frozen=True)
class Manifest:
    """Every line that is not ours keeps its bytes and its place."""

    text: str

    def hashes(self, name: str) -> list[str]:
        rows = (line.lstrip("\ufeff").split() for line in self.text.splitlines())
        return [row[1].lower() for row in rows if len(row) > 1 and row[0] == name]

    def without_ours(self, name: str) -> "Manifest":
        """Our earlier entries for a kernel go when its code object does."""
        kept: list[str] = []
        for line in self.text.splitlines(keepends=True):
            if kept and kept[-1].strip() == _MARK and line.split()[:1] == [name]:
                kept.pop()
            else:
                kept.append(line)
        return Manifest("".join(kept))

    def with_entry(self, name: str, module_hash: str) -> "Manifest":
        if module_hash in self.hashes(name):
            return self
        newline = "\r\n" if "\r\n" in self.text else "\n"
        text = self.text + newline if self.text and not self.text.endswith("\n") else self.text
        return Manifest(f"{text}{_MARK}{newline}{name} {module_hash}{newline}")
