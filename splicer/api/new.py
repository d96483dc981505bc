"""`splice new`: write a recipe for a range of a kernel."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from splicer.analysis.kernel import Kernel
from splicer.api.check import Checked, check
from splicer.launch import read_launch
from splicer.plan.resolve import resolve_range
from splicer.ptx import Function, Module, read_module
from splicer.recipe.bodies import BODIES_BY_WORD
from splicer.recipe.model import FORMAT
from splicer.recipe.names import name_problem
from splicer.recipe.registers import as_runs
from splicer.support.errors import Diagnostic, Refused, SpliceError, suggest
from splicer.support.files import PathLike, relative
from splicer.support.outputs import Inputs, told_on_failure, write_output
from splicer.support.templates import render
from splicer.translate.refusals import unliftable


@dataclass(frozen=True)
class Written:
    path: Path
    checked: Checked
    backups: list[Diagnostic] = field(default_factory=list)

    def to_json(self) -> dict[str, object]:
        warnings = [warning.to_json() for warning in (*self.checked.plan.warnings, *self.backups)]
        return {"recipe": str(self.path), **self.checked.to_json(), "warnings": warnings}


def new(
    ptx: PathLike,
    output: PathLike,
    *,
    entry: str | None = None,
    lines: tuple[int, int] | None = None,
    phases: tuple[int, int] | str | None = None,
    whole: bool = False,
    body: str = "auto",
    launch: PathLike | None = None,
    name: str = "body",
) -> Written:
    """Write a recipe with one cut: `lines`, `phases` (a pair or "all") or `whole`. An unsafe range writes nothing."""
    ptx = Path(ptx)
    output = Path(output)
    if sum(map(bool, (lines, phases, whole))) != 1:
        raise SpliceError("give exactly one of --lines, --phases and --whole", code="usage")
    if problem := name_problem(name):
        raise SpliceError(problem, code="usage", hint="choose another --name")
    if body not in BODIES_BY_WORD:
        raise SpliceError(f"unknown body `{body}`", code="usage", hint=suggest(body, BODIES_BY_WORD))
    module = read_module(ptx)
    loaded = read_launch(Path(launch)) if launch else None
    launched = loaded.entry if loaded else None
    kernel = Kernel(module.entry(entry or launched or "") if entry or launched else _only_entry(module))
    bounds = (1, max(1, len(kernel.phases))) if isinstance(phases, str) else phases
    resolved = resolve_range(kernel, bounds, lines, None)
    if problems := resolved.problems or (unliftable(resolved.range) if BODIES_BY_WORD[body].is_generated else []):
        raise Refused.because(problems)
    text = render(
        "recipe/new.toml.j2",
        format=FORMAT,
        launch=launch and relative(Path(launch), output.parent),
        file=relative(ptx, output.parent),
        kernel=kernel,
        name=name,
        phases=bounds,
        lines=lines,
        cut=resolved.range,
        live_in=as_runs(register.name for register in resolved.range.live_in),
        live_out=as_runs(register.name for register in resolved.range.live_out),
        body=body,
    )
    backups = write_output(output, text, Inputs([ptx, *(loaded.files if loaded else ())]))
    with told_on_failure(backups):
        return Written(output, check(output), backups)


def _only_entry(module: Module) -> Function:
    with_mma = [entry for entry in module.entries if re.search(r"\bmma\s*\.", entry.span.text) and Kernel(entry).phases]
    candidates = with_mma or module.entries
    if len(candidates) != 1:
        names = suggest("\0", (entry.name for entry in candidates))
        message = f"{module.source.name} has {len(candidates)} entries{' with mma' if with_mma else ''}"
        raise SpliceError(message, code="ambiguous-entry", hint=f"give --entry; {names}")
    return candidates[0]
