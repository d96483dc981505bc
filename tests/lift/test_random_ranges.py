"""Any safe range can be lifted without changing a bit."""

import random

import pytest

from splicer.analysis.kernel import Kernel
from splicer.launch import read_launch
from splicer.ptx import read_module
from tests.helpers import CASES, TARGETS, write_recipe
from tests.verify.test_random_ranges import random_ranges

pytestmark = pytest.mark.slow

NETWORKS = ["relu-chain", "image-f16", "window-attention"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", NETWORKS)
def test_random_ranges_lift_unchanged(splice, tmp_path, name, seed):
    ptx, launch = (CASES / "networks" / name / file for file in ("kernel.ptx", "launch.toml"))
    entry = read_launch(launch).entry
    ranges = random_ranges(Kernel(read_module(ptx).entry(entry)), random.Random(f"{name}{seed}"), 5)
    cuts = "".join(f"[[cut]]\nname = 'c{n}'\nlines = {list(lines)}\n" for n, lines in enumerate(ranges))
    target, fp8 = TARGETS[(seed + NETWORKS.index(name)) % len(TARGETS)]
    recipe = write_recipe(tmp_path, ptx, entry=entry, launch=launch, more=cuts)
    ran = splice("verify", recipe, "--target", target, "--fp8", fp8, "--json")
    assert ran.json.get("verdict") == "identical", (ranges, ran.text)
