"""Compile every sample to the PTX beside it: python extracted/samples/regenerate.py [--nvcc PATH] [NAME...]"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

SAMPLES = Path(__file__).resolve().parent


def compile_sample(name: str, nvcc: str, options: Sequence[str] = ()) -> str:
    """The PTX of one sample, which depends on nvcc's release but on no path and no system's line ends."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "sample.ptx")
        command = [nvcc, "-ptx", "-arch=sm_89", "-std=c++17", *options, f"{name}.cu", "-o", str(output)]
        subprocess.run(command, cwd=SAMPLES, check=True)
        notice = f"// Compiled from {name}.cu, a sample of ptx-splicer's own. It is not NVIDIA's kernel.\n"
        return notice + output.read_text(encoding="ascii")


def main() -> None:
    known = sorted(source.stem for source in SAMPLES.glob("*.cu"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvcc", default="nvcc", help="the compiler (default: nvcc on PATH)")
    parser.add_argument("names", nargs="*", default=known, metavar="NAME", help=f"default: {' '.join(known)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no sample named {', '.join(sorted(unknown))}")
    nvcc = shutil.which(arguments.nvcc)
    if nvcc is None:
        parser.error(f"cannot find {arguments.nvcc}; install the CUDA toolkit or pass --nvcc")
    for name in arguments.names:
        try:
            text = compile_sample(name, str(Path(nvcc).absolute()))
        except subprocess.CalledProcessError:
            parser.exit(1, f"nvcc failed on {name}.cu\n")
        (SAMPLES / f"{name}.ptx").write_text(text, encoding="ascii", newline="\n")
        print(f"{name}.ptx: {len(text.splitlines())} lines")


if __name__ == "__main__":
    main()
