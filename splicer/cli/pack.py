from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import Fp8, RecipeName, TargetGpu
from splicer.cli.output import Json, finish, say, show_diagnostics
from splicer.support.gpus import DEFAULT_GPU

if TYPE_CHECKING:
    from splicer.api.pack import Packed


def pack(
    recipe: RecipeName,
    weights: Annotated[Path, typer.Argument(metavar="WEIGHTS", help="The layer's raw weights, or its capture.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    target: TargetGpu = DEFAULT_GPU,
    fp8: Fp8 = None,
    as_json: Json = False,
) -> None:
    """Pack a layer's weights for its recipe's template, as the prep kernel does on the GPU."""
    from splicer.api.options import BuildOptions
    from splicer.api.pack import pack_weights

    finish(pack_weights(recipe, weights, output, BuildOptions(target, fp8)), as_json, _show)


def _show(packed: "Packed") -> None:
    packing = packed.packing
    say(f"{packed.template} for {packing.gpu.name}, FP8 {packing.gpu.fp8}: {len(packing.fields)} fields")
    show_diagnostics(packed.warnings, "warning")
    say(f"wrote {packed.output}, {packing.size:,} bytes from {packing.source_size:,}", "bold green")
