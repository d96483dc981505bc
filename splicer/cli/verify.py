from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import Accuracy, Blocks, Entry, Fp8, Images, LaunchPath, RecipeName, Target, Zluda
from splicer.cli.output import Json, finish, say, show_diagnostics, working
from splicer.support.errors import Exit
from splicer.support.gpus import DEFAULT_GPU

if TYPE_CHECKING:
    from splicer.api.verify import Verified

_STYLES = {Exit.DONE: "bold green", Exit.FAILED: "bold red", Exit.INCONCLUSIVE: "bold yellow"}


def verify(
    recipe: RecipeName,
    target: Target = DEFAULT_GPU,
    fp8: Fp8 = None,
    accuracy: Accuracy = False,
    zluda: Zluda = None,
    entry: Entry = None,
    launch: LaunchPath = None,
    images: Images = None,
    numerics: Annotated[str, typer.Option("--numerics", help="amd or hopper.")] = "amd",
    device: Annotated[str, typer.Option("--device", help="cpu; or cuda, to run the splice on a GPU as well.")] = "cpu",
    blocks: Blocks = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="Default: build/RECIPE.")] = None,
    as_json: Json = False,
) -> None:
    """Build, then run the original and the shipped bitcode on the same inputs and compare them bit for bit."""
    from splicer.api.options import BuildOptions
    from splicer.api.verify import VerifyOptions, verify_recipe
    from splicer.launch.blocks import parse_blocks
    from splicer.launch.capture import with_images

    options = VerifyOptions(numerics, device, None if blocks is None else parse_blocks(blocks))
    with working(f"verifying {recipe}"):
        build_options = BuildOptions(target, fp8, accuracy, zluda)
        verified = verify_recipe(
            recipe, output, build_options, options, launch=with_images(launch, images), entry=entry
        )
    finish(verified, as_json, _show, verified.verdict.exit_code)


def _show(verified: "Verified") -> None:
    verdict, build = verified.verdict, verified.build
    say(build.plan.origin.describe())
    show_diagnostics([*build.warnings, *verdict.warnings], "warning")
    show_diagnostics([difference.diagnostic for difference in verdict.differences], "error")
    show_diagnostics(verdict.doubts, "note" if verdict.differences else "error")
    for comparison in verdict.comparisons:
        say(f"ran {comparison}")
    for assumption in verdict.assumptions:
        say(f"assumes: {assumption}", "dim")
    say(f"{verdict.name}: {_summary(verified)}", _STYLES[verdict.exit_code])


def _summary(verified: "Verified") -> str:
    verdict, gpu, parts = verified.verdict, verified.build.options.gpu, []
    if verdict.memory_bytes:
        parts.append(f"{verdict.memory_bytes:,} bytes of memory ({verdict.written_bytes:,} written)")
    if verdict.register_bytes:
        parts.append(f"{verdict.register_bytes:,} bytes of live-outs at {verdict.calls.total():,} calls")
    settings = f"{gpu.name}, FP8 {gpu.fp8}, {verified.options.numerics} numerics"
    return f"compared {' and '.join(parts) or 'nothing'}; {settings}"
