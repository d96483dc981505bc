"""Unpacking a payload: plain, LZ4 or zstd. No stated size is trusted with an allocation until it has been checked."""

from contextlib import suppress

import lz4.block
import zstandard

from splicer.extract.fatbin import PackedModule, damaged
from splicer.support import limits

_LZ4_FLAG = 0x2000
_ZSTD_FLAG = 0x8000
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_LZ4_BEST_RATIO = 255
_MOST_PADDING = 7


def packing_of(payload: PackedModule) -> str:
    if payload.flags & _ZSTD_FLAG or payload.data.startswith(_ZSTD_MAGIC):
        return "zstd"
    return "lz4" if payload.flags & _LZ4_FLAG else "plain"


def unpack(payload: PackedModule) -> bytes:
    """The module's bytes, less trailing NULs."""
    packing = packing_of(payload)
    if packing == "plain":
        return payload.data.rstrip(b"\0")
    limits.TEXT_BYTES.check(payload.unpacked_size, of=payload.place)
    data = _from_zstd(payload) if packing == "zstd" else _from_lz4(payload)
    if payload.unpacked_size not in (0, len(data)):
        raise damaged(payload.place, f"it does not unpack to the {payload.unpacked_size:,} bytes that it states")
    return data.rstrip(b"\0")


def _from_zstd(payload: PackedModule) -> bytes:
    chunks = []
    size = 0
    try:
        for chunk in zstandard.ZstdDecompressor().read_to_iter(payload.data):
            chunks.append(chunk)
            size += len(chunk)
            limits.TEXT_BYTES.check(size, of=payload.place)
            if 0 < payload.unpacked_size < size:
                break
    except zstandard.ZstdError:
        raise damaged(payload.place, "its zstd data does not unpack") from None
    return b"".join(chunks)


def _from_lz4(payload: PackedModule) -> bytes:
    # A raw block has no end mark, so where the header does not give its length, each length of padding is tried.
    whole = len(payload.data)
    lengths = [payload.packed_size] if payload.packed_size else range(whole, max(0, whole - _MOST_PADDING - 1), -1)
    for length in lengths if 0 < payload.unpacked_size <= _LZ4_BEST_RATIO * whole else ():
        with suppress(lz4.block.LZ4BlockError):
            return bytes(lz4.block.decompress(payload.data[:length], uncompressed_size=payload.unpacked_size))
    raise damaged(payload.place, "its LZ4 data does not unpack")
