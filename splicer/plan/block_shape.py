"""The shape of the block that a kernel is built for: from its `.reqntid`, its recipe's `block`, or a launch."""

from math import prod

from splicer.analysis.uniformity import BlockShape
from splicer.launch import Launch
from splicer.ptx import Function
from splicer.recipe import Recipe
from splicer.support.errors import SpliceError
from splicer.support.source import Span

CONFLICT = "block-conflict"


def block_shape(entry: Function, recipe: Recipe, launch: Launch | None) -> BlockShape | None:
    """The recipe's `block` must agree with the other two."""
    if recipe.block:
        span = recipe.table.table("kernel").span("block")
        require_launchable(entry, recipe.block, span, "the recipe")
        _require_within_max_threads(recipe, recipe.block, span, "the recipe")
        if launch and tuple(launch.block) != recipe.block:
            message = f"the recipe is for blocks of {spelled(recipe.block)}, and the launch has {spelled(launch.block)}"
            hint = "a build serves one shape; correct `block`, or copy the recipe for the other"
            raise SpliceError(message, span, code=CONFLICT, hint=hint, related=_launch_place(launch))
    launched = launch.block if launch and not recipe.is_for_any_block else None
    return required_block(entry) or recipe.block or launched


def check_given_launch(entry: Function, recipe: Recipe, launch: Launch) -> None:
    """One that was named for this very command. A recipe's own may be meant for another of its variants."""
    if launch.entry != entry.name:
        message = f"the launch is of `{launch.entry}`, and the recipe is for `{entry.name}`"
        raise SpliceError(message, launch.spans.get("entry"), hint="give a launch of the recipe's entry")
    require_launchable(entry, launch.block, launch.spans.get("block"), "the launch")
    _require_within_max_threads(recipe, launch.block, launch.spans.get("block"), "the launch")


def required_block(entry: Function) -> BlockShape | None:
    sizes = entry.header.tuning.get("reqntid")
    if not sizes:
        return None
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def require_launchable(entry: Function, block: BlockShape, span: Span | None, source: str) -> None:
    required = required_block(entry)
    most = prod(entry.header.tuning.get("maxntid", block))
    if required not in (None, tuple(block)):
        allowed = f"its .reqntid is {spelled(required or block)}"
    elif prod(block) > most:
        allowed = f"its .maxntid allows {most} threads"
    else:
        return
    message = f"`{entry.name}` cannot be launched with blocks of {spelled(block)}: {allowed}"
    hint = f"correct the block in {source}"
    raise SpliceError(message, span, code=CONFLICT, hint=hint, related=[(entry.header_span, "the entry")])


def spelled(block: BlockShape) -> str:
    return "{} x {} x {}".format(*block)


def _require_within_max_threads(recipe: Recipe, block: BlockShape, span: Span | None, source: str) -> None:
    if recipe.max_threads and prod(block) > recipe.max_threads:
        message = f"{source} has blocks of {prod(block)} threads, and `max_threads` allows {recipe.max_threads}"
        bound = recipe.table.table("kernel").span("max_threads")
        raise SpliceError(message, span, code=CONFLICT, hint="correct one of them", related=[(bound, "the bound")])


def _launch_place(launch: Launch) -> list[tuple[Span, str]]:
    return [(launch.spans["block"], "the launch's")] if "block" in launch.spans else []
