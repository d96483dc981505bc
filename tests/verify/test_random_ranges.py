"""Any range that the analysis calls safe can move into a function without changing a bit."""

import random

import pytest

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import nearest_safe
from splicer.launch import read_launch
from splicer.ptx import read_module
from tests.helpers import CASES, ROOT, SAMPLES, write_recipe

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bitcode_only")]


def kernels(*groups):
    folders = [folder for group in groups for folder in sorted((CASES / group).iterdir()) if folder.is_dir()]
    return [pytest.param(folder / "kernel.ptx", folder / "launch.toml", id=folder.name) for folder in folders]


def sample(name, *marks):
    return pytest.param(SAMPLES / f"{name}.ptx", ROOT / "recipes" / f"{name}.launch.toml", id=name, marks=marks)


def random_ranges(kernel, rng, count):
    """Safe ranges that share no line. Some are neighbours, and their lengths are spread evenly in magnitude."""
    instructions, taken = kernel.body.instructions, []
    for _ in range(count):
        length = int(len(instructions) ** rng.random())
        first = rng.randrange(len(instructions) - length + 1)
        lines = instructions[first].line, instructions[first + length - 1].last_line
        if taken and rng.random() < 0.3 and taken[-1][1] < lines[1]:
            lines = taken[-1][1] + 1, lines[1]
        lines = nearest_safe(Range.of_lines(kernel, *lines)).lines
        if all(lines[1] < other[0] or other[1] < lines[0] for other in taken):
            taken.append(lines)
    return taken


def check_ranges(splice, folder, ptx, launch, seeds):
    entry = read_launch(launch).entry
    kernel, calls = Kernel(read_module(ptx).entry(entry)), 0
    for seed in seeds:
        ranges = random_ranges(kernel, random.Random(seed), 8)
        cuts = "".join(
            f"[[cut]]\nname = 'c{n}'\nlines = {list(lines)}\nbody = 'ptx'\n" for n, lines in enumerate(ranges)
        )
        verdict = splice("verify", write_recipe(folder, ptx, entry=entry, launch=launch, more=cuts), "--json").json
        assert verdict.get("differences") == [], (ranges, verdict)
        assert {problem["code"] for problem in verdict["problems"]} <= {"never-ran"}, (ranges, verdict)
        assert verdict["written_bytes"]
        calls += sum(verdict["calls"].values())
    assert calls


@pytest.mark.parametrize(("ptx", "launch"), [*kernels("networks", "cuts", "syntax"), sample("mlp")])
def test_random_ranges_move_into_ptx_unchanged(splice, tmp_path, ptx, launch):
    check_ranges(splice, tmp_path, ptx, launch, range(2))


@pytest.mark.parametrize(("ptx", "launch"), [*kernels("networks", "cuts", "syntax"), sample("enc1"), sample("dec0")])
def test_more_random_ranges(splice, tmp_path, ptx, launch):
    check_ranges(splice, tmp_path, ptx, launch, range(2, 8))
