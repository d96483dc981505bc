from typing import TYPE_CHECKING

from splicer.cli import batch
from splicer.cli.batch import All, EntryVariant, Output, Recipes, Targets, WatchFlag, Workers
from splicer.cli.check import show_rewrites
from splicer.cli.options import Accuracy, Arithmetic, Fp8, Html, LaunchPath, Zluda
from splicer.cli.output import Json, console, say, table

if TYPE_CHECKING:
    from splicer.api.jobs import BuildJob, Done

_COLUMNS = {
    "words_in": ">in",
    "words_out": ">out",
    "mma": ">mma",
    "wmma": ">WMMA",
    "instructions": ">instructions",
    "cycles": ">cycles",
    "lds_permutes": ">LDS permutes",
    "vgprs": ">VGPRs",
    "scratch_bytes": ">scratch",
    "lds_bytes": ">LDS",
}


def build(
    recipes: Recipes = None,
    all_recipes: All = False,
    targets: Targets = None,
    fp8: Fp8 = None,
    accuracy: Accuracy = False,
    arithmetic: Arithmetic = None,
    zluda: Zluda = None,
    entry: EntryVariant = None,
    launch: LaunchPath = None,
    output: Output = None,
    html: Html = None,
    workers: Workers = None,
    watch: WatchFlag = False,
    as_json: Json = False,
) -> None:
    """Write the spliced PTX and its bitcode, and report each cut's cost in AMD machine code."""
    from splicer.api.batch import Request
    from splicer.api.options import BuildOptions

    request = Request(
        recipes=recipes or (),
        targets=targets or (),
        options=BuildOptions(fp8=fp8, accuracy=accuracy, zluda=zluda, arithmetic=arithmetic),
        all_recipes=all_recipes,
        entry=entry,
        output=output,
        launch=launch,
        html=html,
        workers=workers,
    )
    batch.run(request, _show, watch=watch, as_json=as_json)


def _show(job: "BuildJob", done: "Done", changes: str | None) -> None:
    report = done.result
    whence = " from the cache" if done.is_cached else ""
    written = f"wrote {job.folder}{whence}: {', '.join(report['files'])}, report.json"
    if shader := report.get("shader"):
        say(f"a shader for {report['target']}, FP8 {report['fp8']}; its line in rr.txt is\n  {shader['line']}")
        say(written)
        return
    show_rewrites(report["rewrites"])
    rows = table("cut", "lanes", *_COLUMNS.values())
    for cut in report["cuts"]:
        rows.add_row(
            cut["name"], cut["lanes"] or "-", *("-" if cut[key] is None else f"{cut[key]:,}" for key in _COLUMNS)
        )
    if final := report.get("final"):
        rows.add_row("final object", "-", *(f"{final[key]:,}" if key in final else "-" for key in _COLUMNS))
    if rows.row_count:
        console().print(rows)
        block = ", in blocks of {} x {} x {}".format(*report["block"]) if report["block"] else ""
        say(f"static counts for {report['target']}, FP8 {report['fp8']}{block}")
    if changes:
        say(changes)
    say(written)
    if not report["hsaco"] and not any(warning["code"] == "missing-library" for warning in report["warnings"]):
        say("no .hsaco: that needs --zluda, or a cut of the whole entry")
