from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import Accuracy, Arithmetic, Entry, Fp8, LaunchPath, RecipeName, TargetGpu, Zluda
from splicer.cli.output import Json, finish, say, show_diagnostics, working
from splicer.support.gpus import DEFAULT_GPU

if TYPE_CHECKING:
    from splicer.api.lift import LiftedSources


def lift(
    recipe: RecipeName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the sources go.")],
    target: TargetGpu = DEFAULT_GPU,
    fp8: Fp8 = None,
    accuracy: Accuracy = False,
    arithmetic: Arithmetic = None,
    zluda: Zluda = None,
    entry: Entry = None,
    launch: LaunchPath = None,
    force: Annotated[bool, typer.Option("--force", help="Replace edited sources, keeping backups.")] = False,
    dump_after: Annotated[
        str | None,
        typer.Option("--dump-after", metavar="PASS", help="Also print the IR after a pass, such as `place`."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write each cut's generated body as source to keep working on, with stage probes in place."""
    from splicer.api import lift as api
    from splicer.api.options import BuildOptions

    with working(f"lifting {recipe}"):
        options = BuildOptions(target, fp8, accuracy, zluda, arithmetic)
        lifted = api.lift(recipe, output, options, entry=entry, force=force, dump_after=dump_after, launch=launch)
    finish(lifted, as_json, _show)


def _show(lifted: "LiftedSources") -> None:
    say(lifted.origin.describe())
    for text in lifted.dumps.values():
        typer.echo(text)
    show_diagnostics(lifted.warnings, "warning")
    say(f"wrote {', '.join(map(str, lifted.sources.values()))}")
    say(f"wrote {lifted.recipe}, which builds from that source")
