from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.output import Json, console, finish, show_diagnostics, table

if TYPE_CHECKING:
    from splicer.api.install import Installed
    from splicer.api.install_shaders import InstalledShaders


def install(
    builds: Annotated[list[Path], typer.Argument(metavar="BUILD...", help="A build's folder, or a folder of builds.")],
    to: Annotated[Path, typer.Option("--to", metavar="NATIVE_DIR", help="The folder that holds one for each target.")],
    weights: Annotated[
        list[Path] | None,
        typer.Option(
            "--weights", metavar="FILE", help="For each shader, its weights or a capture. --to is then a model."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Put built kernels where d4r's runtime serves them from."""
    if weights:
        from splicer.api.install_shaders import install_shaders

        finish(install_shaders(builds, weights, to), as_json, _show_shaders)
        return
    from splicer.api import install as api

    finish(api.install(builds, to), as_json, _show)


def _show(installed: "Installed") -> None:
    show_diagnostics(installed.warnings, "warning")
    rows = table("installed", "for module", "in blocks of", "verdict")
    for build, file in zip(installed.builds, installed.files, strict=True):
        block = " x ".join(map(str, build.block)) if build.block else "-"
        rows.add_row(str(file), build.module_hash, block, build.verdict)
    console().print(rows)


def _show_shaders(installed: "InstalledShaders") -> None:
    show_diagnostics(installed.warnings, "warning")
    rows = table("stage", "installed", "verdict")
    for shader in installed.shaders:
        files = ", ".join(str(installed.folder / name) for name in shader.stage.files)
        rows.add_row(shader.stage.name, files, shader.verdict)
    console().print(rows)
