"""A code object on an AMD GPU, against the same object on the CPU. That tests our model of the hardware."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from splicer.launch import Buffer, Launch
from splicer.launch.contents import contents
from splicer.run import CodeObject, Device, Fault, Options, Outcome, execute
from splicer.run.hip.device import card_for, card_launches
from splicer.run.hip.runs import CardOutcome
from splicer.run.served import launches_by_exports
from splicer.support.errors import Diagnostic
from splicer.verify.buffers import Bytes, memory_differences
from splicer.verify.nans import with_any_nans_of
from splicer.verify.verdict import MACHINE, Difference, Verdict

_APPROXIMATE = re.compile(r"v_(?:s_)?(?:exp|log|rcp|rsq|sqrt|sin|cos)_")
_ORDERED = re.compile(r"_atomic_|ds_(?:pk_)?add_.*f(?:16|32|64)|ds_.*_rtn_")
_FLOATS = ("f16", "bf16", "f32", "f64")
_FEW = 0.01  # of the bytes that were written; an approximate function's last bit moves no more
_HINT = "the CPU's result stands; inputs that avoid these would let the card be judged"


@dataclass(frozen=True)
class _RunPair:
    """One launch on both. With `is_partial`, the CPU ran only some of its blocks."""

    code: CodeObject
    launch: Launch
    on_cpu: Outcome
    on_card: CardOutcome
    is_partial: bool

    @cached_property
    def written(self) -> dict[str, int]:
        """How many bytes of each buffer and image the CPU changed."""
        final = self.on_cpu.memory
        return {name: int(np.count_nonzero(final[name] != contents(item))) for name, item in self.launch.memory.items()}

    def comparable(self, initial: Bytes, modelled: Bytes, found: Bytes) -> Bytes:
        """The card's bytes, without what the other blocks may have written."""
        return np.where(modelled != initial, found, modelled) if self.is_partial else found


def compare_on_card(verdict: Verdict, code: CodeObject, launch: Launch, device: Device, options: Options) -> Outcome:
    """The outcome is the card's, which runs the whole grid whatever the CPU runs. A fault on either is raised."""
    card_launches(code, launch, card_for(code.gpu))  # refuse before the long run
    pair = _run_both(code, launch, device, options)
    on_card = pair.on_card
    verdict.timing = on_card.timing
    verdict.comparisons.append(f"{code.name} on {on_card.device} against the same machine code on the CPU")
    if not verdict.compared_bytes:
        verdict.written_bytes = sum(pair.written.values())
        everything = sum(item.size for item in launch.memory.values())
        verdict.memory_bytes = verdict.written_bytes if pair.is_partial else everything
    if not any(pair.written.values()):
        message = "the kernel changed no byte of any buffer on the CPU, so there are no outputs to compare"
        verdict.doubts.append(Diagnostic("untouched", message, hint="check the launch's sizes and inputs"))
    if pair.is_partial:
        verdict.assumptions.append("the card's bytes that the chosen blocks do not change would agree too")
    if hidden := _hidden_variables(pair):
        verdict.assumptions.append(f"{hidden}, which the runtime cannot reach, would agree too")

    differences = list(_differences(pair))
    is_unexplained = any(excuse is None for _, excuse in differences)
    filtering = _blame_on_filtering(pair, device, options) if is_unexplained else None
    for difference, excuse in differences:
        _add(verdict, difference, on_card, excuse or filtering)
    for difference, excuse in _unsteadiness(pair):
        _add(verdict, difference, on_card, excuse)
    return on_card


def confirm_on_card(verdict: Verdict, launch: Launch, device: Device, options: Options) -> None:
    """The machine code that a verification has run on this launch."""
    if not verdict.machine_runs:
        message = "there is no machine code to run on the GPU"
        verdict.doubts.append(Diagnostic("not-on-card", message, hint="the warning `bitcode-only` says why"))
        return
    try:
        compare_on_card(verdict, verdict.machine_runs[0].code, launch, device, options)
    except Fault as fault:
        verdict.differences.append(Difference("fault", fault.diagnostic.message, level=MACHINE))


def _run_both(code: CodeObject, launch: Launch, device: Device, options: Options) -> _RunPair:
    """The CPU goes first: a kernel that faults or never ends there is kept from the user's display."""
    modelled = Options(blocks=options.blocks, step_limit=options.step_limit, threads=options.threads, gpu=code.gpu)
    on_cpu = execute(code, launch, modelled)
    on_card = execute(code, launch, Options(device=device.name, gpu=code.gpu))
    assert isinstance(on_card, CardOutcome)
    _, served = launches_by_exports(launch, code.kernels, code.exported)
    is_partial = options.blocks is not None and len(set(options.blocks)) < served.block_count
    return _RunPair(code, launch, on_cpu, on_card, is_partial)


def _add(verdict: Verdict, difference: Difference, on_card: Outcome, excuse: str | None) -> None:
    message = f"on {on_card.device}, {difference.message}"
    if excuse:
        verdict.doubts.append(Diagnostic("inexact-on-gpu", f"the CPU cannot match {excuse}: {message}", hint=_HINT))
    else:
        verdict.differences.append(replace(difference, message=message, level=MACHINE))


def _differences(pair: _RunPair) -> Iterator[tuple[Difference, str | None]]:
    """Each with what excuses it, if anything does."""
    expected = pair.on_cpu.memory
    found = {}
    for name, item in pair.launch.memory.items():
        found[name] = pair.comparable(contents(item), expected[name], pair.on_card.memory[name])
    for difference in memory_differences(pair.launch, expected, found):
        name = str(difference.buffer)
        written = pair.written[name]
        yield difference, _excuse(expected[name], found[name], written, pair.on_cpu) if written else None
    for difference in _variable_differences(pair):
        yield difference, _executed(pair.on_cpu, _ORDERED)


def _unsteadiness(pair: _RunPair) -> Iterator[tuple[Difference, str | None]]:
    hidden = _hidden_variables(pair)
    excuse = _executed(pair.on_cpu, _ORDERED) or (f"the state kept in {hidden}" if hidden else None)
    for name in pair.on_card.unsteady:
        yield Difference("memory", f"`{name}` differs from one run to the next", buffer=name), excuse


def _blame_on_filtering(pair: _RunPair, device: Device, options: Options) -> str | None:
    """How AMD's linear filter rounds is unmeasured. It is an excuse only if the two agree without it."""
    images = pair.launch.images
    unfiltered = {name: replace(image, filter="point") for name, image in images.items() if image.filter == "linear"}
    if not unfiltered:
        return None
    with suppress(Fault):
        again = _run_both(pair.code, replace(pair.launch, images={**images, **unfiltered}), device, options)
        if any(again.written.values()) and all(excuse for _, excuse in _differences(again)):
            names = ", ".join(f"`{name}`" for name in unfiltered)
            return f"the GPU's linear filter bit for bit, though with point sampling of {names} it finds no fault"
    return None


def _excuse(expected: Bytes, found: Bytes, written: int, on_cpu: Outcome) -> str | None:
    """What the hardware leaves open, if that can explain a buffer's difference."""
    if np.array_equal(with_any_nans_of(expected, found, _FLOATS), expected):
        return "what may be the signs and payloads of NaNs"
    are_few = np.count_nonzero(expected != found) <= _FEW * written
    return _executed(on_cpu, _ORDERED) or (_executed(on_cpu, _APPROXIMATE) if are_few else None)


def _executed(on_cpu: Outcome, kind: re.Pattern[str]) -> str | None:
    opcodes = sorted(filter(kind.search, on_cpu.cost.runs_by_opcode if on_cpu.cost else ()))
    return f"the GPU's {', '.join(opcodes)} bit for bit" if opcodes else None


def _variable_differences(pair: _RunPair) -> Iterator[Difference]:
    """One that starts out with an address is left out, as that depends on where the object was loaded."""
    for name, variable in (pair.on_card.variables or {}).items():
        modelled = (pair.on_cpu.variables or {})[name]
        if any(place in pair.code.variables[name] for place in pair.code.pointers):
            continue
        as_buffer = Launch("", buffers={name: Buffer(modelled.final.size)})
        found = pair.comparable(modelled.initial, modelled.final, variable.final)
        yield from memory_differences(as_buffer, {name: modelled.final}, {name: found})


def _hidden_variables(pair: _RunPair) -> str:
    """Those that the kernel changes and the object does not export. They can be neither compared nor restored."""
    names = []
    for name, variable in (pair.on_cpu.variables or {}).items():
        if name not in (pair.on_card.variables or {}) and not np.array_equal(variable.initial, variable.final):
            names.append(f"`{name}`")
    return ", ".join(names)
