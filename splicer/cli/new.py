from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.check import show_checked
from splicer.cli.options import Entry, PtxFile, keyword, parse_block, parse_bounds
from splicer.cli.output import Json, finish, say, show_diagnostics

if TYPE_CHECKING:
    from splicer.api.new import Written


def new(
    ptx: PtxFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RECIPE", help="The recipe to write.")],
    entry: Entry = None,
    lines: Annotated[str | None, typer.Option(metavar="A:B", help="Cut exactly these lines.")] = None,
    phases: Annotated[
        str | None, typer.Option(metavar="A:B|all", help="Cut the safe range round these phases.")
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Cut the whole entry.")] = False,
    body: Annotated[str, typer.Option(callback=keyword, help="auto, gather or ptx.")] = "auto",
    launch: Annotated[Path | None, typer.Option(help="The launch file or capture for verify and oracle.")] = None,
    block: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="The block's shape, if known.")] = None,
    draft_launch: Annotated[
        bool, typer.Option("--draft-launch", help="Also write RECIPE.launch.toml, for you to complete.")
    ] = False,
    name: Annotated[str, typer.Option(help="The cut's name.")] = "body",
    as_json: Json = False,
) -> None:
    """Write a recipe that cuts a range out of a kernel: by default the cheapest that can be lifted."""
    from splicer.api import new as api

    phases = phases and keyword(phases)
    written = api.new(
        ptx,
        output,
        entry=entry,
        lines=parse_bounds(lines, "--lines") if lines else None,
        phases=phases if phases in (None, "all") else parse_bounds(str(phases), "--phases"),
        whole=whole,
        body=body,
        launch=launch,
        name=name,
        draft_launch=draft_launch,
        block=None if block is None else parse_block(block),
    )
    finish(written, as_json, _show)


def _show(written: "Written") -> None:
    from splicer.api.new import draft_path

    show_checked(written.checked)
    show_diagnostics([*written.notes, *written.backups], "warning")
    say(f"wrote {written.path}" + (f" and {draft_path(written.path)}" if written.draft else ""))
