"""`splice port`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splicer.cli.batch import Workers, changes_text, status_style
from splicer.cli.options import Accuracy, Arithmetic, Fp8, TargetGpu, Zluda
from splicer.cli.output import Json, console, finish, say, show_diagnostics, show_message, table
from splicer.support.arithmetic import DEFAULT_PSNR
from splicer.support.gpus import DEFAULT_GPU

if TYPE_CHECKING:
    from splicer.api.port.results import Ported, PortedKernel

_STYLES = {"liftable": "green", "uncaptured": "yellow"}


def port(
    binary: Annotated[Path, typer.Argument(metavar="BINARY", help="A DLL, an ELF library, a fatbin or a wheel.")],
    capture: Annotated[
        Path | None,
        typer.Option("--capture", metavar="DIR", help="d4r's capture of a frame, or a folder of launch files."),
    ] = None,
    to: Annotated[
        Path | None, typer.Option("--to", metavar="NATIVE_DIR", help="Install the kernels that pass here.")
    ] = None,
    target: TargetGpu = DEFAULT_GPU,
    arithmetic: Arithmetic = None,
    psnr: Annotated[
        float, typer.Option("--psnr", metavar="DB", help="The least that a relaxed kernel's outputs may have.")
    ] = DEFAULT_PSNR,
    fp8: Fp8 = None,
    accuracy: Accuracy = False,
    zluda: Zluda = None,
    entry: Annotated[str | None, typer.Option("--entry", help="Only the entries that match this pattern.")] = None,
    member: Annotated[str | None, typer.Option("--member", help="In a wheel, only the files that match.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Default: ported/BINARY.")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Lift every matrix kernel of a binary, verify each on a capture, and install those that pass."""
    from splicer.api.options import BuildOptions
    from splicer.api.port.options import PortOptions
    from splicer.api.port.pipeline import port

    build_options = BuildOptions(target, fp8, accuracy, zluda, arithmetic)
    options = PortOptions(output, entry, member, psnr, workers)
    with _progress(binary) as progress:
        ported = port(binary, capture, to, build_options, options, progress=progress)
    finish(ported, as_json, _show, ported.exit_code)


@contextmanager
def _progress(binary: Path) -> Iterator[Callable[["Ported"], None]]:
    """A line on standard error for each kernel as it ends, and on a terminal a live one below them."""
    from rich.text import Text

    told: set[str] = set()
    errors = console(errors=True)
    status = errors.status(Text(f"extracting {binary}"))

    def tell(ported: "Ported") -> None:
        total = len(ported.kernels)
        for kernel in ported.kernels:
            if not kernel.is_pending and kernel.found.name not in told:
                told.add(kernel.found.name)
                errors.print(f"[{len(told)}/{total}] {kernel.found.name}: {kernel.status}", soft_wrap=True)
        waiting = [kernel.found.name for kernel in ported.kernels if kernel.is_pending]
        status.update(Text(f"porting [{len(told)}/{total}] {', '.join(waiting)}", no_wrap=True, overflow="ellipsis"))

    if sys.stderr.isatty():
        with status:
            yield tell
    else:
        yield tell


def _show(ported: "Ported") -> None:
    for kernel in ported.kernels:
        _show_messages(kernel)
    show_diagnostics(ported.warnings, "warning")
    if ported.kernels:
        _show_table(ported)
    for kernel in ported.kernels:
        if kernel.reason and kernel.status != "liftable":
            say(f"{kernel.found.name}: {kernel.reason}")
        if kernel.changes:
            say(f"{kernel.found.name}: {changes_text(kernel.changes)}")
    if any(kernel.status == "refused" and not kernel.written for kernel in ported.kernels):
        say("to port part of a refused kernel, put a recipe from `splice new` in ./recipes, and give --zluda")
    counts = ", ".join(f"{count} {status}" for status, count in ported.counts.items()) or "no kernel"
    say(f"{counts}; {_outcome(ported)}", "bold")
    page = f"kept {ported.page}, which is of a run with --capture" if ported.keeps_page else f"wrote {ported.page}"
    say(page + (f"; the recipes are in {ported.recipes}" if ported.recipes.is_dir() else ""))


def _show_messages(kernel: "PortedKernel") -> None:
    """Errors whole, and of each warning one line. The page has the rest."""
    messages = kernel.done.messages if kernel.done else []
    if messages or kernel.warnings:
        console(errors=True).print(f"{kernel.found.name}:", style="bold", soft_wrap=True)
    for severity, text in messages:
        show_message(text.partition("\n")[0] if severity == "warning" else text, severity)
    show_diagnostics(kernel.warnings, "warning")


def _show_table(ported: "Ported") -> None:
    from rich.text import Text

    has_run = any(kernel.verdict for kernel in ported.kernels)
    rows = table("kernel", ">mma", "recipe", "result", *(("verified on", ">cycles", "installed") if has_run else ()))
    for kernel in ported.kernels:
        result = Text(kernel.status, _STYLES.get(kernel.status) or status_style(kernel.status))
        cycles = f"{kernel.grid_cycles:,}" if kernel.grid_cycles else "-"
        run = (kernel.coverage or "-", cycles, "yes" if kernel.file else "no") if has_run else ()
        rows.add_row(kernel.found.name, f"{kernel.found.mma:,}", "yours" if kernel.written else "whole", result, *run)
    console().print(rows)


def _outcome(ported: "Ported") -> str:
    if ported.capture is None:
        return "nothing is verified or installed without --capture"
    if ported.to is None:
        return "nothing is installed without --to"
    return f"{sum(kernel.file is not None for kernel in ported.kernels)} installed in {ported.to}"
