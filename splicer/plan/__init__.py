"""A recipe and its module become a checked plan, or problems."""

from splicer.plan.cut import Cut, Facts
from splicer.plan.plan import Plan
from splicer.plan.planner import make_plan
from splicer.plan.signature import Signature, Slot

__all__ = ["Cut", "Facts", "Plan", "Signature", "Slot", "make_plan"]
