"""Code objects of ours, against the bytes and counts of an independent emulator."""

import tomllib
from pathlib import Path

import pytest

from splicer.launch import read_launch
from splicer.run import Options, execute, read_code_object

OBJECTS = Path(__file__).parent / "objects"
QUICK = ("half-an-mma", "mixed-widths", "whole-loop")
CASES = [
    folder.name if folder.name in QUICK else pytest.param(folder.name, marks=pytest.mark.slow)
    for folder in sorted(OBJECTS.iterdir())
]


@pytest.mark.parametrize("gpu", ["gfx1100", "gfx1201"])
@pytest.mark.parametrize("case", CASES)
def test_bytes_and_cost_are_the_emulators(case, gpu):
    folder = OBJECTS / case
    code = read_code_object(folder / f"{gpu}.hsaco")
    outcome = execute(code, read_launch(folder / "launch.toml"), Options(checks=True))
    (expected,) = (folder / gpu).iterdir()
    assert outcome.memory[expected.stem].tobytes() == expected.read_bytes()
    assert not outcome.warnings
    cost = outcome.cost
    counted = {"instructions": cost.instructions, "cycles": cost.cycles, "wmma_cycles": cost.wmma_cycles}
    assert counted == tomllib.loads((folder / "cost.toml").read_text())[gpu]
    assert sum(cost.cycles_by_address.values()) == cost.cycles
