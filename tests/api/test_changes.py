"""What a rebuild says of the last build."""

import json

import pytest

from tests.lift.kernels import TILE, recipe

pytestmark = pytest.mark.slow


def test_a_rebuild_prints_its_change_from_the_cache_too(splice, tmp_path):
    def build(body, *flags):
        path = recipe(tmp_path, TILE, whole=True, body=f"body = '{body}'").replace(tmp_path / f"{body}.toml")
        return splice("build", path, "-o", "out", *flags)

    assert "since the last build" not in build("auto").out
    (first,) = json.loads((tmp_path / "out" / "report.json").read_text())["cuts"]
    assert first["cycles"] > 8 * first["wmma"] > 0
    assert "no change in cycles" in build("auto").out

    result = build("gather", "--json").json
    (second,) = result["cuts"]
    assert {"of": "body", "key": "cycles", "before": first["cycles"], "after": second["cycles"]} in result["changes"]
    assert "changes" not in json.loads((tmp_path / "out" / "report.json").read_text())

    shown = build("auto").out
    assert "from the cache" in shown
    difference = first["cycles"] - second["cycles"]
    assert f"body: lanes gathered -> renamed, cycles {second['cycles']} -> {first['cycles']} ({difference:+})" in shown
    assert "since the last build" not in build("auto", "--target", "gfx1100").out


def test_verify_compares_executed_cycles_on_the_same_launch_only(splice, tmp_path):
    def verify(body, threads):
        path = recipe(tmp_path, TILE, whole=True, body=f"body = '{body}'", threads=threads)
        return splice("verify", path, "-o", "out", "--json").json

    first = verify("auto", 32)
    second = verify("gather", 32)
    executed = {
        "of": "the launch",
        "key": "cycles",
        "before": first["cost"]["cycles"],
        "after": second["cost"]["cycles"],
    }
    assert executed in second["changes"]
    assert {change["of"] for change in verify("auto", 64)["changes"]} == {"body"}

    arguments = ("--launch", "k.launch.toml", "-o")
    verified = splice("verify", "recipe.toml", *arguments, "out").out.splitlines()
    (cost,) = (line for line in splice("run", "out/k.hsaco", *arguments, "ran").out.splitlines() if "cost" in line)
    assert cost in verified


@pytest.mark.parametrize(
    "text", ["", "[]", '{"kernel": 3}', '{"kernel": {"entry": "k"}, "target": "gfx1201", "cuts": [1]}']
)
def test_a_damaged_last_report_is_only_not_compared(splice, tmp_path, text):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.json").write_text(text)
    ran = splice("build", recipe(tmp_path, TILE, whole=True), "-o", "out")
    assert (ran.code, "since the last build" in ran.out) == (0, False)
