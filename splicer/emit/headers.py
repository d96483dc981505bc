"""The header set that generated and hand-written bodies share."""

from splicer.support.bundled import TEMPLATES
from splicer.support.gpus import Gpu

INCLUDE_FOLDER = TEMPLATES / "include"


def generated_headers(gpu: Gpu) -> dict[str, str]:
    return {}
