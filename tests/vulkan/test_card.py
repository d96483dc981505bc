"""`--device vulkan`, with a real card's record in place of the card.

The record is of the portable stages on the bundled launches, on an NVIDIA H100 80GB HBM3 with driver 580.178.04. It
has, for each output, its final bytes XORed with its first.
"""

import sys
from pathlib import Path

import numpy as np
import pytest

from splicer.api.check import load_plan
from splicer.launch.contents import contents
from splicer.run import Outcome
from splicer.verify.verdict import Verdict
from splicer.vulkan import card
from splicer.vulkan.verdict import compare_card
from tests.helpers import DATA
from tests.vulkan.support import needs_glslang


def recorded(layer, launch):
    record = np.load(DATA / "h100-vulkan.npz")
    memory = {name: contents(item) ^ record.get(f"{layer}/{name}", 0) for name, item in launch.memory.items()}
    return Outcome(memory, seconds=1e-4, device="the H100")


@pytest.mark.slow
@needs_glslang
@pytest.mark.parametrize("layer", ["enc1", "dec0"])
def test_the_cpu_agrees_with_an_h100(splice, monkeypatch, layer):
    def replay(shader, launches, main, options):
        if not shader.template.is_portable:
            raise card.OtherLayout("it is not RADV", code="other-driver")
        return recorded(layer, launches[main])

    monkeypatch.setattr(card, "run_shader_on_card", replay)
    monkeypatch.setattr(card, "require_loader", lambda: None)
    ran = splice("verify", f"{layer}-vulkan", "--device", "vulkan", "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "within-tolerance"), ran.text
    assert sum(distance["differing"] for distance in ran.json["distances"]) == 2
    assert "other-driver" in [warning["code"] for warning in ran.json["warnings"]]
    assert "100.0 microseconds" in ran.json["comparisons"][-1]


@pytest.mark.parametrize(
    ("output", "count", "expected"),
    [("colour", 1, "within-tolerance"), ("arena", 1, "inconclusive"), ("arena", 100, "different")],
)
def test_a_cards_differences_are_weighed(output, count, expected):
    launch = load_plan("dec0-vulkan").launch
    on_cpu = recorded("dec0", launch)
    on_card = recorded("dec0", launch)
    written = np.flatnonzero(on_cpu.memory[output] != contents(launch.memory[output]))
    on_card.memory[output][written[written % 2 == 0][:count]] ^= 1
    verdict = Verdict(memory_bytes=1)
    compare_card(verdict, launch, on_cpu, on_card)
    assert verdict.name == expected


@needs_glslang
def test_a_missing_binding_is_named_before_anything_runs(splice, monkeypatch):
    monkeypatch.setitem(sys.modules, "vulkan", None)
    ran = splice("verify", "dec0-vulkan", "--device", "vulkan", "--accuracy", "--json")
    assert (ran.code, ran.json["comparisons"], ran.json["assumptions"]) == (3, [], [])
    assert "[vulkan]" in ran.out
    assert "`--accuracy` does nothing to a shader" in Path("build/dec0-vulkan/report.json").read_text()
