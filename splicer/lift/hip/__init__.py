"""The printer, which is all of the lifter that knows C++. `spelling` gives each operation, and `listing` each block."""

from splicer.ir.graph import Preparation, Program
from splicer.lift.hip.listing import make_listing
from splicer.lift.hip.spelling import array_name, callee_name
from splicer.plan import Cut, exports
from splicer.support.file_names import prep_source_name
from splicer.support.templates import render


def print_hip(program: Program, cut: Cut, lanes: str) -> str:
    """A called function becomes a lambda in the body, with one array for its arguments and one for its results."""
    return render(
        "hip/body.hip.j2",
        cut=cut,
        lanes=lanes,
        program=program,
        listings={graph: make_listing(graph) for graph in (program.body, *(each.graph for each in program.callees))},
        array_name=array_name,
        callee_name=callee_name,
        prep_file=prep_source_name(cut.name),
        symbols=_symbols(cut),
    )


def print_prep(preparation: Preparation, cut: Cut) -> str:
    return render(
        "hip/prep.hip.j2",
        cut=cut,
        preparation=preparation,
        listing=make_listing(preparation.graph),
        parameters=list(cut.range.kernel.function.parameter_offsets),
        symbols=_symbols(cut),
        threads=exports.PREP_THREADS,
    )


def _symbols(cut: Cut) -> dict[str, str]:
    entry = cut.range.kernel.name
    return {"prep": exports.prep_name(entry), "weights": exports.weights_name(entry), "blocks": exports.PREP_BLOCKS}
