"""Stock ZLUDA's real compiler, whose path is in SPLICE_ZOC, and the statements that it is asked about."""

import os
import re
import subprocess
from functools import cache

import pytest

from splicer.emit.rewrites import with_runs_apart
from splicer.plan.rewrites import is_refused_upstream
from splicer.ptx import parse_module
from tests.run.hardware import forms
from tests.run.hardware.trials import kernel

ZOC = os.environ.get("SPLICE_ZOC")
needs_zoc = pytest.mark.skipif(not ZOC, reason="needs ZLUDA's zoc, named by SPLICE_ZOC")


def probe_kernel(probes):
    return with_runs_apart(kernel(probes))


@cache
def all_probes():
    return list(dict.fromkeys(probe for family in forms.FAMILIES for probe in family()))


@cache
def is_left_alone(probe):
    """Whether `upstream` would let it reach ZLUDA as it is."""
    return not any(map(is_refused_upstream, parse_module(kernel([probe])).entry("k").body.instructions))


def one_module(kernels):
    """Modules of one entry `k` each, as the entries k0, k1, ... of one."""
    head = kernels[0][: kernels[0].index(".visible")]
    entries = (text.removeprefix(head).replace(".entry k(", f".entry k{i}(") for i, text in enumerate(kernels))
    return head + "".join(entries)


def translated(folder, ptx, suffix=".ll", target="gfx1201"):
    """One of the files that zoc writes. It goes on to fail if the PTX calls a body."""
    (folder / "given.ptx").write_text(ptx)
    written = folder / "zoc" / f"given{suffix}"
    written.unlink(missing_ok=True)
    command = [ZOC, "--output-dir", folder / "zoc", "--arch", target, folder / "given.ptx"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert written.exists(), done.stderr
    return written.read_text()


def functions_in(ir):
    return {found[1]: found[0] for found in re.finditer(r"^define [^@]*@(\w+)\(.*?^}", ir, re.MULTILINE | re.DOTALL)}
