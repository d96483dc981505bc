"""A plan's cuts as source for a person to take over."""

from dataclasses import replace
from pathlib import Path

from splicer.emit.sources import SourceOptions, cut_header
from splicer.lift.pipeline import lift
from splicer.plan import Plan
from splicer.plan.block_shape import required_block
from splicer.recipe.bodies import HandWritten
from splicer.recipe.editing import as_text, editable
from splicer.support.arithmetic import RELAXED
from splicer.support.errors import Diagnostic
from splicer.support.file_names import header_name, source_name

_ABOUT_OTHER_BODIES = ("body", "template", "language", "include", "defines", "arithmetic", "prepare")


def lifted_files(plan: Plan, options: SourceOptions, folder: Path) -> tuple[dict[str, str], list[Diagnostic]]:
    """Each cut's source and header, and the recipe with `source` for its bodies, as files of `folder`."""
    files: dict[str, str] = {}
    notes: list[Diagnostic] = []
    document = editable(plan.recipe, folder)
    document.pop("tolerance", None)  # a hand-written body has none
    if plan.facts.shape and not required_block(plan.kernel.function):  # the source is written for this shape alone
        document["kernel"]["block"] = list(plan.facts.shape)
    for cut, table in zip(plan.cuts, document["cut"], strict=True):
        if cut.spec.scalars:
            raise cut.spec.table.error("convention", "a lifted body takes arrays of words", "remove `convention`")
        source = source_name(cut.name)
        # The signature is a hand-written body's, so that the file needs nothing of its recipe but `source`.
        spec = replace(cut.spec, body=HandWritten(folder / source))
        by_hand = replace(cut, spec=spec, stages=cut.known_stages)
        lifted = lift(by_hand, replace(options.tuning(cut), is_whole_kernel=False))
        files |= {source: lifted.text, header_name(cut.name): cut_header(by_hand)}
        notes += lifted.notes
        if options.tuning(cut).arithmetic == RELAXED:
            message = f"{source} has `relaxed` arithmetic, and `verify` holds a body with a `source` to every bit"
            notes.append(Diagnostic("relaxed-source", message, hint="lift with `--arithmetic exact` or `finite`"))
        for key in _ABOUT_OTHER_BODIES:
            table.pop(key, None)
        table["source"] = source
    return files | {plan.recipe.path.name: as_text(document, plan.recipe)}, notes
