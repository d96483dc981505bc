"""How `check` and `build` show what each rewrite did."""

from collections import Counter
from typing import TYPE_CHECKING

from splicer.cli.output import say

if TYPE_CHECKING:
    from splicer.plan import Plan

_MOST_LEFT = 8


def show_rewrites(plan: "Plan") -> None:
    for rewrite in plan.rewrites:
        others = {"in native cuts": rewrite.in_cuts, "in other functions": len(rewrite.matches) - len(rewrite.own)}
        more = "".join(f"; {count} more {where}" for where, count in others.items() if count)
        say(f"rewrite {rewrite.spec.use}: {len(rewrite.own)} matched, {len(rewrite.left)} left{more}", "bold")
        for form, count in Counter(match.instruction.form for match in rewrite.own).items():
            say(f"  {count:>5}  {form}")
        for left in rewrite.left[:_MOST_LEFT]:
            say(f"  left `{left.instruction.form}` on line {left.instruction.line}: {left.reason}")
        if len(rewrite.left) > _MOST_LEFT:
            say(f"  and {len(rewrite.left) - _MOST_LEFT} more, which --json lists")
