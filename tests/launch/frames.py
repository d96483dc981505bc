"""A frame's capture as d4r's bridge writes it, spelled out here with none of the product's code.

The kernel is a recorded case, and the dump holds what an H100 left. So it judges the reader from outside.
"""

import struct

from tests.helpers import CASES

CASE = CASES / "networks" / "image-f16"
COLOUR, HISTORY = 0x7F10A0001000, 0x7F10A0002000
ON_STDERR = "[d4r nvcuda] "


def creation(handle, filter=0, flags=0, addr="1,1", result=0):
    return (
        f"cuTexObjectCreate resource=0x11f0a0 type=0 array=0x7f1000 texture=0x11f130 addr={addr} filter={filter} "
        f"flags={flags:#x} aniso=0 mipfilter=0 view=(nil) result={result} object={handle:#x}"
    )


def launched(number, kernel="image_f16"):
    return [
        f"replay capture launch[{number}] {kernel} -> /home/u/cap/replay/replay-{number:06}-{kernel}",
        f"cuLaunchKernel[{number}] {kernel}",
        f"launch[{number}] {kernel} synchronize result=0",
        f"launch[{number}] {kernel} arg[16] texture 20x12x4 fmt=16 bytes=1920 nonzero_bytes=1800 hash=00c0ffee",
    ]


def write_log(root, lines, name="run/run.log", prefix=ON_STDERR, **options):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    noise = "0124:fixme:d3d:wined3d_guess_card No card selector available\n"
    (root / name).write_text("".join(f"{prefix}{line}\n{noise}" for line in lines), **options)


def write_launch(root, number, kernel="image_f16"):
    replay = root / "replay" / f"replay-{number:06}-{kernel}"
    replay.mkdir(parents=True)
    allocation = bytes(512) + (CASE / "weights.bin").read_bytes()
    (replay / "alloc-0.bin").write_bytes(allocation)
    (replay / "args.bin").write_bytes(struct.pack("<2i5Q", 20, 12, 0x7F3A00000200, COLOUR, HISTORY, 0xA100, 0xA200))
    (replay / "manifest.txt").write_text(
        f"kernel {kernel}\nlaunch 3 2 1 32 1 1 0\nargs 48\nalloc 0 0x7f3a00000000 {len(allocation)}\n"
        "pointer 8 0 512\ntexture 16\ntexture 24\nsurface 32\nsurface 40\n"
    )
    (root / "dump").mkdir(exist_ok=True)
    for name, data in {
        "008-buffer-base0x7f3a00000000+0x200-fmt-1": allocation,
        "016-texture-20x12x4-fmt16": (CASE / "colour.bin").read_bytes(),
        "024-texture-10x6x4-fmt16": (CASE / "history.bin").read_bytes(),
        "032-surface-20x12x4-fmt16": (CASE / "expected/raw.bin").read_bytes(),
        "040-surface-20x12x4-fmt16": (CASE / "expected/formatted.bin").read_bytes(),
    }.items():
        (root / "dump" / f"launch-{number:03}-{kernel}-arg{name}.bin").write_bytes(data)
    return replay


def write_frames(root):
    """Two frames, with another kernel between. The history's handle is filtered only for the second."""
    for number, kernel in ((3, "image_f16"), (4, "other"), (12, "image_f16")):
        write_launch(root, number, kernel)
    lines = [creation(COLOUR), creation(HISTORY), *launched(3), *launched(4, "other")]
    lines += [creation(HISTORY, filter=1), creation(HISTORY, flags=2, result=1), *launched(12)]
    write_log(root, [*lines, creation(HISTORY, flags=2)])
    return root


def write_dec0_weights(root, weights):
    """A launch of dec0 whose only pointer is to these, in the middle of an allocation."""
    replay = root / "replay/replay-000009-cuda_dldn_engine_swin_dec0_kernel"
    replay.mkdir(parents=True)
    (replay / "args.bin").write_bytes(bytes(152))
    (replay / "alloc-0.bin").write_bytes(bytes(256) + weights + bytes(64))
    (replay / "manifest.txt").write_text(
        "kernel cuda_dldn_engine_swin_dec0_kernel\nlaunch 3 2 1 32 1 1 0\nargs 152\n"
        f"alloc 0 0x7f00 {len(weights) + 320}\npointer 40 0 256\n"
    )


def dumped(root, argument, number=12):
    (path,) = (root / "dump").glob(f"launch-{number:03}-*-arg{argument:03}-*")
    return path


def redump(root, argument, name, data, number=12):
    path = dumped(root, argument, number)
    path.unlink()
    path.with_name(f"{path.name.partition('-arg')[0]}-arg{argument:03}-{name}.bin").write_bytes(data)
