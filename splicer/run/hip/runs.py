"""A kernel's runs on a card. Each starts from the same bytes, so one that works in place is timed on its real work."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from statistics import median

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch, Pointer, Surface, Texture
from splicer.launch.contents import contents
from splicer.run.arguments import parameter_block
from splicer.run.hip.images import surface_handle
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
    unsteady: Sequence[str]  # the buffers and images that a later run left otherwise


@dataclass(frozen=True)
class _Resident:
    """A buffer, an image or a variable on the card."""

    initial: NDArray[np.uint8]
    download: Callable[[], NDArray[np.uint8]]
    upload: Callable[[NDArray[np.uint8]], None]

    def take(self) -> NDArray[np.uint8]:
        """What a run left there. The first bytes go back if it changed any, so a constant is never written to."""
        final = self.download()
        if not np.array_equal(final, self.initial):
            self.upload(self.initial)
        return final


class _CardMemory:
    """A launch's buffers and images on the card."""

    def __init__(self, hip: HipRuntime, launch: Launch) -> None:
        self._hip = hip
        self._images = launch.images
        self._addresses = {name: hip.allocate(buffer.size) for name, buffer in launch.buffers.items()}
        self._arrays = {name: hip.allocate_array(image) for name, image in launch.images.items()}
        self.residents = {}
        for name, address in self._addresses.items():
            self.residents[name] = _at_address(hip, address, contents(launch.buffers[name]))
        for name, array in self._arrays.items():
            copies = partial(hip.download_array, array), partial(hip.upload_array, array)
            self.residents[name] = _Resident(contents(launch.images[name]), *copies)
        for resident in self.residents.values():
            resident.upload(resident.initial)

    def value_of(self, field: Pointer | Texture | Surface) -> int:
        if isinstance(field, Pointer):
            return self._addresses[field.buffer] + field.offset
        image = self._images[field.image]
        if isinstance(field, Texture):
            return self._hip.texture(self._arrays[field.image], image)
        base = self.value_of(Pointer(image.redirect.buffer, image.redirect.offset)) if image.redirect else 0
        return surface_handle(self._hip, self._arrays[field.image], image, base)


def run_on_card(hip: HipRuntime, card: AmdCard, code: CodeObject, launches: Sequence[Launch]) -> CardOutcome:
    """The last launch is the kernel's, and those before it prepare for it."""
    hip.use(card)
    module = hip.load(code.file)
    placed = _CardMemory(hip, launches[-1])
    variables = {}
    for name, place in code.variables.items():
        if address := hip.variable(module, name):
            variables[name] = _at_address(hip, address, hip.download(address, len(place)))
    value_of = cache(placed.value_of)  # so that an image has one handle of each kind
    steps = []
    for launch in launches:
        arguments = parameter_block(code.entry(launch.entry), launch, value_of)
        steps.append((hip.kernel(module, launch.entry), launch, arguments))

    times = [[hip.timed_launch(*step) for step in steps]]
    memory = {name: resident.take() for name, resident in placed.residents.items()}
    final = {name: VariableBytes(item.initial.tobytes(), item.take()) for name, item in variables.items()}
    unsteady = set()
    while len(times) < WARM_UP_RUNS + TIMED_RUNS:
        times.append([hip.timed_launch(*step) for step in steps])
        unsteady |= {name for name, item in placed.residents.items() if not np.array_equal(item.take(), memory[name])}
        for variable in variables.values():
            variable.take()
    timing = _timing(card, times[WARM_UP_RUNS:])
    seconds = timing.median_ms / 1000
    return CardOutcome(
        memory, seconds=seconds, device=str(card), variables=final, timing=timing, unsteady=sorted(unsteady)
    )


def _at_address(hip: HipRuntime, address: int, initial: NDArray[np.uint8]) -> _Resident:
    return _Resident(initial, partial(hip.download, address, initial.size), partial(hip.upload, address))


def _timing(card: AmdCard, runs: Sequence[Sequence[float]]) -> CardTiming:
    own = [run[-1] for run in runs]
    prep = median(sum(run[:-1]) for run in runs) if len(runs[0]) > 1 else None
    return CardTiming(str(card), len(runs), median(own), min(own), max(own), prep)
