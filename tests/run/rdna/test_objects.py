"""Code objects of ours, against the bytes and counts of an independent emulator."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from splicer.launch import read_launch
from splicer.run import Fault, Options, execute, read_code_object
from splicer.run.rdna.lower import listing
from splicer.run.rdna.waits import WAIT_NAMES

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


@pytest.mark.parametrize("gpu", ["gfx1100", "gfx1201"])
@pytest.mark.parametrize("case", QUICK)
def test_each_wait_that_the_compiler_wrote_is_missed(case, gpu):
    code = read_code_object(OBJECTS / case / f"{gpu}.hsaco")
    launch = read_launch(OBJECTS / case / "launch.toml")
    waits = [item.address for item in listing(code, code.entry(launch.entry)) if item.instruction.name in WAIT_NAMES]
    assert waits
    for address in waits:
        image = code.image[:address] + (0xBF800000).to_bytes(4, "little") + code.image[address + 4 :]  # s_nop
        with pytest.raises(Fault, match="missing-wait"):
            execute(replace(code, image=image), launch)
