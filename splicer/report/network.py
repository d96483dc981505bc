"""The page of a whole port. It is made from the JSON alone, so that an unchanged run imports no compiler."""

from collections.abc import Mapping
from typing import Any

from splicer import __version__
from splicer.support.templates import render


def network_page(ported: Mapping[str, Any]) -> bytes:
    kernels = ported["kernels"]
    cycles = {kernel["name"]: kernel["grid_cycles"] for kernel in kernels if kernel["cost"]}
    page = render("report/network.html.j2", version=__version__, ported=ported, kernels=kernels, cycles=cycles)
    return page.encode("utf-8", "replace")
