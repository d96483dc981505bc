"""A code object on an AMD GPU, against the same object on the CPU. That tests our model of the hardware."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from splicer.launch import Buffer, Launch
from splicer.launch.contents import contents
from splicer.run import CodeObject, Device, Fault, Options, Outcome, execute
from splicer.run.hip.device import card_for, card_launches
from splicer.run.hip.runs import CardOutcome
from splicer.support.errors import Diagnostic
from splicer.verify.buffers import memory_differences
from splicer.verify.nans import with_any_nans_of
from splicer.verify.verdict import MACHINE, Difference, Verdict

_APPROXIMATE = re.compile(r"v_(?:s_)?(?:exp|log|rcp|rsq|sqrt|sin|cos)_")
_ORDERED = re.compile(r"_atomic_|ds_(?:pk_)?add_.*f(?:16|32|64)|ds_.*_rtn_")
_FLOATS = ("f16", "bf16", "f32", "f64")
_FEW = 0.01  # of the bytes that were written; an approximate function's last bit moves no more
_HINT = "the CPU's result stands; inputs that avoid these would let the card be judged"


def compare_on_card(verdict: Verdict, code: CodeObject, launch: Launch, device: Device, options: Options) -> Outcome:
    """The CPU goes first: a kernel that faults or never ends there raises, and is kept from the user's display.

    The outcome is the card's. A fault there is raised as well.
    """
    card_launches(code, launch, card_for(code.gpu))  # refuse before the long run
    on_cpu = execute(code, launch, Options(step_limit=options.step_limit, threads=options.threads, gpu=code.gpu))
    on_card = execute(code, launch, Options(device=device.name, gpu=code.gpu))
    assert isinstance(on_card, CardOutcome)
    verdict.timing = on_card.timing
    verdict.comparisons.append(f"{code.name} on {on_card.device} against the same machine code on the CPU")

    written = {
        name: int(np.count_nonzero(on_cpu.memory[name] != contents(item))) for name, item in launch.memory.items()
    }
    if not verdict.compared_bytes:
        verdict.memory_bytes = sum(item.size for item in launch.memory.values())
        verdict.written_bytes = sum(written.values())
    if not any(written.values()):
        message = "the kernel changed no byte of any buffer on the CPU, so there are no outputs to compare"
        verdict.doubts.append(Diagnostic("untouched", message, hint="check the launch's sizes and inputs"))

    ordered = _executed(on_cpu, _ORDERED)
    for difference in memory_differences(launch, on_cpu.memory, on_card.memory):
        name = str(difference.buffer)
        excuse = _excuse(name, difference.count or 0, written[name], on_cpu, on_card) if written[name] else None
        _add(verdict, difference, on_card, excuse)
    for difference in _variable_differences(code, on_cpu, on_card):
        _add(verdict, difference, on_card, ordered)
    hidden = _hidden_variables(on_cpu, on_card)
    if hidden:
        verdict.assumptions.append(f"{hidden}, which the runtime cannot reach, would agree too")
    for name in on_card.unsteady:
        difference = Difference("memory", f"`{name}` differs from one run to the next", buffer=name)
        _add(verdict, difference, on_card, ordered or (hidden and f"the state kept in {hidden}"))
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


def _add(verdict: Verdict, difference: Difference, on_card: Outcome, excuse: str | None) -> None:
    message = f"on {on_card.device}, {difference.message}"
    if excuse:
        verdict.doubts.append(Diagnostic("inexact-on-gpu", f"the CPU cannot match {excuse}: {message}", hint=_HINT))
    else:
        verdict.differences.append(replace(difference, message=message, level=MACHINE))


def _excuse(name: str, differing: int, written: int, on_cpu: Outcome, on_card: Outcome) -> str | None:
    """What the hardware leaves open, if that can explain a buffer's difference."""
    expected = on_cpu.memory[name]
    if np.array_equal(with_any_nans_of(expected, on_card.memory[name], _FLOATS), expected):
        return "what may be the signs and payloads of NaNs"
    approximate = _executed(on_cpu, _APPROXIMATE) if differing <= _FEW * written else None
    return _executed(on_cpu, _ORDERED) or approximate


def _executed(on_cpu: Outcome, kind: re.Pattern[str]) -> str | None:
    opcodes = sorted(filter(kind.search, on_cpu.cost.runs_by_opcode if on_cpu.cost else ()))
    return f"the GPU's {', '.join(opcodes)} bit for bit" if opcodes else None


def _variable_differences(code: CodeObject, on_cpu: Outcome, on_card: Outcome) -> Iterator[Difference]:
    """One that starts out with an address is left out, as that depends on where the object was loaded."""
    for name, variable in (on_card.variables or {}).items():
        modelled = (on_cpu.variables or {})[name]
        if any(place in code.variables[name] for place in code.pointers):
            continue
        as_buffer = Launch("", buffers={name: Buffer(modelled.final.size)})
        yield from memory_differences(as_buffer, {name: modelled.final}, {name: variable.final})


def _hidden_variables(on_cpu: Outcome, on_card: Outcome) -> str:
    """Those that the kernel changes and the object does not export. They can be neither compared nor restored."""
    names = []
    for name, variable in (on_cpu.variables or {}).items():
        if name not in (on_card.variables or {}) and not np.array_equal(variable.initial, variable.final):
            names.append(f"`{name}`")
    return ", ".join(names)
