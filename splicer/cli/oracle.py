from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import (
    Accuracy,
    Blocks,
    Entry,
    Fp8,
    Html,
    Images,
    LaunchPath,
    RecipeName,
    TargetGpu,
    Zluda,
    keyword,
)
from splicer.cli.output import Json, finish, say, working
from splicer.cli.stages import Npz, show_findings, show_stages, show_verdict
from splicer.support.gpus import DEFAULT_GPU

if TYPE_CHECKING:
    from splicer.api.oracle import Oracle

Stages = Annotated[
    list[str] | None,
    typer.Option("--stage", metavar="NAME", help="A stage or a pattern, such as p8 or 'p8*'. Default: every result."),
]
DeviceName = Annotated[
    str, typer.Option("--device", callback=keyword, help="cpu; cuda; or amd, to emit builds for the recipe's [probe].")
]
VisitsKept = Annotated[int | None, typer.Option("--visits", help="How many visits to keep of a stage in a loop.")]


def oracle(
    recipe: RecipeName,
    stage: Stages = None,
    target: TargetGpu = DEFAULT_GPU,
    fp8: Fp8 = None,
    accuracy: Accuracy = False,
    zluda: Zluda = None,
    entry: Entry = None,
    launch: LaunchPath = None,
    images: Images = None,
    blocks: Blocks = None,
    device: DeviceName = "cpu",
    numerics: Annotated[str, typer.Option("--numerics", callback=keyword, help="amd or hopper.")] = "amd",
    visits: VisitsKept = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="Keep both builds.")] = None,
    npz: Npz = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Probe the original and the splice at the same stages, and report the first stage that differs."""
    from splicer.api import oracle as api
    from splicer.api.build import BuildOptions
    from splicer.launch.blocks import parse_blocks
    from splicer.launch.capture import with_images

    chosen = None if blocks is None else parse_blocks(blocks)
    options = (
        BuildOptions(target, fp8, accuracy, zluda),
        api.OracleOptions(stage or (), chosen, device, numerics, visits),
    )
    with working(f"probing {recipe}"):
        found = api.oracle(
            recipe, output, *options, launch=with_images(launch, images), entry=entry, npz=npz, html=html
        )
    finish(found, as_json, _show, found.exit_code)


def _show(found: "Oracle") -> None:
    verdict = found.verdict
    probes = found.pair.probes
    say(found.pair.probing.plan.origin.describe())
    for comparison in verdict.comparisons:
        say(f"ran {comparison}")
    if found.stages:
        show_stages(found.stages)
    show_findings(verdict)
    if found.folder:
        say(f"wrote {found.folder / 'original'} and {found.folder / 'spliced'}")
    if probes.place.is_own:
        stages = [stage for stage in found.stages.stages if stage.compared] if found.stages else []
        show_verdict(
            verdict,
            f"compared {len(stages)} stages in {verdict.register_bytes:,} bytes, and the outputs"
            if stages
            else "compared no stage",
        )
        return
    say(f"the probes write {probes.layout.size:,} bytes from byte {probes.place.start:,} of `{probes.place.buffer}`")
    say(f"a rehearsal on the CPU was {verdict.name}; nothing has run on an AMD GPU")
    if not found.pair.builds[0].code_object:
        say("no .hsaco: that needs --zluda")
    say(f"run and dump each build, then: splice compare ORIGINAL_DUMP SPLICED_DUMP --oracle {found.folder}")
