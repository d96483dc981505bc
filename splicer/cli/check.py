from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from splicer.cli.options import Accuracy, Entry, LaunchPath, RecipeName, Zluda
from splicer.cli.output import Json, finish, say, show_diagnostics
from splicer.support.errors import Exit

if TYPE_CHECKING:
    from splicer.api.check import Checked
    from splicer.plan import Cut

_MOST_PROBLEMS = 12
_MOST_LEFT = 8


def check(
    recipe: RecipeName,
    entry: Entry = None,
    accuracy: Accuracy = False,
    zluda: Zluda = None,
    launch: LaunchPath = None,
    as_json: Json = False,
) -> None:
    """Check that a recipe's cuts are safe, and show what crosses them."""
    from splicer.api import check as api
    from splicer.api.options import BuildOptions

    checked = api.check(recipe, BuildOptions(accuracy=accuracy, zluda=zluda), entry=entry, launch=launch)
    finish(checked, as_json, show_checked, Exit.DONE if checked.ok else Exit.FAILED)


def show_checked(checked: "Checked") -> None:
    plan = checked.plan
    say(plan.origin.describe())
    for cut in plan.cuts:
        _show_cut(cut)
    show_rewrites(rewrite.to_json() for rewrite in plan.rewrites)
    show_diagnostics(checked.warnings, "warning")
    show_diagnostics(plan.problems[:_MOST_PROBLEMS], "error")
    if checked.ok:
        say("safe", "bold green")
    else:
        more = f"; the first {_MOST_PROBLEMS} are shown" if len(plan.problems) > _MOST_PROBLEMS else ""
        noun = "problems" if len(plan.problems) > 1 else "problem"
        say(f"unsafe: {len(plan.problems)} {noun}{more}", "bold red")


def _show_cut(cut: "Cut") -> None:
    from splicer.analysis.traffic import side_effects
    from splicer.recipe.registers import as_runs

    span = cut.range
    phases = cut.range.phase_numbers
    held = f", phases {phases[0]} to {phases[1]}, {span.mma_count} mma" if phases else ""
    say("cut {}: lines {} to {}{}".format(cut.name, *span.lines, held), "bold")
    if cut.widened_from:
        say("  widened from lines {} to {}, to the smallest safe range".format(*cut.widened_from))
    for title, registers in (("live-in", span.live_in), ("live-out", span.live_out)):
        say(f"  {title} ({len(registers)}): {' '.join(as_runs(map(str, registers)))}".rstrip())
    effects = [f"{count} {kind.replace('_', ' ')}" for kind, count in side_effects(span.forms).items()]
    say(f"  takes with it: {', '.join(effects) or 'no stores, barriers or shared traffic'}")


def show_rewrites(rewrites: Iterable[dict[str, Any]]) -> None:
    """From their JSON, which is all that a cached build has."""
    for rewrite in rewrites:
        left = rewrite["left"]
        others = {"in native cuts": rewrite["in_cuts"], "in other functions": rewrite["elsewhere"]}
        more = "".join(f"; {count} more {where}" for where, count in others.items() if count)
        implied = " (implied)" if rewrite.get("implied") else ""
        say(f"rewrite {rewrite['use']}{implied}: {rewrite['matched']} matched, {len(left)} left{more}", "bold")
        for form, count in rewrite["forms"].items():
            say(f"  {count:>5}  {form}")
        for item in left[:_MOST_LEFT]:
            say("  left `{form}` on line {line}: {reason}".format(**item))
        if len(left) > _MOST_LEFT:
            say(f"  and {len(left) - _MOST_LEFT} more, which --json lists")
