"""Fatbins and the files round them, made from their layout."""

import struct

import lz4.block
import zstandard

from tests.helpers import HEADER

MMA = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r, r}, {r, r}, {r}, {r, r};\n"


def module(*names, mma=0):
    body = f"{{\n.reg .b32 r; // {MMA}{MMA * mma}ret;\n}}\n"
    return (f"// .entry hidden\n{HEADER}" + "".join(f".visible .entry {name}()\n{body}" for name in names)).encode()


def entry(data, packing="plain", *, kind=1, unpacked=None, states_length=True):
    data += b"\0"
    pack, flags = {
        "plain": (bytes, 0),
        "lz4": (lambda data: lz4.block.compress(data, store_size=False), 0x2000),
        "zstd": (zstandard.compress, 0x8000),
    }[packing]
    packed = pack(data)
    padded = packed + bytes(-len(packed) % 8)
    sizes = (len(packed) * states_length, unpacked or len(data)) if flags else (0, 0)
    return struct.pack("<HHIQI20xQ8xQ16x", kind, 0x101, 80, len(padded), sizes[0], flags | 0x11, sizes[1]) + padded


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def dll(data):
    section = struct.pack("<8s8xII16x", b".nv_fatb", len(data), 512)
    return (struct.pack("<2s58xI4s2xH12xH2x", b"MZ", 64, b"PE\0\0", 1, 0) + section).ljust(512, b"\0") + data


def elf(data):
    return struct.pack("<6s34xQ10xHH2x", b"\x7fELF\x02\x01", 64 + len(data), 64, 1) + data + bytes(64)
