"""What `build` and `verify` share: many recipes and targets, progress, the closing table, and `--watch`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from splicer.cli.options import recipe_names
from splicer.cli.output import console, print_json, say, show_diagnostics, show_message, table
from splicer.cli.streams import output_failure
from splicer.support.errors import Exit
from splicer.support.gpus import GPU_NAMES

if TYPE_CHECKING:
    from splicer.api.batch import Batch, BatchRow, Request
    from splicer.api.changes import CostChange
    from splicer.api.jobs import BuildJob, Done

Recipes = Annotated[
    list[str] | None,
    typer.Argument(metavar="RECIPE...", help="Recipes' paths, or layers' names.", autocompletion=recipe_names),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target",
        envvar="D4R_GPU_ARCH",
        help="The AMD GPU, by default gfx1201. Repeat it for several.",
        autocompletion=lambda: list(GPU_NAMES),
    ),
]
All = Annotated[bool, typer.Option("--all", help="Every recipe in ./recipes, and each bundled one that has a kernel.")]
EntryVariant = Annotated[str | None, typer.Option("--entry", help="Only the variants that match this name or pattern.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="DIR", help="Default: build/RECIPE. Several go to DIR/RECIPE/TARGET."),
]
Workers = Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="How many at once. Default: one a core.")]
WatchFlag = Annotated[bool, typer.Option("--watch", help="Run again whenever an input is saved, until Ctrl-C.")]

ShowOne = Callable[["BuildJob", "Done", str | None], None]  # the last says what has changed since the last build
_STYLES = {
    "built": "green",
    "identical": "bold green",
    "within-tolerance": "green",
    "inconclusive": "bold yellow",
    "skipped": "dim",
}
_COSTS = {"wmma": ">WMMA", "instructions": ">instructions", "vgprs": ">VGPRs", "scratch_bytes": ">scratch"}
_CHANGED = {"vgprs": "VGPRs", "scratch_bytes": "scratch"}


def status_style(status: str) -> str:
    return _STYLES.get(status, "bold red")


def run(request: "Request", show_one: ShowOne, *, watch: bool, as_json: bool) -> NoReturn:
    from splicer.api import batch as api
    from splicer.api.watch import watch as watch_batch

    def run_once(request: "Request") -> "Batch":
        with _progress("verifying" if request.verify else "building") as update:
            return api.run_batch(request, update)

    code = Exit.DONE
    with suppress(*[KeyboardInterrupt] * watch):
        for batch in watch_batch(request, run_once) if watch else [run_once(request)]:
            code = batch.exit_code
            if as_json:
                print_json(batch.to_json())
            else:
                _show(batch, request, show_one)
            if output_failure():  # nobody would see another round
                break
            if watch:
                console(errors=True).print("watching for changes; Ctrl-C stops\n", style="dim")
    raise typer.Exit(code)


@contextmanager
def _progress(verb: str) -> Iterator[Callable[["Batch"], None]]:
    """A live line on a terminal. In a pipe, a line on standard error for each of several jobs as it ends."""
    if sys.stderr.isatty():
        with console(errors=True).status(verb) as status:
            yield lambda batch: status.update(_state(verb, batch))
        return
    told: set[int] = set()

    def tell(batch: "Batch") -> None:
        for index, row in enumerate(batch.rows):
            if row.done and index not in told and not batch.is_single:
                told.add(index)
                console(errors=True).print(f"[{len(told)}/{len(batch.rows)}] {_title(row)}: {row.status}")

    yield tell


def _state(verb: str, batch: "Batch") -> Any:
    from rich.text import Text

    waiting = [_title(row) for row in batch.rows if not row.done]
    count = "" if batch.is_single else f" [{len(batch.rows) - len(waiting)}/{len(batch.rows)}]"
    return Text(f"{verb}{count} {', '.join(waiting)}", no_wrap=True, overflow="ellipsis")


def _show(batch: "Batch", request: "Request", show_one: ShowOne) -> None:
    for row in batch.rows:
        job = row.job
        done = row.done
        if done is None or row.is_skipped:
            continue
        if batch.is_single and job and done.report:
            say(job.kernel.describe())
        elif done.messages and not batch.is_single:
            console(errors=True).print(f"{_title(row)}:", style="bold")
        for severity, text in done.messages:
            show_message(text, severity)
        if batch.is_single and job and done.report:
            show_one(job, done, changes_text(row.changes))
    show_diagnostics(batch.backups, "warning")
    if not batch.is_single:
        _show_table(batch, is_verified=request.verify is not None)
        for row in batch.rows:
            if row.changes:
                say(f"{_title(row)}: {changes_text(row.changes)}")
    if request.html and (not batch.is_single or (batch.rows[0].done and batch.rows[0].done.report)):
        say(f"wrote {request.html}")


def changes_text(changes: "list[CostChange] | None") -> str | None:
    if changes is None:
        return None
    if not changes:
        return "since the last build: no change in cycles, VGPRs or scratch"
    lines = ["since the last build:"]
    for name, its_changes in groupby(changes, lambda change: change.of):
        lines.append(f"  {name}: {', '.join(map(_change_text, its_changes))}")
    return "\n".join(lines)


def _change_text(change: "CostChange") -> str:
    title = _CHANGED.get(change.key, change.key)
    if isinstance(change.before, str) or isinstance(change.after, str):
        return f"{title} {change.before} -> {change.after}"
    return f"{title} {change.before:,} -> {change.after:,} ({change.after - change.before:+,})"


def _show_table(batch: "Batch", *, is_verified: bool) -> None:
    from rich.text import Text

    executed = ["level", ">modelled cycles"] if is_verified else []
    rows = table("recipe", "target", "kernel", "result", *executed, *_COSTS.values(), ">time", "folder, or why not")
    for row in batch.rows:
        job = row.job
        done = row.done
        report = done and done.report
        problem = done and not report and done.result["error"]["message"].partition("\n")[0]
        rows.add_row(
            row.name,
            job.options.target if job else "-",
            _whose_kernel(job),
            Text(row.status, status_style(row.status)),
            *(_executed(done.result if done else {}) if is_verified else ()),
            *(_total(report["cuts"] if report else [], key) for key in _COSTS),
            _time_taken(done) if job and done else "-",
            problem or (str(job.folder) if job else ""),
        )
    console().print(rows)
    say(", ".join(f"{count} {status}" for status, count in batch.counts.items()), "bold")


def _whose_kernel(job: "BuildJob | None") -> str:
    if job is None:
        return "-"
    return "our sample" if job.kernel.is_sample else "yours"


def _time_taken(done: "Done") -> str:
    return "cached" if done.is_cached else f"{done.seconds:.1f} s"


def _executed(verdict: dict[str, Any]) -> tuple[str, str]:
    cost = verdict.get("cost")
    return verdict.get("level") or "-", f"{cost['cycles']:,}" if cost else "-"


def _total(cuts: list[dict[str, Any]], key: str) -> str:
    """Cuts run one after another, so their instructions add up and their registers do not."""
    values = [cut[key] for cut in cuts if cut[key] is not None]
    return f"{(max if key in ('vgprs', 'scratch_bytes') else sum)(values):,}" if values else "-"


def _title(row: "BatchRow") -> str:
    return f"{row.name} for {row.job.options.target}" if row.job else row.name
