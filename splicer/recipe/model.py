"""What a recipe says. Each part keeps its table, so that a later problem can point at the line that caused it."""

from dataclasses import dataclass, field
from pathlib import Path

from splicer.recipe.bodies import CutBody, D4rSource, HandWritten, SwinTemplate
from splicer.recipe.scalars import ScalarSpec
from splicer.recipe.template import TemplateSpec, Tolerance
from splicer.support import bundled
from splicer.support.tables import Table

FORMAT = 1
STAGE_TYPES = ("e4m3", "e5m2", "f16", "bf16", "f32", "f64")
REWRITES = ("surface-stores", "e4m3", "roundf", "float-modes", "upstream")


@dataclass(frozen=True)
class CutSpec:
    """Exactly one of `phases`, `lines` and `whole` is set."""

    table: Table = field(repr=False)
    name: str
    phases: tuple[int, int] | None
    lines: tuple[int, int] | None
    whole: bool
    live_in: tuple[str, ...] | None
    live_out: tuple[str, ...] | None
    environment: tuple[str, ...]
    body: CutBody

    @property
    def is_generated(self) -> bool:
        return self.body.is_generated

    @property
    def source(self) -> Path | None:
        return self.body.path if isinstance(self.body, HandWritten) else None

    @property
    def template(self) -> TemplateSpec | None:
        return self.body.template if isinstance(self.body, SwinTemplate) else None

    @property
    def scalars(self) -> ScalarSpec | None:
        return self.body.scalars if isinstance(self.body, D4rSource) else None

    @property
    def include(self) -> tuple[Path, ...]:
        return self.body.include if isinstance(self.body, HandWritten | SwinTemplate) else ()

    @property
    def defines(self) -> dict[str, str]:
        return self.body.defines if isinstance(self.body, HandWritten | SwinTemplate) else {}


@dataclass(frozen=True)
class RewriteSpec:
    table: Table = field(repr=False)
    use: str
    count: int | None


@dataclass(frozen=True)
class StageSpec:
    """A phase's results, or else registers as they are after a line."""

    table: Table = field(repr=False)
    name: str
    phase: int | None
    line: int | None
    registers: tuple[str, ...]
    type: str | None = None  # of the registers' elements


@dataclass(frozen=True)
class ProbeSpec:
    """Where probes write on an AMD GPU: `size` bytes, `offset` past the pointer at byte `pointer` of a parameter."""

    table: Table = field(repr=False)
    param: int
    pointer: int
    offset: int
    size: int


@dataclass(frozen=True)
class Recipe:
    table: Table = field(repr=False)
    path: Path
    launch: Path | None
    entry: str  # a name, or a pattern with * and ?
    file: Path | None
    sha256: str | None
    max_threads: int | None
    expect: dict[str, int]
    cuts: tuple[CutSpec, ...]
    rewrites: tuple[RewriteSpec, ...]
    stages: tuple[StageSpec, ...]
    probe: ProbeSpec | None = None
    tolerance: Tolerance | None = None
    block: tuple[int, int, int] | None = None
    is_for_any_block: bool = False  # a launch then says nothing of the shape

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_bundled(self) -> bool:
        return self.path.resolve().is_relative_to(bundled.RECIPES.resolve())

    @property
    def template(self) -> TemplateSpec | None:
        """What replaces the whole kernel, if anything does. Its cut is then the only one."""
        return next((cut.template for cut in self.cuts if cut.template), None)

    @property
    def inputs(self) -> list[Path]:
        """The files that it names, and itself: none may be overwritten."""
        paths = [self.path, self.launch, self.file, *(cut.source for cut in self.cuts)]
        return [path for path in paths if path]
