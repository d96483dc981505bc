import os
import re

import pytest

from splicer.cli import dispatch
from tests.helpers import ROOT, Ran

# Tests share one cache, apart from the user's, and ignore the user's settings.
os.environ.setdefault("SPLICE_CACHE_DIR", str(ROOT / "build" / "test-cache"))
os.environ["SPLICE_CHECK_IR"] = "1"
for name in [name for name in os.environ if name.startswith("D4R_")]:
    del os.environ[name]


# Slow tests that repeat another on a further target or layer, and would take CI past its time.
EXHAUSTIVE = re.compile(
    r"gfx1201-widened"
    r"|lift/test_layers\.py::test_sample_layer\[(enc1|.*gfx1100)"
    r"|(test_the_cpu_gives_what_an_h100_gave|test_more_random_ranges)\[(enc1|dec4)\]"
    r"|test_a_planted_fault_is_reported_at_its_phase_row_and_column\[enc1"
    r"|templates/test_verify\.py::.*enc1.*gfx1100"
    r"|test_the_layers_are_identical_with_no_refused_form_left\[(enc1|.*gfx1100)"
    r"|test_random_ranges_lift_unchanged\[.*-[2-5]\]"
    r"|test_corner_is_lifted_or_refused_by_line\[.*gfx1100"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if (item.get_closest_marker("slow") or item.get_closest_marker("wheels")) and EXHAUSTIVE.search(item.nodeid):
            item.add_marker(pytest.mark.exhaustive)


@pytest.fixture
def splice(capsys, tmp_path, monkeypatch):
    """Runs a `splice` command line in a fresh working folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        code = dispatch([str(argument) for argument in arguments])
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def no_f64_helper(monkeypatch):
    """For tests of strict-FP. Every form that asks for a float mode has a helper, so a gap has to be made."""
    monkeypatch.setattr("splicer.plan.rewrites.helpers._obstacle", lambda i: "a gap" if "f64" in i.form else None)


@pytest.fixture
def bitcode_only(monkeypatch):
    """For tests of which PTX moves where. Compiling each of their many kernels would take most of the time."""
    monkeypatch.setattr("splicer.verify.pipeline.try_machine_code", lambda *arguments: None)
    monkeypatch.setattr("splicer.api.jobs._is_cacheable", lambda job: False)
