"""Turning the bitcode that ships into PTX, so that one executor runs both sides of a splice.

    amdgcn bitcode ─rewrite→ NVPTX IR ─link shims, inline, generate code→ PTX ─merge→ a runnable spliced module

The shims, which say what each AMD intrinsic does, are in `splicer/retarget/shims`.
"""

from splicer.retarget.merge import merge
from splicer.retarget.translate import Flavor, Retargeted, retarget

__all__ = ["Flavor", "Retargeted", "merge", "retarget"]
