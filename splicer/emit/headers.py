"""The header set that generated and hand-written bodies share."""

from splicer.numerics.fragments import renaming
from splicer.support.bundled import TEMPLATES
from splicer.support.gpus import Gpu
from splicer.support.templates import render

INCLUDE_FOLDER = TEMPLATES / "include"


def generated_headers(gpu: Gpu) -> dict[str, str]:
    """The one header of the set that depends on the target."""
    return {"splice_target.h": render("hip/target.h.j2", gpu=gpu, renaming=renaming(gpu.generation))}
