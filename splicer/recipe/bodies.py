"""The kinds of body that a cut may have. Other code asks a body for a trait, or matches on its class.

    kind          in a recipe                       native  called  written by
    Generated     body = "auto" or "gather"         yes     yes     the lifter
    KeptPtx       body = "ptx"                      no      yes     nobody: the cut's lines become a PTX function
    HandWritten   source = "FILE"                   yes     yes     a person, over arrays of words
    D4rSource     source, with convention = "d4r"   yes     yes     a person, over scalars and a shared array
    SwinTemplate  template = "NAME"                 yes     no      a person, as a whole kernel
    SwinShader    template, with language = "glsl"  yes     no      a person, as a stage of d4r's Vulkan engine

`emit.sources` makes each native kind's source, except that a shader's comes from `vulkan.source`.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from splicer.recipe.scalars import ScalarSpec
from splicer.recipe.template import TemplateSpec
from splicer.support.arithmetic import EXACT


class BodyKind(str):
    """The traits of a native body that the PTX calls. Each kind states where it differs.

    A body is also the string that reports call it, because programs read `CutSpec.body` as one. So two bodies are
    equal when their words are, whatever their files.
    """

    _word: ClassVar[str]  # the value of the recipe's `body` key, or else the key that it has instead
    is_native: ClassVar[bool] = True  # it becomes AMD code, so ZLUDA no longer sees the cut's instructions
    is_called: ClassVar[bool] = True  # otherwise it defines the kernel itself, and no PTX is left to run
    is_generated: ClassVar[bool] = False  # it is made for each build, so its words may be chosen freely
    is_hand_written: ClassVar[bool] = False  # it relies on the words' order, and on what the old lines computed

    def __new__(cls, *_fields: object, **_named_fields: object) -> Self:
        return super().__new__(cls, cls._word)


@dataclass(frozen=True, eq=False)
class Generated(BodyKind):
    """With `gathers`, lanes keep NVIDIA's layout and each mma gathers its own operands.

    `arithmetic` is one of `ARITHMETICS`. `prepares` allows a whole entry a prep kernel for its weights.
    """

    is_generated = True

    gathers: bool = False
    arithmetic: str = EXACT
    prepares: bool = True

    def __new__(cls, gathers: bool = False, *_fields: object, **_named_fields: object) -> Self:
        return str.__new__(cls, "gather" if gathers else "auto")

    def __getnewargs__(self) -> tuple[bool]:  # type: ignore[override]
        return (self.gathers,)  # or a copy would be made from the word


@dataclass(frozen=True, eq=False)
class KeptPtx(BodyKind):
    is_native = False
    _word = "ptx"


@dataclass(frozen=True, eq=False)
class HandWritten(BodyKind):
    is_hand_written = True
    _word = "source"

    path: Path
    include: tuple[Path, ...] = ()
    defines: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class D4rSource(HandWritten):
    scalars: ScalarSpec = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class SwinTemplate(BodyKind):
    is_called = False
    is_hand_written = True
    _word = "template"

    template: TemplateSpec
    include: tuple[Path, ...] = ()
    defines: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SwinShader(SwinTemplate):
    """It becomes SPIR-V, and has neither bitcode nor a code object."""


CutBody = Generated | KeptPtx | HandWritten | D4rSource | SwinTemplate | SwinShader

BODIES_BY_WORD: dict[str, CutBody] = {str(body): body for body in (Generated(), Generated(gathers=True), KeptPtx())}
