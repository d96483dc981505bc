"""A function as a graph of values, each written once.

A block lists only its phis, effects, probes and jumps. Every other node floats: it belongs to a block, exists as long
as something uses it, and has no place in the block until `schedule` gives it one.
"""

from dataclasses import dataclass, field
from functools import cached_property

from splicer.analysis.kernel import Kernel
from splicer.analysis.uniformity import BlockShape
from splicer.ir.flow import ControlFlow
from splicer.ir.lane_tables import LaneNumbers
from splicer.ir.ops import Op, Type
from splicer.ir.ops.boundary import Constant
from splicer.ptx import Variable
from splicer.support.arithmetic import EXACT


@dataclass(frozen=True, slots=True)
class Known:
    """What the builder could tell of a value.

    A uniform value is the same in all of a warp's lanes. An invariant one derives from ids, constants and parameters;
    one with a `table`, from the lane's number alone. `bound` is the most that it can be, as an unsigned number.
    """

    is_uniform: bool = False
    is_invariant: bool = False
    table: LaneNumbers | None = None
    bound: int | None = None


@dataclass(eq=False, slots=True)
class Value:
    """Result `index` of a node. `name` is that of the register that held it, for people to read."""

    node: "Node" = field(repr=False)
    index: int
    type: Type
    known: Known = field(repr=False)
    name: str = ""

    @property
    def op(self) -> Op:
        return self.node.op

    @property
    def bits(self) -> int:
        return self.type.bits

    @property
    def constant(self) -> int | None:
        op = self.node.op
        return op.number if isinstance(op, Constant) else None


ValuePair = tuple[Value, Value]


@dataclass(eq=False, slots=True)
class Node:
    """`position` is that of the PTX statement it comes from.

    A read comes `after` the effect that last wrote its space.
    """

    op: Op
    arguments: tuple[Value, ...] = field(repr=False)
    block: "BasicBlock" = field(repr=False)
    position: int
    number: int
    results: tuple[Value, ...] = field(default=(), repr=False)
    after: "Node | None" = field(default=None, repr=False)


@dataclass(frozen=True)
class Jump:
    """Taken if its condition holds, or if it has none."""

    condition: Value | None
    target: "BasicBlock"


@dataclass(eq=False)
class BasicBlock:
    """`index` is its place in the source. It `is_convergent` if all the lanes that a warp has run it together."""

    index: int
    position: int
    is_convergent: bool
    predecessors: list["BasicBlock"] = field(default_factory=list, repr=False)
    successors: list["BasicBlock"] = field(default_factory=list, repr=False)
    phis: list[Node] = field(default_factory=list, repr=False)
    effects: list[Node] = field(default_factory=list, repr=False)
    probes: list[Node] = field(default_factory=list, repr=False)
    jumps: list[Jump] = field(default_factory=list, repr=False)
    order: list[Node] | None = field(default=None, repr=False)  # once scheduled: all but its phis and the constants


@dataclass(eq=False)
class Graph:
    """`blocks` are the reachable ones, the entry first and each before its successors except along back edges.

    `tile_form` holds the pairs that are to be computed in tile form, from when they are chosen until they are placed.
    `shape` is the block's, if the code may rely on it. Where a prep kernel is allowed, `parameters` gives the number of
    the kernel's parameter that each address is of.
    """

    code: Kernel
    blocks: list[BasicBlock]
    exit: BasicBlock
    are_lanes_renamed: bool = False
    arithmetic: str = EXACT
    is_whole_kernel: bool = False  # so its float modes are its own to choose
    flushes_f32: bool = False
    shape: BlockShape | None = None
    parameters: dict[Value, int] = field(default_factory=dict)
    preparation: "Preparation | None" = None
    tile_form: dict[ValuePair, list[ValuePair]] = field(default_factory=dict)
    nodes_made: int = 0

    @property
    def entry(self) -> BasicBlock:
        return self.blocks[0]

    @cached_property
    def flow(self) -> ControlFlow[BasicBlock]:
        """A pass that changes the blocks or their edges must delete this."""
        return ControlFlow(self.blocks, self.exit)


@dataclass(frozen=True)
class Preparation:
    """A kernel that runs first, in so many blocks, and fills a buffer of `size` bytes."""

    graph: Graph
    size: int
    blocks: int


@dataclass(frozen=True)
class Callee:
    """A function that the body calls. `number` is its place in the module."""

    number: int
    graph: Graph
    words_in: int
    words_out: int
    arrays: dict[int, Variable]


@dataclass(frozen=True)
class Program:
    """A cut's body, after the functions that it calls."""

    name: str
    body: Graph
    callees: list[Callee]

    @property
    def graphs(self) -> list[Graph]:
        graphs = [*(callee.graph for callee in self.callees), self.body]
        return [*graphs, self.body.preparation.graph] if self.body.preparation else graphs
