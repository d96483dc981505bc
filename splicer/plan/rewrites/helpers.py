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
    Immediate,
    Instruction,
    Operand,
    Pair,
    Register,
    Sink,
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


@dataclass
class Helpers:
    """One helper for each distinct instruction. `taken` holds the symbols that a helper may not have."""

    taken: set[str]
    _made: dict[tuple[str, tuple[int, ...]], Cut | str] = field(default_factory=dict)

    def call(self, instruction: Instruction, kernel: Kernel, spec: RewriteSpec) -> Call | str:
        """The call that does what the instruction does, or why there is none."""
        form = instruction.form
        operands = instruction.operands
        leaves = [leaf for operand in operands for leaf in operand.leaves()]
        if strange := [leaf for leaf in leaves if not isinstance(leaf, Register | Immediate | Sink)]:
            return f"its operand `{strange[0]}` is not a register or a number"
        actuals: list[Operand] = []
        formals: list[Register] = []

        def formal(operand: Operand, type_name: str) -> Operand:
            if isinstance(operand, Vector | Pair):
                return type(operand)(tuple(formal(item, type_name) for item in operand.items))
            if isinstance(operand, Address):
                base = formal(operand.base, "b64")
                return replace(operand, base=base, rest=tuple(formal(item, type_name) for item in operand.rest))
            bits = operand.bits if isinstance(operand, Register) else max(16, TYPE_BITS[type_name])
            actuals.append(Immediate(operand.bits(type_name)) if isinstance(operand, Immediate) else operand)
            formals.append(Register(f"v{len(formals)}", "pred" if bits == 1 else f"b{bits}", -1, -1))
            return formals[-1]

        types = [form.operand_type(index) or "b32" for index in range(len(operands))]
        if form.opcode == "mma":  # a fragment's narrow elements are packed in words
            types = [name if TYPE_BITS[name] >= 32 else "b32" for name in types]
        text = f"{form} {', '.join(map(str, map(formal, operands, types)))};"
        written = len(operands[0].leaves()) if form.has_destination else 0

        key = (text, tuple(register.bits for register in formals))
        if key not in self._made:
            self._made[key] = self._make(self._name(instruction), text, formals[written:], formals[:written], spec)
        helper = self._made[key]
        # ZLUDA would pass `undef` for a register that nothing writes, such as a pixel's unused alpha.
        inputs = [Immediate(0) if _is_never_written(value, kernel) else value for value in actuals[written:]]
        return helper if isinstance(helper, str) else Call(helper, inputs, actuals[:written])

    def _name(self, instruction: Instruction) -> str:
        form = instruction.form
        words = [_VERBS[form.opcode], *(modifier for modifier in form.modifiers if modifier not in _UNSAID)]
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


def _is_never_written(value: Operand, kernel: Kernel) -> bool:
    return isinstance(value, Register) and value.declared_at >= 0 and value not in kernel.definitions.writers
