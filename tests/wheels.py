"""NVIDIA's wheels, fetched and extracted once into a folder outside the repository. Their PTX is never committed.

Mark a test that calls these `@pytest.mark.wheels`. `SPLICE_WHEELS` names the folder.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from splicer.api.extract import extract
from splicer.extract.index import find_entries, read_index

FOLDER = Path(os.environ.get("SPLICE_WHEELS") or user_cache_path("ptx-splicer-wheels", appauthor=False))
EVERYTHING = bool(os.environ.get("SPLICE_EVERY_MODULE"))  # the parser's tests otherwise sample cuBLAS
LINUX = ("manylinux_2_27_x86_64", "manylinux2014_x86_64")

FP8_GEMM = (
    "sm89_xmma_gemm_e4m3f32_e4m3f32_f32_tn_n_tilesize128x128x64_stage3_warpsize2x2x1_tensor16x8x32"
    "_execute_kernel__5x_cublas"
)


@dataclass(frozen=True)
class Library:
    package: str
    version: str
    platforms: tuple[str, ...]
    member: str

    def wheel(self) -> Path:
        pattern = f"{self.package.replace('-', '_')}-{self.version}-*{self.platforms[0]}*.whl"
        if not any(FOLDER.glob(pattern)):
            with _scratch() as scratch:
                command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
                platforms = [f"--platform={platform}" for platform in self.platforms]
                subprocess.run([*command, *platforms, f"{self.package}=={self.version}"], check=True)
                for wheel in scratch.iterdir():
                    wheel.replace(FOLDER / wheel.name)
        return next(FOLDER.glob(pattern))

    def extracted(self) -> Path:
        folder = FOLDER / "extracted" / f"{self.member}-{self.version}"
        if read_index(folder) is None:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with _scratch() as scratch:
                extract(self.wheel(), scratch / "modules", member=self.member)
                if read_index(folder) is None:
                    shutil.rmtree(folder, ignore_errors=True)
                with suppress(OSError):  # another test process got there first
                    (scratch / "modules").rename(folder)
        return folder

    def module(self, number: int) -> Path:
        (path,) = self.extracted().glob(f"{number:04}-*.ptx")
        return path

    def module_with(self, entry: str) -> Path:
        ((path, _),) = find_entries(self.extracted(), entry)
        return path


CUBLASLT = Library("nvidia-cublas", "13.1.1.3", LINUX, "libcublasLt.so.13")
CUBLAS = Library("nvidia-cublas", "13.1.1.3", LINUX, "libcublas.so.13")
CUBLASLT_12 = Library("nvidia-cublas-cu12", "12.8.4.1", LINUX, "libcublasLt.so.12")
NVJPEG_DLL = Library("nvidia-nvjpeg", "13.3.2.43", ("win_amd64",), "nvjpeg64_13.dll")
NVJPEG_SO = Library("nvidia-nvjpeg-cu12", "12.4.0.76", LINUX[1:], "libnvjpeg.so.12")


@contextmanager
def _scratch() -> Iterator[Path]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        yield Path(folder)
