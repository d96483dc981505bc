"""Compile two samples with CUDA 12.8, as second builds to rebase onto. Needs `nvidia-cuda-nvrtc-cu12==12.8.93`.

python tests/data/rebase/regenerate.py SITE_PACKAGES/nvidia/cuda_nvrtc/lib
"""

import ctypes
import lzma
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SAMPLES = HERE.parents[2] / "extracted" / "samples"

libraries = Path(sys.argv[1])
ctypes.CDLL(str(next(libraries.glob("libnvrtc-builtins.so*"))), ctypes.RTLD_GLOBAL)
nvrtc = ctypes.CDLL(str(libraries / "libnvrtc.so.12"))
options = [b"-arch=compute_89", b"-std=c++17", b"-default-device", b"-I" + bytes(SAMPLES)]
for name in ("mlp", "dec0"):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    source = (SAMPLES / f"{name}.cu").read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, f"{name}.cu".encode(), 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
        sys.exit(f"{name}.cu does not compile")
    nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size))
    ptx = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetPTX(program, ptx)
    (HERE / f"{name}-12.8.ptx.xz").write_bytes(lzma.compress(ptx.value, preset=9))
