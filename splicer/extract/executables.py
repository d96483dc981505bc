"""How long a PE or ELF file says it is. A file cut off between two fatbins would otherwise pass for whole."""

import struct
from contextlib import suppress

HEAD_BYTES = 1 << 16

_PE_SECTION_BYTES = 40


def stated_size(head: bytes) -> int:
    """From a file's first bytes; 0 for any other kind of file."""
    with suppress(struct.error):
        if head.startswith(b"\x7fELF\x02\x01"):  # 64-bit, little-endian; the section table comes last
            table, entry_size, count = struct.unpack_from("<40xQ10xHH", head)
            return int(table + entry_size * count)
        if head.startswith(b"MZ"):
            return _pe_size(head)
    return 0


def _pe_size(head: bytes) -> int:
    (start,) = struct.unpack_from("<I", head, 0x3C)
    signature, count, optional_size = struct.unpack_from("<4s2xH12xH", head, start)
    if signature != b"PE\0\0":
        return 0
    table = start + 24 + optional_size
    sections = (struct.unpack_from("<16xII", head, table + _PE_SECTION_BYTES * index) for index in range(count))
    return max((offset + size for size, offset in sections if size), default=0)
