"""Pack PTX modules into a file laid out as a CUDA DLL is, for trying `splice` without one. Windows cannot load it.

python extracted/samples/library.py FILE.dll PTX [PTX ...]
"""

import struct
import sys
from collections.abc import Iterable
from pathlib import Path

import zstandard

_ENTRY_HEADER_BYTES = 80
_PTX_IN_ZSTD = 0x8011
_FIRST_SECTION = 512


def library(modules: Iterable[bytes], padding: bytes = b"") -> bytes:
    """`padding` stands for a real library's host code and weights."""
    data = b"".join(map(_fatbin, modules)) + padding
    header = struct.pack("<2s58xI4s2xH12xH2x", b"MZ", 64, b"PE\0\0", 1, 0)
    section = struct.pack("<8s8xII16x", b".nv_fatb", len(data), _FIRST_SECTION)
    return (header + section).ljust(_FIRST_SECTION, b"\0") + data


def _fatbin(module: bytes) -> bytes:
    text = module + b"\0"
    packed = zstandard.compress(text)
    payload = packed + bytes(-len(packed) % 8)
    fields = (1, 0x101, _ENTRY_HEADER_BYTES, len(payload), len(packed), _PTX_IN_ZSTD, len(text))
    entry = struct.pack("<HHIQI20xQ8xQ16x", *fields) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    output = Path(sys.argv[1])
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(library(Path(ptx).read_bytes() for ptx in sys.argv[2:]))
