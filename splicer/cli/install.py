from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.output import Json, console, finish, show_diagnostics, table

if TYPE_CHECKING:
    from splicer.api.install import Installed


def install(
    builds: Annotated[list[Path], typer.Argument(metavar="BUILD...", help="A build's folder, or a folder of builds.")],
    to: Annotated[Path, typer.Option("--to", metavar="NATIVE_DIR", help="The folder that holds one for each target.")],
    as_json: Json = False,
) -> None:
    """Put built kernels where d4r's runtime serves them from."""
    from splicer.api import install as api

    finish(api.install(builds, to), as_json, _show)


def _show(installed: "Installed") -> None:
    show_diagnostics(installed.warnings, "warning")
    rows = table("installed", "for module", "verdict")
    for build, file in zip(installed.builds, installed.files, strict=True):
        rows.add_row(str(file), build.module_hash, build.verdict)
    console().print(rows)
