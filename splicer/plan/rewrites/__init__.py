"""Instruction rewrites: which statements each one takes, and what stands in for them."""

from splicer.plan.rewrites.matching import match_rewrites, rewrite_problems, rewrite_warnings
from splicer.plan.rewrites.model import Call, Expansion, Left, Match, Rewrite
from splicer.plan.rewrites.rules import FLOAT_MODES, UPSTREAM, is_refused_upstream

__all__ = [
    "FLOAT_MODES",
    "UPSTREAM",
    "Call",
    "Expansion",
    "Left",
    "Match",
    "Rewrite",
    "is_refused_upstream",
    "match_rewrites",
    "rewrite_problems",
    "rewrite_warnings",
]
