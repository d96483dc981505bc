"""A recipe and its module become a checked plan, or problems."""

from splicer.plan.cut import Cut, Facts
from splicer.plan.plan import Plan, ZludaSetup
from splicer.plan.planner import for_zluda, make_plan
from splicer.plan.signature import Signature, Slot

__all__ = ["Cut", "Facts", "Plan", "Signature", "Slot", "ZludaSetup", "for_zluda", "make_plan"]
