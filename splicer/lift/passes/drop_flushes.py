"""Leave `.ftz` to the hardware's mode, or to nobody, where that gives the same bits. Needs a graph as it was read.

A flush costs three integer instructions. It goes if its value cannot be subnormal, or if no user could tell. And where
the body is the whole kernel, and none of its other f32 work could tell, the kernel runs with f32 subnormals flushed.
"""

import math
from collections.abc import Callable

from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops import Op, PureOp, ReadOp
from splicer.ir.ops.bits import Select
from splicer.ir.ops.boundary import Constant, Phi
from splicer.ir.ops.floats import Approximate, Convert, Float, FloatCompare, Flush, is_never_subnormal
from splicer.ir.ops.matrices import FusedProduct
from splicer.ir.ops.memory import Atomic, GuardedEffect
from splicer.ir.uses import User, needed, uses
from splicer.ptx import Immediate, is_integer
from splicer.support.gpus import Gpu

_FLUSH = Flush("f32")
_LEAST_NORMAL = -126
_FINEST = -149
_F32_BACKED = ("f32", "bf16", "tf32")
_ON_BITS = ("neg", "abs", "copy_sign", "saturated", "rectified", "finite")
# LLVM drops an operation with one of these, and its flush with it.
_IDENTITIES = (0, 0x80000000, 0x3F800000, 0xBF800000)


def drop_flushes(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    if not any(node.op == _FLUSH for node in nodes):
        return
    users: dict[Value, list[User]] = {}
    for value, user in uses(graph, nodes):
        users.setdefault(value, []).append(user)
    normal = _never_subnormal(nodes)
    _bypass(nodes, lambda user, source: source in normal or _cannot_tell(user.op))
    is_any_left = any(node.op == _FLUSH for node in needed(graph))
    if graph.is_whole_kernel and is_any_left and all(_allows_mode(node, normal, users) for node in nodes):
        graph.flushes_f32 = True
        foldable = _may_prove_constant(nodes)
        _bypass(nodes, lambda user, source: _obeys_mode(source.node, foldable) or _obeys_mode(user, foldable))


def _bypass(nodes: list[Node], is_needless: Callable[[Node, Value], bool]) -> None:
    """Hand users the value from before its flush. Each is judged as the graph was."""
    changes = []
    for user in nodes:
        for index, argument in enumerate(user.arguments):
            if argument.op == _FLUSH and is_needless(user, argument.node.arguments[0]):
                changes.append((user, index, argument.node.arguments[0]))
    for user, index, source in changes:
        user.arguments = (*user.arguments[:index], source, *user.arguments[index + 1 :])


def _never_subnormal(nodes: list[Node]) -> set[Value]:
    """Followed by grain: a multiple of 2^-126 is zero or normal, and rounding only makes a grain coarser."""
    grains: dict[Value, float] = {}
    normal = set()
    for node in nodes:
        for value in node.results:
            grains[value] = _grain(value, [grains.get(argument, _FINEST) for argument in node.arguments])
            keeps_size = isinstance(node.op, Float) and node.op.operator in ("neg", "abs") and node.op.format == "f32"
            is_normal_constant = (value.constant or 0) & 0x7F800000
            if (
                grains[value] >= _LEAST_NORMAL
                or is_normal_constant
                or is_never_subnormal(node.op, "f32")
                or (keeps_size and node.arguments[0] in normal)
            ):
                normal.add(value)
    return normal


def _grain(value: Value, of_arguments: list[float]) -> float:
    """The power of two of which the value, if it is a finite f32, is a multiple."""
    if value.constant is not None and value.bits == 32:
        number = Immediate(value.constant, 32).number
        if number == 0 or not math.isfinite(number):
            return math.inf
        numerator, denominator = number.as_integer_ratio()
        return (numerator & -numerator).bit_length() - denominator.bit_length()
    match value.op:
        case Convert(source="f16", to="f32"):
            return -24
        case Convert(source=source, to="f32") if is_integer(source):
            return 0
        case Flush(format="f32") | Float(operator="add" | "sub" | "neg" | "abs" | "min" | "max", format="f32"):
            return min(of_arguments)
        case Float(operator="mul", format="f32"):
            return max(_FINEST, sum(of_arguments))
        case Float(operator="fma", format="f32"):
            return max(_FINEST, min(of_arguments[0] + of_arguments[1], of_arguments[2]))
        case Select():
            return min(of_arguments[1:])
    return _FINEST


def _cannot_tell(op: Op) -> bool:
    """Whether a subnormal f32 argument gives the same result as the zero of its sign."""
    match op:
        case Convert(source="f32", to=to, rounding="rn" | "rz"):
            return to == "f16" or is_integer(to)
        case Approximate(flushes=True):
            return True
    return False


def _may_prove_constant(nodes: list[Node]) -> set[Value]:
    """What LLVM may find to be a constant on some path, once it has unrolled loops and forwarded stores."""
    found: set[Value] = set()
    count = -1
    while len(found) > count:
        count = len(found)
        for node in nodes:
            if _may_fold(node, found):
                found.update(node.results)
    return found


def _may_fold(node: Node, constants: set[Value]) -> bool:
    match node.op:
        case Phi():
            return not constants.isdisjoint(node.arguments)
        case Select():
            return not constants.isdisjoint(node.arguments[1:])
        case ReadOp():
            return node.op.space in ("local", "const")
        case Constant():
            return True
    return isinstance(node.op, PureOp) and bool(node.arguments) and constants.issuperset(node.arguments)


def _may_be_identity(value: Value, foldable: set[Value]) -> bool:
    source = value.node.arguments[0] if value.op == _FLUSH else value
    return source in foldable if source.constant is None else source.constant in _IDENTITIES


def _obeys_mode(node: Node, foldable: set[Value]) -> bool:
    match node.op:
        case Float(operator="add" | "sub" | "mul" | "fma", format="f32", rounding="rn"):
            return not any(_may_be_identity(argument, foldable) for argument in node.arguments)
        case FloatCompare(format="f32"):
            return True
    return False


def _allows_mode(node: Node, normal: set[Value], users: dict[Value, list[User]]) -> bool:
    """Whether the node gives what it gave, as far as its users can tell, once the hardware flushes."""
    op = node.op.inner if isinstance(node.op, GuardedEffect) else node.op
    match op:
        case Atomic():
            return op.format not in _F32_BACKED or (op.format == "f32" and op.space != "shared")
        case FusedProduct():
            return op.format != "f32"
        case Convert():
            reads = [op.source]
            gives = op.to
        case Float() if op.operator not in _ON_BITS:
            reads = [op.format] * len(node.arguments)
            gives = op.format
        case FloatCompare() | Approximate():
            reads = [op.format] * len(node.arguments)
            gives = op.format if isinstance(op, Approximate) else "pred"
        case _:
            return True
    for argument, number_format in zip(node.arguments, reads, strict=True):
        if number_format in _F32_BACKED and not _cannot_tell(op) and (number_format != "f32" or argument not in normal):
            return False
    result = node.results[0]
    is_flushed = all(isinstance(user, Node) and (user.op == _FLUSH or _cannot_tell(user.op)) for user in users[result])
    return gives not in _F32_BACKED or (gives == "f32" and (result in normal or is_flushed))
