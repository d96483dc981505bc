"""`splice extract`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.output import Json, console, finish, say, show_diagnostics, table

if TYPE_CHECKING:
    from splicer.api.extract import Extracted

_MOST_ROWS = 20


def extract(
    binaries: Annotated[
        list[Path],
        typer.Argument(metavar="BINARY...", help="DLLs, ELF libraries, fatbins, wheels, or folders of them."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path("extracted"),
    member: Annotated[
        str | None,
        typer.Option(help="In a wheel or folder, read only the files whose paths hold this text or pattern."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a binary's PTX modules to a folder, with an index."""
    from splicer.api.extract import extract

    with _progress_bar(binaries[0].name) as progress:
        result = extract(binaries, output, member=member, progress=progress)
    finish(result, as_json, _show)


@contextmanager
def _progress_bar(name: str) -> Iterator[Callable[[int, int], None]]:
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    is_shown = sys.stderr.isatty()
    bar = Progress(*columns, console=console(errors=True), transient=True, disable=not is_shown)
    task = bar.add_task(name, total=None)
    bar.start()
    try:
        yield lambda done, total: bar.update(task, completed=done, total=total)
    finally:
        if is_shown:  # stopping a hidden bar prints an empty line
            bar.stop()


def _show(result: "Extracted") -> None:
    show_diagnostics(result.warnings, "warning")
    modules = result.modules
    with_mma = [module for module in modules if module.mma]
    if with_mma:
        rows = table(">mma", ">entries", "file")
        for module in sorted(with_mma, key=lambda module: -module.mma)[:_MOST_ROWS]:
            rows.add_row(f"{module.mma:,}", f"{len(module.entries):,}", module.file)
        console().print(rows)
    if len(with_mma) > _MOST_ROWS:
        say(f"and {len(with_mma) - _MOST_ROWS:,} more modules with mma", "dim")
    origins = []
    for member, group in groupby(modules, key=lambda module: module.member):
        numbers = [module.number for module in group]
        if member:
            origins.append(f"modules {numbers[0]} to {numbers[-1]} are from {member}")
    for origin in origins if len(origins) <= _MOST_ROWS else [f"the modules are from {len(origins):,} files"]:
        say(origin)
    entries = sum(len(module.entries) for module in modules)
    size = sum(module.bytes for module in modules)
    say(f"modules: {len(modules):,} ({size / 1e6:.1f} MB), entries: {entries:,}, modules with mma: {len(with_mma):,}")
    say(f"wrote {result.folder}, listed in {result.folder / 'index.json'}", "green")
