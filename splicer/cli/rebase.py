from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import Entry, RecipeName
from splicer.cli.output import Json, finish, say, show_diagnostics, working

if TYPE_CHECKING:
    from splicer.api.rebase import Rebased
    from splicer.rebase.carry import Anchor

_MOST_RUNS = 6


def rebase(
    recipe: RecipeName,
    new: Annotated[Path, typer.Argument(metavar="NEW.ptx", help="The other build's module.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The recipe to write.")],
    old: Annotated[
        Path | None, typer.Option("--from", help="The module that the recipe was written for, if it has moved.")
    ] = None,
    entry: Entry = None,
    new_entry: Annotated[str | None, typer.Option("--to-entry", help="The new entry, if its name differs.")] = None,
    as_json: Json = False,
) -> None:
    """Carry a recipe's lines, registers and stages to another build of its kernel."""
    from splicer.api import rebase as api

    with working("aligning the two builds"):
        rebased = api.rebase(recipe, new, output, old=old, entry=entry, new_entry=new_entry)
    finish(rebased, as_json, _show)


def _show(rebased: "Rebased") -> None:
    say(f"from {rebased.old.describe()}")
    say(f"  to {rebased.new.describe()}")
    for move in rebased.moves:
        old = _spelled(move.old)
        new = _spelled(move.new)
        owner = f"{move.table} {move.name}" if move.name else move.table
        say(f"{owner}: {move.key} {old}{', unchanged' if old == new else f' -> {new}'}")
    show_diagnostics(rebased.warnings, "warning")
    say(f"wrote {rebased.output}", "bold green")


def _spelled(value: "Anchor") -> str:
    from splicer.recipe.registers import as_runs

    if isinstance(value, int | str):
        return str(value)
    if value and isinstance(value[0], int):
        return "{} to {}".format(*value)
    runs = as_runs(map(str, value))
    return "[" + " ".join(runs[:_MOST_RUNS]) + (f" ... {len(value)} in all]" if len(runs) > _MOST_RUNS else "]")
