"""Work out the addresses of `wmma` once for a warp, in scalar registers. Afterwards no `Agreed` is left.

Such an address mostly comes from a thread's id, so LLVM would step it in every lane. As all lanes agree on it, lane 0's
will do, and that is the same arithmetic on lane 0's inputs. A generic address gets its space where its origin shows it.
"""

from dataclasses import replace

from splicer.analysis.flow import reach
from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Jump, Node, Value
from splicer.ir.ops import EffectOp, PureOp, Type
from splicer.ir.ops.bits import Extend, Integer, Select
from splicer.ir.ops.boundary import Constant, Phi
from splicer.ir.ops.lanes import Agreed, Broadcast
from splicer.ir.ops.memory import FragmentLoad, FromGeneric, LoadParameter, ToGeneric
from splicer.ir.uses import needed, replace_uses
from splicer.support.gpus import Gpu


def share_addresses(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    if not any(isinstance(node.op, Agreed | FragmentLoad) for node in nodes):
        return
    build = GraphBuilder(graph)
    first_lane = _FirstLane(build)
    shared = {node.results[0]: first_lane.of(node.arguments[0]) for node in nodes if isinstance(node.op, Agreed)}
    for block in graph.blocks:
        if block in graph.flow.looping and _keeps_lanes_together(graph, block):
            block.jumps = [Jump(jump.condition and first_lane.of(jump.condition), jump.target) for jump in block.jumps]
    replace_uses(graph, nodes, shared)
    for node in nodes:
        if isinstance(node.op, FragmentLoad) and node.op.space == "generic":
            _narrow_space(build, node, node.op)


class _FirstLane:
    def __init__(self, build: GraphBuilder) -> None:
        self.build = build
        self._made: dict[Value, Value] = {}

    def of(self, value: Value) -> Value:
        """For a value on which the lanes agree. It stays as it is if lane 0 may have missed a part of its making."""
        if all(part.known.is_uniform or part.node.block.is_convergent for part in reach([value], _inputs)):
            return self._remade(value)
        return value

    def _remade(self, value: Value) -> Value:
        if value.known.is_uniform:
            return value
        if value not in self._made:
            self._made[value] = self._make(value)
        return self._made[value]

    def _make(self, value: Value) -> Value:
        build = self.build
        node = value.node
        if value.known.table:
            return build.constant(value.known.table[0], value.type)
        if isinstance(node.op, PureOp):
            arguments = [self._remade(argument) for argument in node.arguments]
            build.move_to(node.block, node.position)
            return build.apply(node.op, *arguments)
        build.move_to(node.block, node.position)
        if not _inputs(value):
            words = [build.node(Broadcast(0), [word]).results[0] for word in build.words(value)]
            return build.of_words(words, value.type)
        phi = build.phi(value.type, is_uniform=True)
        phi.results[0].name = value.name
        self._made[value] = phi.results[0]  # before its arguments, which may lead back to it
        phi.arguments = tuple([self._remade(argument) for argument in node.arguments])
        return phi.results[0]


def _inputs(value: Value) -> tuple[Value, ...]:
    """Those from whose lane 0 this value's lane 0 is made again."""
    node = value.node
    if value.known.is_uniform or value.known.table:
        return ()
    is_shared_phi = isinstance(node.op, Phi) and all(source.is_convergent for source in node.block.predecessors)
    return node.arguments if is_shared_phi or isinstance(node.op, PureOp) else ()


def _keeps_lanes_together(graph: Graph, block: BasicBlock) -> bool:
    """Lanes agree on a branch if one of its two ways takes all of them or none."""
    if len(block.jumps) != 2 or not block.is_convergent:
        return False
    rejoined = set(graph.flow.post_dominators(block))
    return any(target.is_convergent and (target is block or target not in rejoined) for target in block.successors)


def _narrow_space(build: GraphBuilder, load: Node, op: FragmentLoad) -> None:
    base, pitch = load.arguments
    space = _space_of(base)
    if space is None:
        return
    if space == "shared":
        build.move_to(load.block, load.position)
        base = build.apply(FromGeneric(space), base)
    build.change(load, replace(op, space=space), [base, pitch])
    earlier = load.block.effects[: load.block.effects.index(load.after) + 1] if load.after else []
    writers = (each for each in reversed(earlier) if isinstance(each.op, EffectOp) and space in each.op.writes())
    load.after = next(writers, None)


def _space_of(address: Value) -> str | None:
    """A kernel's parameter cannot point into shared memory."""

    def summands(value: Value) -> tuple[Value, ...]:
        match value.op:
            case Phi() | Integer(operator="add" | "sub"):
                return value.node.arguments
            case Select():
                return value.node.arguments[1:]
        return ()

    spaces: set[str | None] = set()
    for value in reach([address], summands):
        match value.op:
            case ToGeneric(space="shared"):
                spaces.add("shared")
            case LoadParameter(type=Type.U64):
                spaces.add("global")
            case Constant() | Extend() | Integer(operator="mul"):
                pass
            case _ if not summands(value):
                return None
    return spaces.pop() if len(spaces) == 1 else None
