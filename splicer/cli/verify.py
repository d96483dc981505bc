from typing import TYPE_CHECKING, Annotated, Any

import typer

from splicer.cli import batch
from splicer.cli.batch import All, EntryVariant, Output, Recipes, Targets, WatchFlag, Workers
from splicer.cli.options import Accuracy, Arithmetic, Blocks, Fp8, Html, Images, LaunchPath, Zluda, keyword
from splicer.cli.output import Json, say, say_cost

if TYPE_CHECKING:
    from splicer.api.jobs import BuildJob, Done


def verify(
    recipes: Recipes = None,
    all_recipes: All = False,
    targets: Targets = None,
    fp8: Fp8 = None,
    accuracy: Accuracy = False,
    arithmetic: Arithmetic = None,
    zluda: Zluda = None,
    entry: EntryVariant = None,
    launch: LaunchPath = None,
    images: Images = None,
    numerics: Annotated[str, typer.Option("--numerics", callback=keyword, help="amd or hopper.")] = "amd",
    device: Annotated[
        str, typer.Option("--device", callback=keyword, help="cpu; or hip, cuda or vulkan, to run on a GPU as well.")
    ] = "cpu",
    blocks: Blocks = None,
    output: Output = None,
    html: Html = None,
    workers: Workers = None,
    watch: WatchFlag = False,
    as_json: Json = False,
) -> None:
    """Build, then run the original and the splice's machine code on the same inputs, and compare them exactly."""
    from splicer.api.batch import Request
    from splicer.api.options import BuildOptions
    from splicer.api.verify import VerifyOptions
    from splicer.launch.blocks import parse_blocks
    from splicer.launch.capture import with_images

    request = Request(
        recipes=recipes or (),
        targets=targets or (),
        options=BuildOptions(fp8=fp8, accuracy=accuracy, zluda=zluda, arithmetic=arithmetic),
        all_recipes=all_recipes,
        entry=entry,
        output=output,
        verify=VerifyOptions(numerics, device, None if blocks is None else parse_blocks(blocks)),
        launch=with_images(launch, images),
        html=html,
        workers=workers,
    )
    batch.run(request, _show, watch=watch, as_json=as_json)


def _show(job: "BuildJob", done: "Done", changes: str | None) -> None:
    verdict = done.result
    for comparison in verdict["comparisons"]:
        say(f"ran {comparison}")
    for assumption in verdict["assumptions"]:
        say(f"assumes: {assumption}", "dim")
    for distance in verdict["distances"]:
        say(distance["message"])
    if verdict["cost"]:
        say_cost(verdict["cost"])
    if changes:
        say(changes)
    if verdict["timing"]:
        say(verdict["timing"]["message"])
    summary = _summary(verdict)
    if done.is_cached:
        summary += "; from the cache"
    say(f"{verdict['verdict']}: {summary}", batch.status_style(verdict["verdict"]))


def _summary(verdict: dict[str, Any]) -> str:
    parts = []
    if verdict["memory_bytes"]:
        parts.append("{memory_bytes:,} bytes of memory ({written_bytes:,} written)".format(**verdict))
    if verdict["register_bytes"]:
        parts.append(f"{verdict['register_bytes']:,} bytes of live-outs at {sum(verdict['calls'].values()):,} calls")
    settings = "{target}, FP8 {fp8}, {numerics} numerics".format(**verdict)
    if verdict["level"]:
        settings += f", {verdict['level']} level"
    return f"compared {' and '.join(parts) or 'nothing'}; {settings}"
