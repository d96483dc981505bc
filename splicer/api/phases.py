"""`splice phases`: the matrix phases and products of a module's entries."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.analysis.origins import Origins
from splicer.analysis.phases import Dimensions, Phase
from splicer.analysis.products import find_products, gap_after
from splicer.analysis.traffic import traffic
from splicer.ptx import Function, read_module
from splicer.support.files import PathLike


@dataclass(frozen=True)
class Survey:
    entries: list[dict[str, Any]]

    def to_json(self) -> dict[str, object]:
        return {"entries": self.entries}


def phases(ptx: PathLike, *, entry: str | None = None) -> Survey:
    """Describe the phases of one entry, or of every entry."""
    module = read_module(Path(ptx))
    return Survey([_describe_entry(function) for function in ([module.entry(entry)] if entry else module.entries)])


def _describe_entry(function: Function) -> dict[str, Any]:
    kernel = Kernel(function)
    origins = Origins(kernel) if kernel.phases else None
    called = called_functions(function.module, function.body.instructions)
    by_number = sorted(kernel.phases, key=lambda phase: phase.index)
    return {
        "name": kernel.name,
        "lines": [function.span.line, function.span.last_line],
        "mma": kernel.mma_count,
        "called_mma": sum(Kernel(callee).mma_count for callee in called),
        "phases": [_describe_phase(kernel, phase, origins) for phase in by_number] if origins else [],
        "products": [
            {"phases": product.phases, "mma": product.mma, **_describe_dimensions(product.dimensions)}
            for product in (find_products(kernel, origins) if origins else [])
        ],
    }


def _describe_phase(kernel: Kernel, phase: Phase, origins: Origins) -> dict[str, Any]:
    gap = gap_after(kernel, phase)
    starts = [chain.mmas[0] for chain in phase.chains]
    operands = {"a": origins.of(phase.mmas, "a"), "b": origins.of(phase.mmas, "b"), "c": origins.of(starts, "c")}
    return {
        "index": phase.index,
        "lines": list(phase.lines),
        "mma": len(phase.mmas),
        "form": ", ".join(dict.fromkeys(instruction.form.text for instruction in phase.instructions)),
        **_describe_dimensions(phase.dimensions),
        "operands": {matrix: list(map(asdict, found)) for matrix, found in operands.items()},
        "after": {"instructions": len(gap.instructions), **traffic(gap.forms)},
    }


def _describe_dimensions(dimensions: Dimensions) -> dict[str, Any]:
    return {"m": dimensions.m, "n": dimensions.n, "k": dimensions.k, "dense": dimensions.is_dense}
