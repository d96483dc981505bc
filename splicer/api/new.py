"""`splice new`: write a recipe for a range of a kernel."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

from splicer.analysis.kernel import Kernel
from splicer.analysis.phases import outer_numbers
from splicer.analysis.ranges import Range
from splicer.analysis.uniformity import SHAPE_HINT, BlockShape
from splicer.api.check import Checked, check
from splicer.emit.launch_draft import LaunchDraft, launch_draft
from splicer.launch import Launch
from splicer.launch.capture import load_launch
from splicer.lift.best_range import best_range
from splicer.lift.renaming import lasting_doubt
from splicer.plan.block_shape import CONFLICT, require_launchable, required_block, spelled
from splicer.plan.cut import Facts
from splicer.plan.resolve import resolve_range
from splicer.ptx import Function, Module, read_module
from splicer.recipe.bodies import BODIES_BY_WORD, Generated
from splicer.recipe.model import FORMAT
from splicer.recipe.names import name_problem
from splicer.recipe.registers import as_runs
from splicer.support import limits
from splicer.support.errors import Diagnostic, Refused, SpliceError, some_of, suggest
from splicer.support.files import PathLike, relative
from splicer.support.outputs import Inputs, told_on_failure, write_output
from splicer.support.templates import render


@dataclass(frozen=True)
class Written:
    path: Path
    checked: Checked
    backups: list[Diagnostic] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)  # on the choice of its range
    draft: LaunchDraft | None = None

    def to_json(self) -> dict[str, object]:
        warnings = [warning.to_json() for warning in (*self.checked.warnings, *self.notes, *self.backups)]
        draft = self.draft and {"file": str(draft_path(self.path)), **self.draft.to_json()}
        return {"recipe": str(self.path), **self.checked.to_json(), "draft": draft, "warnings": warnings}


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
    block: Sequence[int] | None = None,
    draft_launch: bool = False,
) -> Written:
    """Write a recipe with one cut: `lines`, `phases` (a pair or "all") or `whole`. An unsafe range writes nothing.

    With none of them, it is the cheapest that can be lifted. `draft_launch` writes RECIPE.launch.toml for it too.
    """
    ptx = Path(ptx)
    output = Path(output)
    if sum(map(bool, (lines, phases, whole))) > 1:
        raise SpliceError("give at most one of --lines, --phases and --whole", code="usage")
    if draft_launch and launch:
        hint = f"leave out --launch; the draft is written to {draft_path(output)}"
        raise SpliceError("--draft-launch is for a kernel that has no launch yet", code="usage", hint=hint)
    if problem := name_problem(name):
        raise SpliceError(problem, code="usage", hint="choose another --name")
    if body not in BODIES_BY_WORD:
        raise SpliceError(f"unknown body `{body}`", code="usage", hint=suggest(body, BODIES_BY_WORD))
    module = read_module(ptx)
    loaded = load_launch(launch, module, entry) if launch else None
    launched = loaded.entry if loaded else None
    kernel = Kernel(module.entry(entry or launched or "") if entry or launched else _only_entry(module))
    if loaded and loaded.entry == kernel.name:
        require_launchable(kernel.function, loaded.block, loaded.spans.get("block"), "the launch")
    stated = None if block is None else _stated_block(kernel, block, loaded)
    shape = required_block(kernel.function) or stated or (loaded.block if loaded else None)
    draft = launch_draft(kernel, shape) if draft_launch else None
    facts = Facts(kernel, draft.block if draft else shape)
    notes: list[Diagnostic] = []
    if not (lines or phases or whole):
        lines, notes = _choose_lines(facts, body)
    bounds = (outer_numbers(kernel.phases) or (1, 1)) if isinstance(phases, str) else phases
    resolved = resolve_range(kernel, bounds, lines, None)
    if problems := resolved.problems or facts.obstacles(resolved.range, is_generated=BODIES_BY_WORD[body].is_generated):
        raise Refused.because(problems)
    if draft:
        launch = draft_path(output)
        notes.append(_left_to_complete(draft, launch))
    text = render(
        "recipe/new.toml.j2",
        format=FORMAT,
        launch=launch and relative(Path(launch), output.parent),
        file=relative(ptx, output.parent),
        kernel=kernel,
        block=stated,
        name=name,
        phases=bounds,
        lines=lines,
        cut=resolved.range,
        live_in=as_runs(register.name for register in resolved.range.live_in),
        live_out=as_runs(register.name for register in resolved.range.live_out),
        body=body,
    )
    inputs = Inputs([ptx, *(loaded.files if loaded else ())])
    backups = write_output(output, text, inputs)
    with told_on_failure(backups):
        if draft:
            backups += write_output(draft_path(output), draft.text, inputs)
        return Written(output, check(output), backups, notes, draft)


def draft_path(recipe: Path) -> Path:
    return recipe.parent / f"{recipe.stem}.launch.toml"


def _left_to_complete(draft: LaunchDraft, path: Path) -> Diagnostic:
    hint = "correct the block before you build, which relies on it" if draft.is_block_guessed else None
    return Diagnostic("draft-launch", f"{path} holds guesses to complete: {'; '.join(draft.guesses)}", hint=hint)


def _stated_block(kernel: Kernel, sizes: Sequence[int], launch: Launch | None) -> BlockShape:
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise SpliceError("a block is one to three positive numbers", code="usage", hint="write `--block X,Y,Z`")
    limits.BLOCK_THREADS.check(prod(sizes), None)
    x, y, z = (*sizes, 1, 1)[:3]
    require_launchable(kernel.function, (x, y, z), None, "`--block`")
    if launch and launch.block != (x, y, z):
        message = f"`--block` is {spelled((x, y, z))}, and the launch has {spelled(launch.block)}"
        raise SpliceError(message, launch.spans.get("block"), code=CONFLICT, hint="leave out `--block`")
    return x, y, z


def _choose_lines(facts: Facts, word: str) -> tuple[tuple[int, int] | None, list[Diagnostic]]:
    """None for the whole entry. Any other choice comes with its reason."""
    body = BODIES_BY_WORD[word]
    whole = Range.whole(facts.kernel)
    best = best_range(facts, is_generated=body.is_generated, wants_renaming=body == Generated())
    if best == whole:
        return None, []
    message = f"the cut holds {best.mma_count} of the entry's {whole.mma_count} mma. The whole entry "
    hint = "ZLUDA translates the rest, so a code object needs `--zluda`"
    if obstacles := facts.obstacles(whole, is_generated=body.is_generated):
        message += f"is refused: {obstacles[0].message}"
        if all(obstacle.hint == SHAPE_HINT for obstacle in obstacles):
            hint = "with the block's shape it may be lifted whole: run `new` again with `--block` or `--launch`"
        return best.lines, [Diagnostic("partial-cut", message, obstacles[0].span, hint)]
    message += f"would gather fragments on every trip of a loop: {lasting_doubt(whole, facts)}"
    return best.lines, [Diagnostic("partial-cut", message, hint=f"{hint}; `--whole` needs none")]


def _only_entry(module: Module) -> Function:
    with_mma = [entry for entry in module.entries if re.search(r"\bmma\s*\.", entry.span.text) and Kernel(entry).phases]
    not_only_wmma = [entry for entry in with_mma if not all(phase.is_wmma for phase in Kernel(entry).phases)]
    candidates = not_only_wmma or with_mma or module.entries
    if len(candidates) != 1:
        names = some_of(entry.name for entry in candidates)
        message = f"{module.source.name} has {len(candidates)} entries{' with mma' if with_mma else ''}"
        raise SpliceError(message, code="ambiguous-entry", hint=f"give --entry; choose from {names}" if names else None)
    return candidates[0]
