import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import Entry, LaunchPath
from splicer.cli.output import Json, console, finish

if TYPE_CHECKING:
    from splicer.api.diff import Diffed, Patch
    from splicer.diff import DiffRow

_COLOURS = {"-": "red", "+": "green", " ": ""}
_UNPRINTABLE = re.compile(r"[\0-\x08\n-\x1f\x7f-\x9f\ud800-\udfff]")


def diff(
    first: Annotated[str, typer.Argument(metavar="RECIPE|A.ptx", help="A recipe, or the first of two PTX files.")],
    second: Annotated[Path | None, typer.Argument(metavar="[B.ptx]", help="The second PTX file.")] = None,
    entry: Entry = None,
    launch: LaunchPath = None,
    ignore_comments: Annotated[bool, typer.Option("--ignore-comments", help="Leave comments out.")] = False,
    ignore_renumbering: Annotated[
        bool,
        typer.Option(
            "--ignore-renumbering", "--ignore-registers", help="Allow registers and labels to be renumbered one to one."
        ),
    ] = False,
    full: Annotated[bool, typer.Option("--full", help="Show long changes whole, not as a summary.")] = False,
    context: Annotated[int, typer.Option("--context", "-U", min=0, help="Unchanged lines round a change.")] = 3,
    patch: Annotated[bool, typer.Option("--patch", help="Print a unified diff that `patch` applies.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a recipe changes, or how two PTX files differ, by statement."""
    from splicer.api import diff as api

    if entry and second:
        raise typer.BadParameter(
            "it chooses among a recipe's variants; two files are compared whole", None, None, "--entry"
        )
    if launch and second:
        raise typer.BadParameter("it goes with a recipe; two files are compared as they are", param_hint="--launch")
    if patch and (ignore_comments or ignore_renumbering):
        raise typer.BadParameter("a patch is exact, so it can ignore nothing", param_hint="--patch")
    if patch:
        finish(api.patch(first, second, entry=entry, context=context, launch=launch), as_json, _write_patch)
    diffed = api.diff(
        first,
        second,
        entry=entry,
        ignore_comments=ignore_comments,
        ignore_renumbering=ignore_renumbering,
        fold=not full,
        launch=launch,
    )
    finish(diffed, as_json, lambda diffed: _show(diffed, context))


def _write_patch(patch: "Patch") -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(patch.data)
    sys.stdout.buffer.flush()


def _show(diffed: "Diffed", context: int) -> None:
    from splicer.diff import hunks

    found = diffed.diff
    lines = [(diffed.origin.describe(), "")] if diffed.origin else []
    lines += [(f"--- {found.before.name}", "bold"), (f"+++ {found.after.name}", "bold")]
    width = len(str(max(found.before.line_count, found.after.line_count)))
    for hunk in hunks(found, context):
        first = hunk.changes[0]
        lines.append((f"@@ -{first.before.span.line} +{first.after.span.line} @@ {hunk.title}".rstrip(), "cyan"))
        lines += (_line(row, width) for row in hunk.rows)
    counts = f"changes: {len(found.changes):,}; statements: {found.removed:,} removed, {found.added:,} added"
    lines.append((counts if found.changes else "no differences", "bold"))
    _print(lines)


def _line(row: "DiffRow", width: int) -> tuple[str, str]:
    if row.line is None:
        return f"{row.mark} {'':{width}} ... {row.text}", "bold yellow"
    return f"{row.mark} {row.line:{width}} {row.text.expandtabs(4)}".rstrip(), _COLOURS[row.mark]


def _print(lines: list[tuple[str, str]]) -> None:
    """As segments, because laying out a hundred thousand lines as text would take rich many seconds."""
    from rich.segment import Segment, Segments
    from rich.style import Style

    pieces = (Segment(_UNPRINTABLE.sub("?", text), Style.parse(style)) for text, style in lines)
    console().print(Segments(pieces, new_lines=True), crop=False)
