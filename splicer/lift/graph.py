"""A range as a graph of values, each written once.

The lifter makes two. In the first, every value is as NVIDIA's lane holds it. In the second, values stand where the
hardware wants them, and mma have become tiles.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from splicer.analysis.flow import Block, Flow

Table = tuple[int, ...]  # one number for each lane
TYPE_WIDTHS = {"bool": 1, "u8": 8, "u16": 16, "u32": 32, "u64": 64}


class Kind(Enum):
    CONSTANT = auto()
    INPUT = auto()  # an argument word or an id
    PURE = auto()  # depends on its arguments in this lane alone
    LOAD = auto()  # of one word, which any lane may fetch for any other
    READ = auto()  # any other look at memory
    SHUFFLE = auto()  # by a pattern that is known now
    TRANSPOSE = auto()  # movmatrix
    WARP = auto()  # any other look at other lanes
    OPERAND = auto()  # words made ready for WMMA
    MMA = auto()
    EFFECT = auto()  # happens once, and in order
    PROBE = auto()  # reports a stage, and is compiled away unless asked for
    PHI = auto()


_NEVER_SHARED = (Kind.EFFECT, Kind.PROBE, Kind.PHI, Kind.MMA)
_SHARED_ACROSS_BLOCKS = (Kind.CONSTANT, Kind.INPUT, Kind.PURE, Kind.OPERAND)


@dataclass(eq=False, slots=True)
class Value:
    """An invariant value derives from ids, constants and parameters; one with a `table` from the lane's number."""

    node: "Node" = field(repr=False)
    index: int
    type: str
    is_uniform: bool = False
    is_invariant: bool = False
    table: Table | None = field(default=None, repr=False)
    most: int | None = None  # a known upper bound, as an unsigned number
    name: str = ""

    @property
    def bits(self) -> int:
        return TYPE_WIDTHS[self.type]

    @property
    def constant(self) -> int | None:
        return self.table[0] if self.table and self.node.kind is Kind.CONSTANT else None


@dataclass(eq=False, slots=True)
class Node:
    """`text` is a C++ expression with {0}, {1} for the arguments. `data` is whatever else its kind needs."""

    kind: Kind
    text: str
    arguments: tuple[Value, ...] = field(repr=False)
    block: Block = field(repr=False)
    data: Hashable
    position: int  # of the PTX statement that it comes from
    number: int
    results: tuple[Value, ...] = field(default=(), repr=False)
    # The longest run of mma, and the last effect, that it follows in its block. Nodes alike in these are independent.
    depth: int = 0
    epoch: int = 0


@dataclass(frozen=True, slots=True)
class Access:
    """Of a LOAD or a READ. `epoch` counts the block's effects up to the last that may have written the space."""

    space: str
    epoch: int
    offsets: Table = ()
    align: int = field(default=4, compare=False)
    is_for_other_lanes: bool = False


@dataclass(frozen=True, slots=True)
class Writes:
    """Of an EFFECT: the spaces whose reads must not move across it."""

    spaces: frozenset[str]


@dataclass(eq=False)
class Region:
    """A block's contents but for the nodes that float. Each of `jumps` is taken if its condition holds, or is None."""

    phis: list[Node] = field(default_factory=list)
    effects: list[Node] = field(default_factory=list)
    probes: list[Node] = field(default_factory=list)
    jumps: list[tuple[Value | None, Block]] = field(default_factory=list)


class Graph:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.nodes: list[Node] = []
        self.regions = {block: Region() for block in flow.order}
        self._shared: dict[Hashable, list[Node]] = {}
        self._subtree = _subtrees(flow)

    def add(
        self,
        kind: Kind,
        text: str,
        arguments: Sequence[Value],
        types: Sequence[str],
        block: Block,
        position: int,
        data: Hashable = None,
    ) -> Node:
        """A new node, or an equal one that is already at hand in this block."""
        equals = []
        if kind not in _NEVER_SHARED:
            equals = self._shared.setdefault((kind, text, *arguments, *types, data), [])
        for node in equals:
            if node.block is block or (kind in _SHARED_ACROSS_BLOCKS and self.dominates(node.block, block)):
                return node
        node = Node(kind, text, tuple(arguments), block, data, position, len(self.nodes))
        node.results = tuple(Value(node, index, type_name) for index, type_name in enumerate(types))
        for source in (argument.node for argument in arguments if argument.node.block is block):
            node.depth, node.epoch = max(node.depth, source.depth), max(node.epoch, source.epoch)
        self.nodes.append(node)
        equals.append(node)
        return node

    def predecessors(self, block: Block) -> list[Block]:
        """In the order of a phi's arguments."""
        return [source for source in block.predecessors if source in self.regions]

    def dominates(self, upper: Block, lower: Block) -> bool:
        return self._subtree[lower].start in self._subtree[upper]


def _subtrees(flow: Flow) -> dict[Block, range]:
    """Numbers the dominator tree so that each block's descendants are one run."""
    size = dict.fromkeys(flow.order, 1)
    for block in reversed(flow.order[1:]):
        size[flow.dominator[block]] += size[block]
    runs, used = {flow.entry: range(size[flow.entry])}, {flow.entry: 1}
    for block in flow.order[1:]:
        parent = flow.dominator[block]
        start = runs[parent].start + used[parent]
        runs[block], used[block] = range(start, start + size[block]), 1
        used[parent] += size[block]
    return runs
