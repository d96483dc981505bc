from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.output import Json, finish, say, working
from splicer.cli.stages import Npz, show_findings, show_stages, show_verdict

if TYPE_CHECKING:
    from splicer.oracle.dumps import Compared


def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="The reference: a run, a dump, a capture, or a file.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="What is compared with it.")],
    oracle: Annotated[
        Path | None, typer.Option("--oracle", metavar="DIR", help="The probed builds that made A and B, in that order.")
    ] = None,
    kernel: Annotated[str, typer.Option("--kernel", help="Only launches with this in the kernel's name.")] = "",
    npz: Npz = None,
    as_json: Json = False,
) -> None:
    """Compare two dumps: of `splice run`, of an oracle's builds, or d4r's; or a run with d4r's dump."""
    from splicer.api import compare as api

    with working("comparing"):
        compared = api.compare(first, second, oracle=oracle, kernel=kernel, npz=npz)
    finish(compared, as_json, _show, compared.verdict.exit_code)


def _show(compared: "Compared") -> None:
    for file in compared.files:
        detail = f": {file.differing:,} bytes, from byte {file.offset:,}" if file.offset is not None else ""
        say(f"{file.status:<10} {file.name}{detail}")
    if compared.stages:
        show_stages(compared.stages)
    show_findings(compared.verdict)
    show_verdict(compared.verdict, f"compared {compared.verdict.compared_bytes:,} bytes")
