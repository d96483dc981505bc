"""An oracle's plan: which stages are probed, by whom, in which blocks, and where their records go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import count
from math import gcd

from splicer.analysis.flow import jump_targets, reach
from splicer.launch import Launch
from splicer.plan.cut import Cut
from splicer.plan.plan import Plan
from splicer.plan.probes.place import Place, named_place, own_place
from splicer.plan.probes.records import LAP, PayloadLayout, Record
from splicer.plan.probes.stages import Stage
from splicer.ptx import Effect, Register
from splicer.recipe import ProbeSpec
from splicer.support import limits
from splicer.support.errors import Diagnostic, Refused, SpliceError, suggest

# The room for each stage that a thread may reach more than once, until a run shows that it needs more.
LOOP_VISITS = 8
# A buffer of the probes' own holds as many blocks as fit in this, unless they are chosen.
OWN_BYTES = 128 * limits.MIB


@dataclass(frozen=True)
class Probing:
    """`stages` and `layout.records` correspond. In `plan`, each cut has the stages that its body reports."""

    plan: Plan
    stages: tuple[Stage, ...]
    layout: PayloadLayout
    place: Place
    warnings: tuple[Diagnostic, ...]

    @property
    def outside_bodies(self) -> list[Stage]:
        """Those that the spliced entry reports for itself."""
        inside = {name for cut in self.plan.cuts for name in cut.records}
        return [stage for stage in self.stages if stage.name not in inside]


def plan_probes(
    plan: Plan,
    launch: Launch,
    names: Sequence[str] = (),
    blocks: Sequence[int] | None = None,
    spec: ProbeSpec | None = None,
    visits: int = LOOP_VISITS,
) -> Probing:
    """`names` may be patterns. With `spec` the records go where it says, and otherwise to a buffer of their own."""
    obstacles = {stage: next(_obstacles(plan, stage), None) for stage in _chosen(plan, names)}
    stages = [stage for stage, obstacle in obstacles.items() if not obstacle]
    left_out = {stage.name: obstacle for stage, obstacle in obstacles.items() if obstacle}
    if refused := [obstacle for name, obstacle in left_out.items() if name in names or not stages]:
        raise Refused.because(refused[:1])
    if not stages:
        hint = "add a [[stage]] with a `line` and `registers`, or use `splice verify`"
        raise SpliceError(f"{plan.kernel.name} has no stage to probe", code="no-stage", hint=hint)
    limits.Limit("stages in one build", LAP - 1).check(len(stages))

    records = tuple(_records(plan, stages, names, visits))
    one_block = PayloadLayout(records, launch.grid, launch.block, (range(1),))
    place = named_place(spec, plan.kernel.function, launch) if spec else None
    fitting = place.size // one_block.size if place else max(1, OWN_BYTES // one_block.size)
    layout = replace(one_block, blocks=_spread(launch, max(1, fitting)) if blocks is None else _runs(blocks))
    if spec and layout.size > spec.size:
        message = f"the records take {layout.size:,} bytes, {one_block.size:,} a block, and the place has {spec.size:,}"
        hint = "choose fewer stages with `--stage` or blocks with `--blocks`, or raise `size`"
        raise Refused(message, spec.table.span("size"), code="probe-too-small", hint=hint)
    limits.BUFFER_BYTES.check(layout.size, of="the probes' records")

    cuts = []
    for cut in plan.cuts:
        inside = {stage: record for stage, record in zip(stages, records, strict=True) if _reporter(plan, stage) is cut}
        cuts.append(replace(cut, stages=list(inside), records={record.stage: record for record in inside.values()}))
    place = place or own_place(launch, layout.size)
    warnings = tuple(replace(first, hint=f"left out: {', '.join(left_out)}") for first in list(left_out.values())[:1])
    return Probing(replace(plan, cuts=cuts), tuple(stages), layout, place, warnings)


def _chosen(plan: Plan, names: Sequence[str]) -> list[Stage]:
    """By default every result and the recipe's own, and whatever else a hand-written body may care to report."""
    known = [stage.name for stage in plan.stages]
    for name in names:
        if not any(fnmatchcase(stage, name) for stage in known):
            message = f"{plan.kernel.name} has no stage `{name}`"
            raise SpliceError(message, code="unknown-stage", hint=suggest(name, known))
    if names:
        return [stage for stage in plan.stages if any(fnmatchcase(stage.name, name) for name in names)]
    return [stage for stage in plan.stages if not stage.is_operand or _is_by_hand(_reporter(plan, stage))]


def _is_by_hand(cut: Cut | None) -> bool:
    return cut is not None and cut.spec.body.is_hand_written


def _reporter(plan: Plan, stage: Stage) -> Cut | None:
    """The cut whose body reports the stage. At a cut's end the entry does if it can, and so sees what came back."""
    for cut in plan.cuts:
        if cut.range.start < stage.position < cut.range.end:
            return cut
        if stage.position == cut.range.end and (_has_other_exits(cut) or _kept_by(cut, stage)):
            return cut
    return None


def _has_other_exits(cut: Cut) -> bool:
    jumps = [block.jump for block in cut.range.flow.blocks if block.jump]
    targets = (target for jump in jumps for target in jump_targets(cut.range.kernel.body, jump))
    return bool(cut.range.effects & Effect.EXIT) or any(target.position not in cut.range for target in targets)


def _kept_by(cut: Cut, stage: Stage) -> list[Register]:
    """The stage's registers that the cut may have written, and does not return."""
    hidden = (register for register in stage.registers if register not in cut.range.live_out)
    return [register for register in hidden if _may_write(cut, register, stage)]


def _may_write(cut: Cut, register: Register, stage: Stage) -> bool:
    """Whether the register's value at the stage may come from the cut."""
    writers = cut.range.kernel.definitions.reaching(register, stage.position)
    return any(writer.position in cut.range for writer in writers)


def _obstacles(plan: Plan, stage: Stage) -> Iterator[Diagnostic]:
    """A value that the spliced kernel does not have at the stage would only look like a difference."""
    reporter = _reporter(plan, stage)
    lost = []
    for cut in plan.cuts:
        if cut is not reporter:
            lost += [(register, f"`{cut.name}` does not return") for register in _kept_by(cut, stage)]
    if reporter:
        for register in stage.registers:
            if register not in reporter.range.live_in and not _may_write(reporter, register, stage):
                lost.append((register, f"does not enter `{reporter.name}`"))
    span = plan.kernel.source.line_span(stage.line)
    if reporter and reporter.spec.scalars:
        message = f"the stage `{stage.name}` is inside `{reporter.name}`, and a body in d4r's convention reports none"
        yield Diagnostic("stage-in-scalar-body", message, span, "give the body the form with `in` and `out`")
    for register, reason in lost:
        message = f"the stage `{stage.name}` cannot be probed: it holds {register}, which {reason}"
        yield Diagnostic("stage-across-cut", message, span, "move the stage, or the cut's end")


def _records(plan: Plan, stages: Sequence[Stage], names: Sequence[str], visits: int) -> Iterator[Record]:
    offset = 0
    for index, stage in enumerate(stages):
        holder = next((cut for cut in plan.cuts if cut.range.start < stage.position <= cut.range.end), None)
        record = Record(
            stage=stage.name,
            index=index,
            line=stage.line,
            phase=stage.phase,
            cut=holder.name if holder else None,
            is_named=stage.name in names,
            is_by_hand=_is_by_hand(_reporter(plan, stage)),
            registers=stage.word_names,
            tiles=stage.tiles,
            type=stage.tiles[0].type if stage.tiles else stage.type,
            visits=visits if _may_repeat(plan, stage) else 1,
            offset=offset,
        )
        yield record
        offset = record.end


def _may_repeat(plan: Plan, stage: Stage) -> bool:
    # A probe follows the statement before its position, so it runs with that statement's block.
    block = plan.kernel.flow.block_at(max(0, stage.position - 1))
    return block in reach(block.successors, lambda block: block.successors)


def _spread(launch: Launch, fitting: int) -> tuple[range, ...]:
    """At most so many blocks from all over the grid. The step shares no factor with a row, so the column moves too."""
    step = next(step for step in count(-(-launch.block_count // fitting)) if gcd(step, launch.grid[0]) == 1)
    return (range(0, launch.block_count, step),)


def _runs(blocks: Sequence[int]) -> tuple[range, ...]:
    chosen = set(blocks)
    firsts = sorted(block for block in chosen if block - 1 not in chosen)
    lasts = sorted(block for block in chosen if block + 1 not in chosen)
    limits.Limit("separate runs of blocks", 1024).check(len(firsts))
    return tuple(range(first, last + 1) for first, last in zip(firsts, lasts, strict=True))
