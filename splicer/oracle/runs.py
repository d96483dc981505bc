"""Running an oracle's pair, each against its run without probes, since a probe can change what it watches."""

from dataclasses import dataclass, replace

from splicer.launch import Launch
from splicer.launch.contents import contents
from splicer.oracle.payload import ProbePayload
from splicer.oracle.probe_file import SIDES, ProbeFile
from splicer.ptx import Module
from splicer.run import Options, Outcome, execute
from splicer.support.errors import Diagnostic
from splicer.verify.buffers import MemoryContents, memory_differences
from splicer.verify.nans import NanTracer
from splicer.verify.verdict import Verdict


@dataclass(frozen=True)
class ProbedRun:
    """`outputs` is of the run without probes."""

    payload: ProbePayload
    outputs: MemoryContents
    device: str


def run_side(
    verdict: Verdict, probes: ProbeFile, side: int, plain: Outcome, module: Module, launch: Launch, options: Options
) -> ProbedRun:
    """`module` has the probes, and `plain` ran without them. If the outputs differ, the verdict gains a doubt."""
    place = probes.place
    name = f"the {SIDES[side]} kernel"
    probed = execute(module, place.launch(launch), options)
    memory = dict(probed.memory)
    here = slice(place.start, place.end)
    payload = probes.payload(side, memory[place.buffer][here][: probes.layout.size].copy(), name)
    if not place.is_own:
        memory[place.buffer] = memory[place.buffer].copy()
        memory[place.buffer][here] = contents(launch.buffers[place.buffer])[here]
    for change in memory_differences(launch, plain.memory, memory):
        message = f"the probes change what {name} computes: with them, {change.message}"
        hint = "a probe can stop a compiler from fusing operations; pin their rounding, or probe other stages"
        verdict.doubts.append(Diagnostic("probes-change-outputs", message, hint=hint))
    return ProbedRun(payload, plain.memory, probed.device)


def compare_outputs(
    verdict: Verdict, launch: Launch, original: ProbedRun, spliced: ProbedRun, nans: NanTracer | None
) -> None:
    """A fault after the last stage shows only here."""
    found = nans.with_nans_of(original.outputs, spliced.outputs) if nans else spliced.outputs
    lead = "" if verdict.differences else "no probed stage differs, but "
    differences = memory_differences(launch, original.outputs, found)
    verdict.differences += (replace(difference, message=lead + difference.message) for difference in differences)
    if nans and verdict.differences:
        verdict.differences[0] = nans.explained(verdict.differences[0])
