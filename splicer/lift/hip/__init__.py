"""The printer, which is all of the lifter that knows C++. `spelling` gives each operation, and `listing` each block."""

from splicer.ir.graph import Program
from splicer.lift.hip.listing import make_listing
from splicer.lift.hip.spelling import array_name, callee_name
from splicer.plan import Cut
from splicer.support.templates import render


def print_hip(program: Program, cut: Cut, lanes: str) -> str:
    """A called function becomes a lambda in the body, with one array for its arguments and one for its results."""
    return render(
        "hip/body.hip.j2",
        cut=cut,
        lanes=lanes,
        program=program,
        listings={graph: make_listing(graph) for graph in program.graphs},
        array_name=array_name,
        callee_name=callee_name,
    )
