"""Leave to a prep kernel the operands and seeds that every block would make alike. Needs `place`.

Such a value comes only from global loads at addresses that do not depend on the block. The prep kernel runs before each
launch, makes it once for each warp of a block, and stores each lane's words side by side. The kernel just loads them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import gcd, prod

from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Jump, Node, Preparation, Value
from splicer.ir.lane_tables import LANES
from splicer.ir.ops import LaneOp, Op, PureOp, SourceOp, Type
from splicer.ir.ops.boundary import GridId, KernelParameter, PreparedData, ThreadId
from splicer.ir.ops.matrices import Fp8Operand, OperandOfShare, RoundedOperand, SeedOf, ShareOf, SumsOfSeed, Wmma
from splicer.ir.ops.memory import LoadParameter, LoadWords, Store
from splicer.ir.uses import needed, replace_uses
from splicer.lift.independence import Condition, Independence
from splicer.plan.exports import PREP_THREADS
from splicer.support.gpus import Gpu

_LANE_BYTES = 16
_ROW_WORDS = _LANE_BYTES // 4
_ROW_BYTES = _LANE_BYTES * WARP_LANES  # four words of every lane
_WORDS_IN_A_TASK = 64


@dataclass(frozen=True)
class _Item:
    """The words that `op` makes of `arguments`, or with no `op` those themselves, wherever `conditions` hold."""

    op: Op | None
    arguments: tuple[Value, ...]
    conditions: tuple[Condition, ...]
    varies_with_warp: bool

    @property
    def words(self) -> int:
        return len(self.op.types()[1] if self.op else self.arguments)


def prepare_weights(graph: Graph, gpu: Gpu) -> None:
    if not graph.parameters or not graph.are_lanes_renamed:
        return
    nodes = needed(graph)
    independence = Independence(graph, nodes)
    users: dict[_Item, list[Node]] = {}
    for node in nodes:
        if item := _item_for(node, independence, gpu):
            users.setdefault(item, []).append(node)
    if not users:
        return
    layout = _PreparedLayout(list(users), graph.shape)
    graph.preparation = _PrepWriter(graph, layout).preparation()
    _load_prepared(graph, nodes, users, layout)


def _item_for(node: Node, independence: Independence, gpu: Gpu) -> _Item | None:
    match node.op:
        case Fp8Operand() if gpu.native_fp8:
            op: Op | None = None
            arguments = node.arguments
            if _are_neighbours(*arguments):
                return None
        case Fp8Operand() | RoundedOperand() as operand:
            op = ShareOf(operand)
            arguments = node.arguments
        case Wmma(takes_sums=False) as tile if tile.form.c == "f16":
            op = SeedOf(tile.form)
            arguments = node.arguments[2 * tile.steps :]
        case _:
            return None
    conditions = independence.conditions(node.block)
    if conditions is None or not independence.is_weight(arguments):
        return None
    tested = [condition.value for condition in conditions]
    return _Item(op, arguments, conditions, independence.varies_with_warp([*arguments, *tested]))


def _are_neighbours(first: Value, second: Value) -> bool:
    """Whether one load fetches both. WMMA takes neighbouring registers, so words that lie apart have to be moved."""
    if not isinstance(first.op, LoadWords) or not isinstance(second.op, LoadWords):
        return False
    return first.node.arguments == second.node.arguments and second.op.offset == first.op.offset + 4


class _PreparedLayout:
    """What all warps share comes first, and then each warp's own, all in rows."""

    def __init__(self, items: list[_Item], shape: BlockShape | None) -> None:
        self.warps = prod(shape) // WARP_LANES if shape else 1
        self.offsets: dict[_Item, list[int]] = {}  # of each word
        common = self._lay_out([item for item in items if not item.varies_with_warp], 0)
        self.warp_bytes = self._lay_out([item for item in items if item.varies_with_warp], common) - common
        self.size = common + self.warps * self.warp_bytes

    def address(self, build: GraphBuilder, warp: Value | None) -> Value:
        """Of this lane's words in the first row."""
        own = build.of_table(tuple(_LANE_BYTES * lane for lane in LANES))
        if warp:
            own = build.binary("add", own, build.binary("mul", warp, build.constant(self.warp_bytes)))
        return build.binary("add", build.source(PreparedData()), build.resize(own, Type.U64))

    def _lay_out(self, items: list[_Item], start: int) -> int:
        """Two items of two words share a row, and so a load."""
        taken = 0
        for item in items:
            taken += -taken % min(item.words, _ROW_WORDS)
            places = (divmod(word, _ROW_WORDS) for word in range(taken, taken + item.words))
            self.offsets[item] = [start + row * _ROW_BYTES + 4 * word for row, word in places]
            taken += item.words
        return start + -(-taken // _ROW_WORDS) * _ROW_BYTES


def _load_prepared(graph: Graph, nodes: list[Node], users: dict[_Item, list[Node]], layout: _PreparedLayout) -> None:
    build = GraphBuilder(graph, nodes)
    operands: dict[Value, Value] = {}
    for item, group in users.items():
        for user in group:
            build.move_to(user.block, user.position)
            address = layout.address(build, _own_warp(build, graph.shape) if item.varies_with_warp else None)
            words: list[Value] = []
            for offset in layout.offsets[item]:
                load = LoadWords("prepared", offset, gcd(offset, _LANE_BYTES), False)
                words += build.node(load, [address]).results
            if item.op is None:
                operands[user.results[0]] = build.node(user.op, words).results[0]
            elif isinstance(user.op, Wmma):
                seed = build.node(SumsOfSeed(), words).results
                op = Wmma(user.op.form, takes_sums=True)
                build.change(user, op, [*user.arguments[: 2 * op.steps], *seed])
            else:
                operands[user.results[0]] = build.node(OperandOfShare(), words).results[0]
    replace_uses(graph, nodes, operands)


def _own_warp(build: GraphBuilder, shape: BlockShape | None) -> Value:
    assert shape is not None
    warp = build.constant(0)
    for axis in reversed(range(3)):
        extent = shape[axis] // WARP_LANES if axis == 0 else shape[axis]
        if extent > 1:
            along = build.source(ThreadId(axis, is_per_lane=False, is_warp=axis == 0))
            warp = build.binary("add", build.binary("mul", warp, build.constant(extent)), along)
    return warp


class _PrepWriter:
    """The prep kernel is a row of tasks, each done by one wave, or by one wave for each warp of the kernel's block."""

    def __init__(self, kernel: Graph, layout: _PreparedLayout) -> None:
        self.kernel = kernel
        self.layout = layout
        last = BasicBlock(-1, 0, is_convergent=True)
        self.graph = Graph(kernel.code, [BasicBlock(0, 0, is_convergent=True)], last, are_lanes_renamed=True)
        self.graph.arithmetic = kernel.arithmetic
        self.build = GraphBuilder(self.graph)
        self.waves = 0
        self.warp: Value | None = None
        self.copies: dict[Node, Sequence[Value]] = {}

    def preparation(self) -> Preparation:
        tasks = self._tasks()
        graph = self.graph
        # All blocks come first, since the builder asks which dominate which.
        chains = [self._blocks(len(task[0].conditions) + 2) for task in tasks]
        graph.exit.index = len(graph.blocks)
        graph.blocks.append(graph.exit)
        starts = [*(chain[0] for chain in chains), graph.exit]
        _connect(graph.entry, starts[0])
        for chain, following in zip(chains, starts[1:], strict=True):
            for test, passed in pairwise(chain):
                _connect(test, passed)
                _connect(test, following)
            _connect(chain[-1], graph.exit)
        graph.entry.jumps = [Jump(None, starts[0])]
        for task, chain in zip(tasks, chains, strict=True):
            self._write(task, chain)
        return Preparation(graph, self.layout.size, blocks=-(-self.waves * WARP_LANES // PREP_THREADS))

    def _tasks(self) -> list[list[_Item]]:
        groups: dict[object, list[list[_Item]]] = {}
        for item in self.layout.offsets:
            tasks = groups.setdefault((item.conditions, item.varies_with_warp), [[]])
            if sum(each.words for each in tasks[-1]) >= _WORDS_IN_A_TASK:
                tasks.append([])
            tasks[-1].append(item)
        found = []
        for tasks in groups.values():
            found += tasks
        return found

    def _blocks(self, count: int) -> list[BasicBlock]:
        first = len(self.graph.blocks)
        self.graph.blocks += [BasicBlock(first + index, 0, is_convergent=True) for index in range(count)]
        return self.graph.blocks[first:]

    def _write(self, task: list[_Item], chain: list[BasicBlock]) -> None:
        build = self.build
        first = task[0]
        count = self.layout.warps if first.varies_with_warp else 1
        self.copies = {}
        build.move_to(chain[0], 0)
        in_block = build.source(ThreadId(0, is_per_lane=False, is_warp=True))
        before = build.binary("mul", build.source(GridId("ctaid", 0)), build.constant(PREP_THREADS // WARP_LANES))
        self.warp = build.binary("sub", build.binary("add", before, in_block), build.constant(self.waves))
        self.waves += count
        _branch(chain[0], build.compare("lt", self.warp, build.constant(count)))
        for condition, block in zip(first.conditions, chain[1:], strict=False):
            build.move_to(block, 0)
            value = self._copy(condition.value)
            _branch(block, value if condition.holds else build.invert(value))

        build.move_to(chain[-1], 0)
        address = self.layout.address(build, self.warp if first.varies_with_warp else None)
        for item in task:
            words: Sequence[Value] = [self._copy(argument) for argument in item.arguments]
            if item.op:
                words = build.node(item.op, words).results
            for start in range(0, item.words, _ROW_WORDS):
                row = words[start : start + _ROW_WORDS]
                store = Store("prepared", Type.U32, len(row), self.layout.offsets[item][start])
                chain[-1].effects.append(build.node(store, [address, *row]))
        chain[-1].jumps = [Jump(None, self.graph.exit)]

    def _copy(self, value: Value) -> Value:
        node = value.node
        if node not in self.copies:
            self.copies[node] = self._copy_node(node)
        return self.copies[node][value.index]

    def _copy_node(self, node: Node) -> Sequence[Value]:
        build = self.build
        op = node.op
        if isinstance(op, LoadParameter):
            return [build.source(KernelParameter(self.kernel.parameters[node.arguments[0]], op.offset, op.type))]
        if isinstance(op, ThreadId):
            return [self._played_id(op)]
        if isinstance(op, SourceOp):
            return [build.source(op)]
        arguments = [self._copy(argument) for argument in node.arguments]
        build.position = node.position
        if isinstance(op, PureOp):
            return [build.apply(op, *arguments)]
        assert isinstance(op, LaneOp | LoadWords)
        return build.node(op, arguments).results

    def _played_id(self, op: ThreadId) -> Value:
        """That of the kernel's warp for which this wave works."""
        build = self.build
        shape = self.kernel.shape
        assert shape is not None and self.warp is not None
        extents = (shape[0] // WARP_LANES, *shape[1:])
        stride = build.constant(prod(extents[: op.axis]))
        row = build.library("divide", ["u32"], [self.warp, stride], Type.U32)
        return build.library("remainder_of", ["u32"], [row, build.constant(extents[op.axis])], Type.U32)


def _connect(source: BasicBlock, target: BasicBlock) -> None:
    source.successors.append(target)
    target.predecessors.append(source)


def _branch(block: BasicBlock, condition: Value) -> None:
    passed, failed = block.successors
    block.jumps = [Jump(condition, passed), Jump(None, failed)]
