"""Turning the bitcode that ships into PTX, so that one executor runs both sides of a splice.

    amdgcn bitcode ─rewrite→ NVPTX IR ─link shims, inline, generate code→ PTX ─merge→ a runnable spliced module

pipeline   bitcode in, PTX out, through the cache
rewrite    the edits that make amdgcn IR NVPTX IR
generate   the steps that need LLVM, in a child process
merge      linking the result into the spliced module
shims/     what each AMD intrinsic does
"""

from splicer.retarget.generate import Retargeted
from splicer.retarget.merge import merge
from splicer.retarget.pipeline import Flavor, retarget

__all__ = ["Flavor", "Retargeted", "merge", "retarget"]
