"""Paths and small tools that tests share."""

import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
CASES = DATA / "cases"
SAMPLES = ROOT / "extracted" / "samples"
# Other projects' test files, which this repository may not hold.
OUTSIDE = ROOT.parent / "shared" / "data"

needs_outside_data = pytest.mark.skipif(not OUTSIDE.is_dir(), reason="needs ../shared/data")
needs_symlinks = pytest.mark.skipif(sys.platform == "win32", reason="Windows makes links only with a privilege")

HEADER = ".version 8.7\n.target sm_89\n.address_size 64\n"
TARGETS = [("gfx1201", "native"), ("gfx1201", "widened"), ("gfx1100", "widened")]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


def cases(*groups):
    """The case folders of the named groups, as pytest parameters."""
    folders = [folder for group in groups for folder in sorted((CASES / group).iterdir()) if folder.is_dir()]
    return [pytest.param(folder, id=folder.name) for folder in folders]


def read_case(folder):
    return tomllib.loads((folder / "case.toml").read_text())


def write_recipe(folder, ptx, cut="", *, entry="k", launch=None, more=""):
    """A recipe with one cut named `body`. `ptx` is a path or the kernel's text."""
    if isinstance(ptx, str):
        (folder / "kernel.ptx").write_text(ptx)
        ptx = folder / "kernel.ptx"
    text = "format = 1\n" + (f"launch = '{launch}'\n" if launch else "")
    text += f"[kernel]\nentry = '{entry}'\nfile = '{ptx}'\n" + (f"[[cut]]\nname = 'body'\n{cut}\n" if cut else "")
    (folder / "recipe.toml").write_text(text + more)
    return folder / "recipe.toml"


def case_recipe(folder, case, body="body = 'auto'", more=""):
    entry = tomllib.loads((case / "launch.toml").read_text())["entry"]
    cut = f"lines = {read_case(case)['lines']}\n{body}"
    return write_recipe(folder, case / "kernel.ptx", cut, entry=entry, launch=case / "launch.toml", more=more)


def find_ptxas():
    """From NVIDIA's nvcc wheel, which the `dev` extra installs where there is one, or else from PATH."""
    spec = find_spec("nvidia")
    folders = spec.submodule_search_locations if spec else []
    wheel = (path for folder in folders for path in Path(folder).glob("*/bin/ptxas*"))
    return next(wheel, None) or shutil.which("ptxas")


def assemble(ptx, arch="sm_89"):
    """Assert that ptxas accepts a file."""
    ptxas = find_ptxas() or pytest.skip("needs ptxas")
    command = [ptxas, "-O0", "-c", f"-arch={arch}", ptx, "-o", ptx.with_suffix(".cubin")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def splice_process(*arguments, **options):
    """The command in a process of its own, for tests of start-up, pipes and signals."""
    command = [sys.executable, "-m", "splicer", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    return Ran(done.returncode, done.stdout, done.stderr)
