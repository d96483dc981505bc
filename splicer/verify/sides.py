"""The original and the spliced module, ready to run, each with a watch where a cut ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from splicer.analysis.flow import jump_targets
from splicer.analysis.kernel import Kernel
from splicer.emit.ptx_body import redirected
from splicer.emit.spliced import Spliced
from splicer.plan import Cut, Plan
from splicer.plan.declared import open_scopes, visible_registers
from splicer.ptx import Edit, Instruction, Label, Module, Register, ScopeClose, Symbol, apply_edits, parse_module
from splicer.retarget import Flavor, Retargeted, merge, retarget
from splicer.run import Watch
from splicer.support.source import Source

SPLICED_NAME = "spliced.ptx"


@dataclass(frozen=True)
class Splice:
    """What is verified: a plan, and the two files that ship."""

    plan: Plan
    spliced: Spliced
    bitcode: bytes = field(repr=False)

    def bodies(self, flavor: Flavor = Flavor.CPU) -> Retargeted:
        return retarget(self.bitcode, flavor)

    def runnable(self, flavor: Flavor = Flavor.CPU, edits: Sequence[Edit] = ()) -> Module:
        """The spliced module with its bodies in it. Lines keep the numbers that they have in `spliced.ptx`."""
        return merge(_edited(Source(self.spliced.text, SPLICED_NAME), edits), self.bodies(flavor))


@dataclass(frozen=True)
class Side:
    """`watches` has one for each cut, which sees its live-outs whenever a warp leaves it."""

    module: Module
    watches: tuple[Watch, ...] = ()
    is_served: bool = False  # it is a whole kernel of the bitcode's, launched as its exports say


def compared_registers(cut: Cut) -> list[Register]:
    """A watch holds 64 bits, so a wider register is judged by what it does to memory."""
    return [register for register in cut.range.live_out if register.bits <= 64]


def original_side(plan: Plan, cuts: Sequence[Cut], edits: Sequence[Edit] = ()) -> Side:
    """Other code may jump to the place where a cut ends, so each cut gets a label of its own to leave by."""
    module = _edited(plan.kernel.source, [*(edit for cut in cuts for edit in _own_exit(cut)), *edits])
    kernel = Kernel(module.entry(plan.kernel.name))
    labels = {statement.name: statement.position for statement in kernel.statements if isinstance(statement, Label)}
    return Side(module, tuple(_watch(kernel, cut, labels[_exit_label(cut)]) for cut in cuts))


def spliced_side(splice: Splice, cuts: Sequence[Cut], edits: Sequence[Edit] = ()) -> Side:
    """A call site is one scope, and the live-outs are in place at its end."""
    module = splice.runnable(edits=edits)
    kernel = Kernel(module.entry(splice.plan.kernel.name))
    calls = (instruction for instruction in kernel.body.instructions if instruction.shape.form.opcode == "call")
    places = {atom.name: call.position for call in calls for atom in call.atoms if isinstance(atom, Symbol)}
    ends = (open_scopes(kernel, places[cut.signature.symbol])[-1].closed_at for cut in cuts)
    return Side(module, tuple(_watch(kernel, cut, end) for cut, end in zip(cuts, ends, strict=True)))


def served_side(splice: Splice) -> Side:
    return Side(parse_module(Source(splice.bodies().ptx, "extra.bc as PTX")), is_served=True)


def _watch(kernel: Kernel, cut: Cut, position: int) -> Watch:
    visible = visible_registers(kernel, position)
    return Watch(position, tuple(visible[register.name] for register in compared_registers(cut)))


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
    return parse_module(Source(apply_edits(source, edits), source.name, source.path))
