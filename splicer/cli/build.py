from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import Accuracy, Entry, Fp8, RecipeName, Target, Zluda
from splicer.cli.output import Json, console, finish, say, show_diagnostics, table, working
from splicer.cli.rewrites import show_rewrites
from splicer.support.gpus import DEFAULT_GPU

if TYPE_CHECKING:
    from splicer.api.build import Build

_COLUMNS = {
    "words_in": ">in",
    "words_out": ">out",
    "mma": ">mma",
    "wmma": ">WMMA",
    "instructions": ">instructions",
    "lds_permutes": ">LDS permutes",
    "vgprs": ">VGPRs",
    "scratch_bytes": ">scratch",
    "lds_bytes": ">LDS",
}


def build(
    recipe: RecipeName,
    target: Target = DEFAULT_GPU,
    fp8: Fp8 = None,
    accuracy: Accuracy = False,
    zluda: Zluda = None,
    entry: Entry = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="Default: build/RECIPE.")] = None,
    as_json: Json = False,
) -> None:
    """Write the spliced PTX and its bitcode, and report each cut's cost in AMD machine code."""
    from splicer.api import build as api

    with working(f"building {recipe}"):
        made = api.build(recipe, output, api.BuildOptions(target, fp8, accuracy, zluda), entry=entry)
    finish(made, as_json, lambda made: _show(made, output or api.default_folder(made.plan)))


def _show(made: "Build", folder: Path) -> None:
    report = made.to_json()
    say(made.plan.origin.describe())
    show_rewrites(made.plan)
    show_diagnostics(made.warnings, "warning")
    rows = table("cut", "lanes", *_COLUMNS.values())
    for cut in report["cuts"]:
        rows.add_row(
            cut["name"], cut["lanes"] or "-", *("-" if cut[key] is None else f"{cut[key]:,}" for key in _COLUMNS)
        )
    if report["cuts"]:
        console().print(rows)
        say(f"static counts for {report['target']}, FP8 {report['fp8']}")
    say(f"wrote {folder}: {', '.join(made.files)}, report.json")
    if not report["hsaco"] and not any(warning.code == "missing-library" for warning in made.warnings):
        say("no .hsaco: that needs --zluda, or a cut of the whole entry")
