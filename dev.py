"""Set up .venv and use it. This needs only Python.

python dev.py demo            port a DLL that is made from our sample kernels, in build/demo
python dev.py test [ARG...]   run the default tests on all cores; any ARG goes to pytest
python dev.py setup           only install the package and its development tools
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)
SAMPLES = ROOT / "extracted" / "samples"
NETWORKS = ROOT / "tests" / "data" / "cases" / "networks"
# The small samples, each with its launch. The full-size layers would take minutes.
DEMO_KERNELS = {
    SAMPLES / "mlp.ptx": ROOT / "recipes" / "mlp.launch.toml",
    NETWORKS / "window-attention" / "kernel.ptx": NETWORKS / "window-attention" / "launch.toml",
    NETWORKS / "image-f16" / "kernel.ptx": NETWORKS / "image-f16" / "launch.toml",
}


def run(*command, folder=ROOT):
    status = subprocess.call([str(part) for part in command], cwd=folder)
    if status:
        sys.exit(status)


def set_up(requirement):
    """Install once for each state of pyproject.toml. The stamp comes last, so an interrupted set-up starts again."""
    state = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / "installed.txt"
    installed = stamp.read_text(encoding="utf-8").split() if stamp.is_file() and PYTHON.exists() else []
    if installed in ([state, requirement], [state, ".[dev]"]):
        return
    print(f"Installing into {VENV}. The first time, this downloads a compiler and takes a minute or two.", flush=True)
    if not installed:
        run(sys.executable, "-m", "venv", VENV)
    run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)
    stamp.write_text(f"{state} {requirement}\n", encoding="utf-8")


def demo():
    set_up(".")
    show_port(PYTHON, ROOT / "build" / "demo")
    print(f"\nThe command is {PYTHON.with_name('splice')}; try --help.")


def show_port(python, folder):
    print(
        f"In {folder}, making a DLL and a frame's capture from our sample kernels, which are not NVIDIA's.", flush=True
    )
    run(python, SAMPLES / "library.py", folder / "samples.dll", *DEMO_KERNELS)
    run(python, SAMPLES / "capture.py", folder / "capture", *(path for pair in DEMO_KERNELS.items() for path in pair))
    for command in ("port samples.dll", "port samples.dll --capture capture --to kernels"):
        print(f"\n$ splice {command}", flush=True)
        run(python, "-m", "splicer", *command.split(), folder=folder)


def test(arguments):
    set_up(".[dev]")
    run(PYTHON, "-m", "pytest", "--numprocesses=logical", "--dist=worksteal", *arguments)


def main(arguments):
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("ptx-splicer needs Python {}.{} or later; this is {}.{}".format(*OLDEST_PYTHON, *sys.version_info))
    if arguments == ["demo"]:
        demo()
    elif arguments == ["setup"]:
        set_up(".[dev]")
    elif arguments[:1] == ["test"]:
        test(arguments[1:])
    else:
        print(__doc__)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)


if __name__ == "__main__":
    main(sys.argv[1:])
