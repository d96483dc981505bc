"""Helpers: one instruction as a cut of its own, so that the lifter translates it just as it does inside any body."""

import re
from dataclasses import dataclass, field, replace

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.plan.cut import Cut, Facts
from splicer.plan.rewrites.model import Call
from splicer.plan.signature import SYMBOL_PREFIX
from splicer.ptx import (
    TYPE_BITS,
    Address,
    Effect,
    Form,
    Immediate,
    Instruction,
    Modified,
    Offset,
    Operand,
    Pair,
    Register,
    Sink,
    Special,
    Variable,
    Vector,
    parse_module,
)
from splicer.recipe import CutSpec, RewriteSpec
from splicer.recipe.bodies import Generated
from splicer.support.source import Source
from splicer.support.templates import render
from splicer.translate.refusals import unliftable

# A helper's name leaves the opcode out, so that a search of the spliced PTX for it finds only instructions.
_VERBS = {
    "sust": "store", "suld": "load", "suq": "surface", "tex": "read", "tld4": "gather", "txq": "query",
    "cvt": "convert", "mma": "product", "movmatrix": "transpose",
}  # fmt: skip
_UNSAID = ("sync", "aligned", "row", "col", "rn", "satfinite")
_CONSTANT_OPERANDS = {"cp": 2, "mma": 5}  # a copy's size, and a sparse product's selector


@dataclass
class Helpers:
    """One helper for each distinct instruction. `taken` holds the symbols that a helper may not have."""

    taken: set[str]
    _made: dict[tuple[str, tuple[int, ...]], Cut | str] = field(default_factory=dict)

    def call(self, instruction: Instruction, kernel: Kernel, spec: RewriteSpec) -> Call | str:
        """The call that does what the instruction does, or why there is none."""
        if obstacle := _obstacle(instruction):
            return obstacle
        form = instruction.form
        arguments = _HelperArguments(form)
        operands = [arguments.formal_for(index, operand) for index, operand in enumerate(instruction.operands)]
        text = f"{form} {', '.join(map(str, operands))}".rstrip() + ";"
        written = len(operands[0].leaves()) if form.has_destination else 0
        formals, actuals = arguments.formals, arguments.actuals

        key = (text, tuple(register.bits for register in formals))
        if key not in self._made:
            self._made[key] = self._make(self._name(instruction), text, formals[written:], formals[:written], spec)
        helper = self._made[key]
        # ZLUDA would pass `undef` for a register that nothing writes, such as a pixel's unused alpha.
        inputs = [Immediate(0) if _is_never_written(value, kernel) else value for value in actuals[written:]]
        return helper if isinstance(helper, str) else Call(helper, inputs, actuals[:written])

    def _name(self, instruction: Instruction) -> str:
        form = instruction.form
        words = [
            _VERBS.get(form.opcode, f"do_{form.opcode}"),
            *(modifier for modifier in form.modifiers if modifier not in _UNSAID),
        ]
        name = re.sub(r"\W+", "_", "_".join(words))
        while SYMBOL_PREFIX + name in self.taken:
            name += "_"
        self.taken.add(SYMBOL_PREFIX + name)
        return name

    def _make(
        self, name: str, text: str, inputs: list[Register], outputs: list[Register], spec: RewriteSpec
    ) -> Cut | str:
        ptx = render("ptx/helper.ptx.j2", name=name, instruction=text, inputs=inputs, outputs=outputs)
        kernel = Kernel(parse_module(Source(ptx, name)).entry(name))
        instruction = next(i for i in kernel.body.instructions if i.text == text)
        span = Range(kernel, instruction.position, instruction.position + 1)
        if problems := unliftable(span):
            return problems[0].message
        registers = {register.name: register for register in kernel.body.registers}
        live_in = tuple(register.name for register in inputs)
        live_out = tuple(register.name for register in outputs)
        cut = CutSpec(spec.table, name, None, span.lines, False, live_in, live_out, (), Generated(gathers=True))
        return Cut(cut, Facts(kernel, None), span, [registers[r] for r in live_in], [registers[r] for r in live_out])


@dataclass
class _HelperArguments:
    """The helper's registers, and what the call site gives for each, in the order of the instruction's operands."""

    form: Form
    formals: list[Register] = field(default_factory=list)
    actuals: list[Operand] = field(default_factory=list)

    def formal_for(self, index: int, operand: Operand) -> Operand:
        if _CONSTANT_OPERANDS.get(self.form.opcode) == index:
            return operand
        type_name = self.form.operand_type(index) or "b32"
        if self.form.opcode in ("mma", "wmma") and isinstance(operand, Vector):  # narrow elements are packed in words
            type_name = _fragment_type(self.form, type_name)
        if self.form.opcode == "mov" and self.form.vector == 1 and isinstance(operand, Vector):
            type_name = f"b{TYPE_BITS[type_name] // len(operand.items)}"
        if isinstance(operand, Address) and not operand.rest:
            is_source_of_copy = self.form.opcode == "cp" and index == 1
            is_shared = self.form.space == "shared" and not is_source_of_copy
            return Address(self._added(operand, 32 if is_shared else 64))
        return self._formal(operand, type_name)

    def _formal(self, operand: Operand, type_name: str) -> Operand:
        match operand:
            case Vector() | Pair():
                return type(operand)(tuple(self._formal(item, type_name) for item in operand.items))
            case Modified():
                return replace(operand, inner=self._formal(operand.inner, type_name))
            case Address():  # an image's handle and coordinates
                base = self._formal(operand.base, "b64")
                return replace(operand, base=base, rest=tuple(self._formal(item, type_name) for item in operand.rest))
            case Special():
                return operand
            case Register():
                return self._added(operand, operand.bits)
        bits = TYPE_BITS[type_name]
        actual = Immediate(operand.bits(type_name)) if isinstance(operand, Immediate) else operand
        return self._added(actual, bits if bits == 1 else max(16, bits))

    def _added(self, actual: Operand, bits: int) -> Register:
        self.actuals.append(actual)
        self.formals.append(Register(f"v{len(self.formals)}", "pred" if bits == 1 else f"b{bits}", -1, -1))
        return self.formals[-1]


def _fragment_type(form: Form, element_type: str) -> str:
    if "f64" in form:
        return "f64"
    return element_type if TYPE_BITS[element_type] == 32 else "b32"


def _obstacle(instruction: Instruction) -> str | None:
    """What a call cannot carry."""
    form = instruction.form
    if form.effects & (Effect.BRANCH | Effect.EXIT | Effect.CALL | Effect.CARRY_IN | Effect.CARRY_OUT | Effect.UNKNOWN):
        return "no call can stand in for it"
    if any(register.bits > 64 for register in (*instruction.reads, *instruction.writes)):
        return "it has a 128-bit register"
    for operand in instruction.operands:
        leaves = operand.leaves()
        if isinstance(operand, Address) and not operand.rest:
            if form.space in ("param", "const", "local"):
                return f"it reaches .{form.space} memory"
            if isinstance(operand.base, Variable) and form.spaces:
                continue
            leaves = (operand.base,)
        for leaf in leaves:
            if isinstance(operand, Offset) or not isinstance(leaf, Register | Immediate | Sink | Special):
                return f"its operand `{operand}` is not a register or a number"
    return None


def _is_never_written(value: Operand, kernel: Kernel) -> bool:
    return isinstance(value, Register) and value.declared_at >= 0 and value not in kernel.definitions.writers
