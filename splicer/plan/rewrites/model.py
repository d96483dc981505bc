"""What a rewrite found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from splicer.plan.cut import Cut
from splicer.ptx import Form, Function, Instruction, Operand
from splicer.recipe import RewriteSpec


@dataclass(frozen=True)
class Call:
    """A call to a helper, which is a cut of one instruction. Operands follow the order of its signature's slots.

    An input that is an Address stands for the sum of its base and offset.
    """

    helper: Cut
    inputs: list[Operand]
    outputs: list[Operand]


@dataclass(frozen=True)
class Expansion:
    """Other PTX: the macro of this name in `templates/ptx/expansions.ptx.j2`, and its arguments."""

    macro: str
    values: Mapping[str, object]
    float_form: Form | None = None  # a form that asks ZLUDA for the same float modes as the new PTX


@dataclass(frozen=True)
class Match:
    """`is_elsewhere` marks a statement that the entry cannot reach, which therefore no run of it checks."""

    instruction: Instruction
    function: Function
    replacement: Call | Expansion
    is_elsewhere: bool


@dataclass(frozen=True)
class Left:
    """A statement of the rewrite's kind that stays as it is."""

    instruction: Instruction
    reason: str


@dataclass
class Rewrite:
    spec: RewriteSpec
    is_implied: bool = False  # the recipe does not list it, but the compiler needs it
    matches: list[Match] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    in_cuts: int = 0  # statements of its kind that a native body takes instead

    @property
    def own(self) -> list[Match]:
        """The matches in the entry and in what it calls. These are what `count` counts."""
        return [match for match in self.matches if not match.is_elsewhere]

    @property
    def calls(self) -> list[Call]:
        return [match.replacement for match in self.matches if isinstance(match.replacement, Call)]

    def to_json(self) -> dict[str, object]:
        own = [match.instruction for match in self.own]
        return {
            "use": self.spec.use,
            "implied": self.is_implied,
            "matched": len(own),
            "forms": dict(Counter(instruction.form.text for instruction in own)),
            "lines": [instruction.line for instruction in own],
            "helpers": list(dict.fromkeys(call.helper.signature.symbol for call in self.calls)),
            "elsewhere": len(self.matches) - len(own),
            "in_cuts": self.in_cuts,
            "left": [
                {"line": left.instruction.line, "form": left.instruction.form.text, "reason": left.reason}
                for left in self.left
            ],
        }
