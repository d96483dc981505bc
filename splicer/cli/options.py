"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from splicer.support.gpus import GPU_NAMES


def recipe_names(typed: str) -> list[str]:
    from splicer.recipe import named_recipes

    return [name for name in named_recipes() if name.startswith(typed)]


def keyword(typed: str) -> str:
    """For an option that takes one of a few words, which may be typed in any case."""
    return typed.strip().lower()


RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A recipe's path, or a layer's name.", autocompletion=recipe_names)
]
PtxFile = Annotated[Path, typer.Argument(metavar="PTX", help="A PTX module.")]
Entry = Annotated[str | None, typer.Option("--entry", help="The entry to work on.")]
TargetGpu = Annotated[
    str,
    typer.Option("--target", envvar="D4R_GPU_ARCH", help="The AMD GPU.", autocompletion=lambda: list(GPU_NAMES)),
]
Fp8 = Annotated[str | None, typer.Option("--fp8", help="native or widened. The default is native on gfx12.")]
Accuracy = Annotated[bool, typer.Option("--accuracy", help="Have ZLUDA honour .ftz, as d4r's accuracy mode does.")]
Arithmetic = Annotated[
    str | None, typer.Option("--arithmetic", help="exact, finite or relaxed, for every generated cut.")
]
Zluda = Annotated[
    Path | None,
    typer.Option("--zluda", help="The d4r_emit or zoc that makes KERNEL.hsaco. Default: D4R_ZLUDA_EMIT."),
]
LaunchPath = Annotated[
    Path | None, typer.Option("--launch", help="A launch file or d4r's capture, instead of the recipe's.")
]
Images = Annotated[
    Path | None, typer.Option("--images", metavar="DIR", help="A capture's dump, if it is not beside replay/.")
]
Blocks = Annotated[str | None, typer.Option("--blocks", help="Only these blocks, from 0: such as 0,5,20:23.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write a self-contained report page.")]


def parse_block(text: str) -> list[int]:
    sizes = re.split(r"\s*[,x\u00d7]\s*|\s+", text.strip().strip("[]()").strip().lower())
    if not all(re.fullmatch(r"[0-9]{1,9}", size) for size in sizes):
        raise typer.BadParameter(f"write X, X,Y or X,Y,Z, not {text!r}", param_hint="--block")
    return list(map(int, sizes))


def parse_bounds(text: str, option: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,12})(?:\s*(?::|-|\u2013|\.\.)\s*(\d{1,12}))?", text.strip())
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= first <= last:
        raise typer.BadParameter(f"write FIRST:LAST, counted from 1, not {text!r}", param_hint=option)
    return first, last
