"""What is verified, and its two sides: the original and the spliced module, each with a watch where a cut ends."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from splicer.analysis.flow import jump_targets
from splicer.analysis.kernel import Kernel
from splicer.emit.ptx_body import redirected
from splicer.launch import Launch
from splicer.link.linked import Linked
from splicer.plan import Cut, Plan
from splicer.plan.declared import open_scopes, visible_registers
from splicer.plan.exports import prep_name
from splicer.ptx import Edit, Instruction, Label, Module, Register, ScopeClose, ScopeOpen, Symbol, parse_module
from splicer.ptx.edits import privately_edited
from splicer.retarget import Flavor, Retargeted, merge, retarget
from splicer.run import ComputeShader, Watch
from splicer.run.interface import RegisterHalf
from splicer.run.rdna.code_object import CodeObject
from splicer.run.served import served_launches
from splicer.support.errors import Diagnostic
from splicer.support.file_names import BITCODE_FILE, SPLICED_FILE
from splicer.support.source import Source
from splicer.toolchain.codegen import MachineCode


@dataclass(frozen=True)
class Subject:
    """What is verified: all that a verdict needs of a build. The last three are there if it went past linking."""

    linked: Linked
    accuracy: bool
    machine_code: Mapping[str, MachineCode] = field(default_factory=dict, repr=False)  # each native cut's
    code_object: bytes | None = field(default=None, repr=False)
    warnings: Sequence[Diagnostic] = ()


@dataclass(frozen=True)
class TrialSide:
    """`watches` has one for each cut, which sees its live-outs whenever a warp leaves it."""

    module: Module
    watches: tuple[Watch, ...] = ()
    is_served: bool = False  # it is a whole kernel of the bitcode's, launched as its exports say


@dataclass(frozen=True)
class MachineSide:
    """A splice as machine code or a shader, which has no statements to watch."""

    code: CodeObject | ComputeShader
    excused_races: frozenset[str] = frozenset()  # the codes of races that machine code shows where there is none
    watches: tuple[()] = ()


def runnable(linked: Linked, flavor: Flavor = Flavor.CPU) -> Module:
    """The spliced module with its bodies in it."""
    return _with_bodies(linked, retarget(linked.bitcode, flavor), ())


def prep_launches(linked: Linked, module: Module, launch: Launch) -> list[Launch]:
    """What must run before the entry of a `runnable` module, or else its prepared weights would be zeros."""
    return served_launches(module, launch)[0] if any(body.prep for body in linked.bodies.values()) else []


def compared_registers(cut: Cut) -> list[Register]:
    return _watchable(cut.range.live_out)


def _watchable(registers: Iterable[Register]) -> list[Register]:
    found: list[Register] = []
    for register in registers:
        if register.bits <= 64:
            found.append(register)
        else:
            found += [RegisterHalf.of(register, is_upper=False), RegisterHalf.of(register, is_upper=True)]
    return found


def original_side(plan: Plan, cuts: Sequence[Cut], edits: Sequence[Edit] = ()) -> TrialSide:
    """Other code may jump to the place where a cut ends, so each cut gets a label of its own to leave by."""
    exits: list[Edit] = []
    for cut in cuts:
        exits += _own_exit(cut)
    module = _edited(plan.kernel.source, [*exits, *edits])
    kernel = Kernel(module.entry(plan.kernel.name))
    labels = {statement.name: statement.position for statement in kernel.statements if isinstance(statement, Label)}
    return TrialSide(module, tuple(_watch(kernel, cut, labels[_exit_label(cut)]) for cut in cuts))


def spliced_side(linked: Linked, bodies: Retargeted, cuts: Sequence[Cut], edits: Sequence[Edit] = ()) -> TrialSide:
    """The live-outs are in place at the end of a call site."""
    module = _with_bodies(linked, bodies, edits)
    kernel = Kernel(module.entry(linked.plan.kernel.name))
    places: dict[str, int] = {}
    for instruction in kernel.body.instructions:
        if instruction.shape.form.opcode == "call":
            places |= {atom.name: instruction.position for atom in instruction.atoms if isinstance(atom, Symbol)}
    ends = (_end_of_site(kernel, cut, places[cut.signature.symbol]) for cut in cuts)
    watches = tuple(_watch(kernel, cut, end) for cut, end in zip(cuts, ends, strict=True))
    return TrialSide(module, watches, is_served=prep_name(kernel.name) in module.functions)


def _end_of_site(kernel: Kernel, cut: Cut, call: int) -> int:
    """It is one scope, or two with labels between them."""
    end = open_scopes(kernel, call)[-1].closed_at
    if cut.range.labels_after_call:
        return next(scope.closed_at for scope in kernel.statements[end:] if isinstance(scope, ScopeOpen))
    return end


def served_side(bodies: Retargeted) -> TrialSide:
    return TrialSide(parse_module(Source(bodies.ptx, f"{BITCODE_FILE} as PTX")), is_served=True)


def _with_bodies(linked: Linked, bodies: Retargeted, edits: Sequence[Edit]) -> Module:
    """Lines keep the numbers that they have in `spliced.ptx`."""
    return merge(_edited(Source(linked.spliced.text, SPLICED_FILE), edits), bodies)


def _watch(kernel: Kernel, cut: Cut, position: int) -> Watch:
    visible = visible_registers(kernel, position)
    return Watch(position, tuple(_watchable(visible[register.name] for register in cut.range.live_out)))


def _exit_label(cut: Cut) -> str:
    return f"__splice_after_{cut.name}"


def _own_exit(cut: Cut) -> Iterator[Edit]:
    last = next(s for s in reversed(cut.range.statements) if isinstance(s, Instruction | ScopeClose))
    yield Edit(last.end, last.end, f" {_exit_label(cut)}:")
    for jump in (block.jump for block in cut.range.flow.blocks if block.jump):
        targets = jump_targets(cut.range.kernel.body, jump)
        if any(target.position > last.position for target in targets):
            labels = [_exit_label(cut) if target.position > last.position else target.name for target in targets]
            yield Edit(jump.start, jump.end, redirected(jump, labels) + "\n" * (jump.last_line - jump.line))


def _edited(source: Source, edits: Sequence[Edit]) -> Module:
    return parse_module(privately_edited(source, edits))
