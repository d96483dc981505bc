"""What can be run on an AMD GPU, and on which. HIP aborts its process when a kernel faults, so it gets a child."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from splicer.launch import Launch
from splicer.run.hip.images import unmakeable_surfaces
from splicer.run.hip.runs import CardOutcome, run_on_card
from splicer.run.hip.runtime import AmdCard, HipRuntime, no_gpu
from splicer.run.interface import Fault, Options
from splicer.run.rdna.code_object import CodeObject
from splicer.run.rdna.dispatch import check_launch
from splicer.run.served import launches_by_exports
from splicer.support.cache import cache_folder
from splicer.support.errors import Inconclusive, SpliceError
from splicer.support.gpus import GPU_NAMES, Gpu
from splicer.support.locks import locked
from splicer.toolchain.process import ToolError, call_in_child

T = TypeVar("T")

_REFUSED = "not-on-card"
_ON_THE_CPU = "use `--device cpu`"


def amd_cards() -> list[AmdCard]:
    """At least one, or an error that says why there is none."""
    try:
        return _in_child(HipRuntime.cards)
    except ToolError as crash:
        raise no_gpu(crash.diagnostic.message, "check the installation with `rocminfo`") from None


def card_for(gpu: Gpu) -> AmdCard:
    """The first that runs this target's code. A desktop's first is often the one in its processor."""
    cards = amd_cards()
    for card in cards:
        if card.architecture == gpu.name:
            return card
    targets = [card.architecture for card in cards if card.architecture in GPU_NAMES]
    hint = f"build with `--target {targets[0]}`" if targets else "only gfx11 and gfx12 have WMMA"
    message = f"the code is for {gpu.name}, and this machine has {' and '.join(map(str, cards))}"
    raise SpliceError(message, code="wrong-card", hint=hint)


def card_launches(code: CodeObject, launch: Launch, card: AmdCard) -> list[Launch]:
    """The prep kernel's, if there is one, and the kernel's. It refuses what it cannot set up as d4r would."""
    for name in unmakeable_surfaces(launch):
        message = f"the surface `{name}` is normalized and has the `cuda_format` of another, and HIP makes none such"
        raise Inconclusive(message, launch.spans.get("params"), code=_REFUSED, hint=_ON_THE_CPU)
    prep, served = launches_by_exports(launch, code.kernels, code.exported)
    for each in (*prep, served):
        kernel = code.entry(each.entry, named_at=each.spans.get("entry"))
        check_launch(kernel, each)
        if kernel.has_dynamic_stack:
            message = f"`{kernel.name}` has a stack of no known bound, and the runtime's may be too small"
            raise Inconclusive(message, code=_REFUSED, hint=_ON_THE_CPU)
        if (size := kernel.shared_bytes + each.shared) > card.shared_bytes:
            message = f"`{kernel.name}` takes {size:,} bytes of LDS, and {card} gives {card.shared_bytes:,}"
            raise Inconclusive(message, each.spans.get("shared"), code=_REFUSED, hint=_ON_THE_CPU)
        if any(blocks > most for blocks, most in zip(each.grid, card.most_blocks, strict=True)):
            message = f"a grid of {list(each.grid)} is more than {card} takes, {list(card.most_blocks)}"
            raise Inconclusive(message, each.spans.get("grid"), code=_REFUSED, hint=_ON_THE_CPU)
    return [*prep, served]


def run_on_hip(code: CodeObject, launches: Sequence[Launch], main: int, options: Options) -> CardOutcome:
    if len(launches) > 1:
        raise Inconclusive("an AMD GPU is given one launch at a time", code=_REFUSED, hint=_ON_THE_CPU)
    card = card_for(code.gpu)
    steps = card_launches(code, launches[main], card)
    with ExitStack() as turn:
        with suppress(SpliceError):  # without a cache, a batch's jobs may disturb one another's times
            turn.enter_context(locked(cache_folder() / "card"))
        try:
            return _in_child(run_on_card, card, code, steps)
        except ToolError as crash:
            message = f"while `{steps[-1].entry}` ran on {card}, {crash.diagnostic.message}"
            raise Fault(message, code="device-fault", hint="`--device cpu` may name the instruction") from None


def _in_child(work: Callable[..., T], *arguments: object) -> T:
    result: T | SpliceError = call_in_child("the HIP runtime", "", _with_runtime, work, *arguments)
    if isinstance(result, SpliceError):
        raise result
    return result


def _with_runtime(work: Callable[..., Any], *arguments: object) -> Any:
    try:
        return work(HipRuntime(), *arguments)
    except SpliceError as error:
        return error
