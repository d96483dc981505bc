"""A kernel's runs on a card. Each starts from the same bytes, so one that works in place is timed on its real work."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch, Pointer, Surface, Texture
from splicer.launch.contents import contents
from splicer.run.arguments import parameter_block
from splicer.run.hip.runtime import AmdCard, HipRuntime
from splicer.run.interface import Outcome, VariableBytes
from splicer.run.rdna.code_object import CodeObject

WARM_UP_RUNS = 5
TIMED_RUNS = 15


@dataclass(frozen=True)
class CardTiming:
    """Milliseconds. A prep kernel is timed apart, since d4r may skip it."""

    card: str
    runs: int
    median_ms: float
    least_ms: float
    most_ms: float
    prep_median_ms: float | None

    def __str__(self) -> str:
        spread = f"{self.least_ms:.3f} to {self.most_ms:.3f}"
        text = f"median {self.median_ms:.3f} ms on {self.card}, of {self.runs} runs after warm-up ({spread})"
        return text if self.prep_median_ms is None else f"{text}; {self.prep_median_ms:.3f} ms more in prep"

    def to_json(self) -> dict[str, object]:
        return {**asdict(self), "message": str(self)}


@dataclass(frozen=True, kw_only=True)
class CardOutcome(Outcome):
    """The bytes are the first run's."""

    timing: CardTiming
    unsteady: Sequence[str]  # the buffers that a later run left otherwise


@dataclass(frozen=True)
class _Resident:
    """A buffer or a variable on the card."""

    address: int
    initial: NDArray[np.uint8]


def run_on_card(hip: HipRuntime, card: AmdCard, code: CodeObject, launches: Sequence[Launch]) -> CardOutcome:
    """The last launch is the kernel's, and those before it prepare for it."""
    hip.use(card)
    module = hip.load(code.file)
    buffers = {}
    for name, buffer in launches[-1].buffers.items():
        buffers[name] = _Resident(hip.allocate(buffer.size), contents(buffer))
        hip.upload(buffers[name].address, buffers[name].initial)
    variables = {}
    for name, place in code.variables.items():
        if address := hip.variable(module, name):
            variables[name] = _Resident(address, hip.download(address, len(place)))

    def address_of(field: Pointer | Texture | Surface) -> int:
        assert isinstance(field, Pointer)
        return buffers[field.buffer].address + field.offset

    steps = []
    for launch in launches:
        arguments = parameter_block(code.entry(launch.entry), launch, address_of)
        steps.append((hip.kernel(module, launch.entry), launch, arguments))

    times = [[hip.timed_launch(*step) for step in steps]]
    memory = {name: _take(hip, buffer) for name, buffer in buffers.items()}
    final = {name: VariableBytes(item.initial.tobytes(), _take(hip, item)) for name, item in variables.items()}
    unsteady = set()
    while len(times) < WARM_UP_RUNS + TIMED_RUNS:
        times.append([hip.timed_launch(*step) for step in steps])
        unsteady |= {name for name, buffer in buffers.items() if not np.array_equal(_take(hip, buffer), memory[name])}
        for variable in variables.values():
            _take(hip, variable)
    timing = _timing(card, times[WARM_UP_RUNS:])
    seconds = timing.median_ms / 1000
    return CardOutcome(
        memory, seconds=seconds, device=str(card), variables=final, timing=timing, unsteady=sorted(unsteady)
    )


def _take(hip: HipRuntime, resident: _Resident) -> NDArray[np.uint8]:
    """What a run left there. The first bytes go back if it changed any, so a constant is never written to."""
    final = hip.download(resident.address, resident.initial.size)
    if not np.array_equal(final, resident.initial):
        hip.upload(resident.address, resident.initial)
    return final


def _timing(card: AmdCard, runs: Sequence[Sequence[float]]) -> CardTiming:
    own = [run[-1] for run in runs]
    prep = median(sum(run[:-1]) for run in runs) if len(runs[0]) > 1 else None
    return CardTiming(str(card), len(runs), median(own), min(own), max(own), prep)
