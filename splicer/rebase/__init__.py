"""Carrying a recipe to another build of its kernel."""

from splicer.rebase.carry import Moved, carry
from splicer.rebase.document import rewritten

__all__ = ["Moved", "carry", "rewritten"]
