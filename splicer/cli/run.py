"""`splice run`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.options import Blocks, Entry, Fp8, Images, TargetGpu, keyword
from splicer.cli.output import Json, finish, say, say_cost, show_diagnostics, working
from splicer.cli.stages import show_findings, show_verdict
from splicer.support.gpus import DEFAULT_GPU

if TYPE_CHECKING:
    from splicer.api.run import Ran


def run(
    ptx: Annotated[Path, typer.Argument(metavar="KERNEL", help="A PTX file, or an AMD code object (.hsaco).")],
    launch: Annotated[Path, typer.Option("--launch", help="A launch file, a folder of them, or d4r's capture.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for each buffer's and image's bytes.")],
    numerics: Annotated[str, typer.Option(callback=keyword, help="amd, or hopper to round as an H100 does.")] = "amd",
    target: TargetGpu = DEFAULT_GPU,
    fp8: Fp8 = None,
    device: Annotated[str, typer.Option(callback=keyword, help="cpu, hip for an AMD GPU, or cuda.")] = "cpu",
    checks: Annotated[bool, typer.Option("--checks", help="Warn of shared-memory races and unset values.")] = False,
    entry: Entry = None,
    blocks: Blocks = None,
    images: Images = None,
    step_limit: Annotated[int | None, typer.Option(min=1, help="The most warp instructions in one block.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, max=1024, help="The default is one for each core.")] = None,
    as_json: Json = False,
) -> None:
    """Run a kernel, and write the final bytes of its buffers and images."""
    from splicer.api.run import run
    from splicer.launch.blocks import parse_blocks
    from splicer.launch.capture import with_images
    from splicer.run.interface import DEFAULT_STEP_LIMIT

    with working(f"running {ptx.name}"):
        result = run(
            ptx,
            with_images(launch, images) or launch,
            output,
            numerics=numerics,
            device=device,
            checks=checks,
            blocks=None if blocks is None else parse_blocks(blocks),
            step_limit=step_limit or DEFAULT_STEP_LIMIT,
            threads=threads,
            target=target,
            fp8=fp8,
            entry=entry,
        )
    finish(result, as_json, _show, result.exit_code)


def _show(result: "Ran") -> None:
    from splicer.run import device_named

    outcome = result.outcome
    show_diagnostics(result.warnings, "warning")
    for assumption in result.assumptions:
        say(f"assumed: {assumption}", "dim")
    if result.verdict:
        say(f"ran {result.launch.entry}: {result.verdict.timing}")
    elif outcome.cost:
        say(f"ran {result.launch.entry} in {outcome.seconds:.2f} s, as machine code for {result.options.gpu.name}")
        say_cost(outcome.cost.to_json())
    elif device_named(result.options.device).can_count:
        work = f"{outcome.thread_instructions:,} thread-instructions, {result.options.numerics} numerics"
        if result.gpu:
            work += f" for {result.gpu.name}, FP8 {result.gpu.fp8}"
        say(f"ran {result.launch.entry} in {outcome.seconds:.2f} s: {work}")
    else:
        say(f"ran {result.launch.entry} in {outcome.seconds * 1e3:.2f} ms on {outcome.device}")
    for path in result.files.values():
        say(f"wrote {path}", "green")
    if verdict := result.verdict:
        show_findings(replace(verdict, assumptions=[]))  # those are shown above
        show_verdict(verdict, f"compared {verdict.compared_bytes:,} bytes with the CPU's result")
