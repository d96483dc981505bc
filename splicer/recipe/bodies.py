"""The kinds of body that a cut may have. Other code asks a body for a trait, or matches on its class.

    kind          in a recipe                       native  called  written by
    Generated     body = "auto" or "gather"         yes     yes     the lifter
    KeptPtx       body = "ptx"                      no      yes     nobody: the cut's lines become a PTX function
    HandWritten   source = "FILE"                   yes     yes     a person, over arrays of words
    D4rSource     source, with convention = "d4r"   yes     yes     a person, over scalars and a shared array
    SwinTemplate  template = "NAME"                 yes     no      a person, as a whole kernel

`emit.sources` makes each native kind's source.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from splicer.recipe.scalars import ScalarSpec
from splicer.recipe.template import TemplateSpec


@dataclass(frozen=True)
class BodyKind:
    """The traits of a native body that the PTX calls. Each kind states where it differs."""

    is_native: ClassVar[bool] = True  # it becomes AMD code, so ZLUDA no longer sees the cut's instructions
    is_called: ClassVar[bool] = True  # otherwise it defines the kernel itself, and no PTX is left to run
    is_generated: ClassVar[bool] = False  # it is made for each build, so its words may be chosen freely
    is_hand_written: ClassVar[bool] = False  # it relies on the words' order, and on what the old lines computed


@dataclass(frozen=True)
class Generated(BodyKind):
    """With `gathers`, lanes keep NVIDIA's layout and each mma gathers its own operands."""

    is_generated = True

    gathers: bool = False

    @property
    def word(self) -> str:
        return "gather" if self.gathers else "auto"


@dataclass(frozen=True)
class KeptPtx(BodyKind):
    is_native = False
    word = "ptx"


@dataclass(frozen=True)
class HandWritten(BodyKind):
    is_hand_written = True
    word = "source"

    path: Path
    include: tuple[Path, ...] = ()
    defines: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class D4rSource(HandWritten):
    scalars: ScalarSpec = field(kw_only=True)


@dataclass(frozen=True)
class SwinTemplate(BodyKind):
    is_called = False
    is_hand_written = True
    word = "template"

    template: TemplateSpec
    include: tuple[Path, ...] = ()
    defines: dict[str, str] = field(default_factory=dict)


# A body's `word` is what a report calls it: the value of its `body` key, or else the key that it has instead.
CutBody = Generated | KeptPtx | HandWritten | D4rSource | SwinTemplate

BODIES_BY_WORD: dict[str, CutBody] = {body.word: body for body in (Generated(), Generated(gathers=True), KeptPtx())}
