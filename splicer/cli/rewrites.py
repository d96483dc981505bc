"""How `check` and `build` show what each rewrite did."""

from collections.abc import Iterable
from typing import Any

from splicer.cli.output import say

_MOST_LEFT = 8


def show_rewrites(rewrites: Iterable[dict[str, Any]]) -> None:
    """From their JSON, which is all that a cached build has."""
    for rewrite in rewrites:
        left = rewrite["left"]
        others = {"in native cuts": rewrite["in_cuts"], "in other functions": rewrite["elsewhere"]}
        more = "".join(f"; {count} more {where}" for where, count in others.items() if count)
        say(f"rewrite {rewrite['use']}: {rewrite['matched']} matched, {len(left)} left{more}", "bold")
        for form, count in rewrite["forms"].items():
            say(f"  {count:>5}  {form}")
        for item in left[:_MOST_LEFT]:
            say("  left `{form}` on line {line}: {reason}".format(**item))
        if len(left) > _MOST_LEFT:
            say(f"  and {len(left) - _MOST_LEFT} more, which --json lists")
