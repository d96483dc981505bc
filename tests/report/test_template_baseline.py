import pytest

from splicer.api.build import BuildOptions, prepare
from splicer.api.check import load_plan
from splicer.api.report import baseline


@pytest.mark.slow
def test_a_templates_baseline_is_the_kernel_lifted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build = prepare(load_plan("dec0-native"), BuildOptions())
    cost = baseline(build, build.plan.cuts[0])
    assert cost["instructions"] > cost["wmma"] > 0
