"""Clamp from above only, before a conversion to e4m3 whose numbers cannot be too low. Needs `fuse_codes`.

Two things can show that. Signs are followed through sums and products, as in a softmax. And packed f16 work on one
variable, such as an activation, is tried on all its 65,536 inputs.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from splicer.ir.graph import Graph, Node, Value
from splicer.ir.ops import Type
from splicer.ir.ops.bits import HighHalf, Integer, Join, Library, Truncate
from splicer.ir.ops.floats import Approximate, Convert, EncodeFour, Float, Flush
from splicer.ir.ops.lanes import Shuffle
from splicer.ir.uses import needed
from splicer.support.arithmetic import EXACT
from splicer.support.gpus import Gpu

HalfTable = NDArray[np.float64]

_LOWEST_CODE = -448
with np.errstate(invalid="ignore"):
    _EVERY_HALF: HalfTable = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float64)
# f64 holds a sum or product of halves exactly. An fma may be an ulp off, which the margin below allows for.
_OPERATORS: dict[str, Callable[..., HalfTable]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": lambda a, b, c: a * b + c,
    "min": np.fmin,
    "max": np.fmax,
    "neg": np.negative,
    "abs": np.abs,
}
_MARGIN = 2


@dataclass(frozen=True)
class _Curve:
    """A value as a function of `variable`. Equal functions of different variables have one `shape`."""

    variable: Value | None
    shape: Hashable


def halve_clamps(graph: Graph, gpu: Gpu) -> None:
    nodes = needed(graph)
    encodes = [node for node in nodes if node.op == EncodeFour("e4m3", is_relu=False)]
    if not encodes or not gpu.native_fp8 or graph.arithmetic != EXACT:
        return
    positive = _never_negative(nodes)
    curves = _Curves(nodes)
    for node in encodes:
        if all(word in positive or curves.lowest(word) >= _LOWEST_CODE / _MARGIN for word in node.arguments):
            assert isinstance(node.op, EncodeFour)
            node.op = replace(node.op, is_never_too_low=True)


def _never_negative(nodes: list[Node]) -> set[Value]:
    """The halves, and the words of two, that are NaN or have a clear sign bit."""
    halves: set[Value] = set()
    singles: set[Value] = set()
    for node in nodes:
        arguments = node.arguments
        match node.op:
            case Integer(operator="and", type=Type.U32):
                holds = any(word.constant is not None and not word.constant & 0x80008000 for word in arguments)
            case Float(operator="add" | "mul", format="f16" | "f16x2", rounding="rn"):
                holds = halves.issuperset(arguments)
            case Join(half=Type.U16) | HighHalf(half=Type.U16) | Truncate(source=Type.U32, to=Type.U16):
                holds = halves.issuperset(arguments)
            case Shuffle():
                holds = arguments[0] in halves
            case Library(name="pick_bytes"):
                holds = arguments[2].constant == 0x1032 and arguments[0] in halves  # the two halves swapped
            case Convert(source="f32", to="f16"):
                holds = arguments[0] in singles
            case Convert(source="f16", to="f32") | Approximate(function="rcp", format="f32") | Flush(format="f32"):
                if arguments[0] in (halves if isinstance(node.op, Convert) else singles):
                    singles.add(node.results[0])
                continue
            case _:
                continue
        if holds:
            halves.add(node.results[0])
    return halves


class _Curves:
    def __init__(self, nodes: list[Node]) -> None:
        self._curves: dict[Value, _Curve] = {}
        self._numbers: dict[Hashable, HalfTable] = {"variable": _EVERY_HALF}
        self._lowest: dict[Hashable, float] = {}
        self._steps: dict[tuple[str, tuple[Hashable, ...]], int] = {}
        for node in nodes:
            if isinstance(node.op, Float) and node.op.format == "f16x2" and node.op.operator in _OPERATORS:
                parts = [self._curve(argument) for argument in node.arguments]
                variables = {part.variable for part in parts} - {None}
                if len(variables) == 1:
                    step = (node.op.operator, tuple(part.shape for part in parts))
                    self._curves[node.results[0]] = _Curve(
                        variables.pop(), self._steps.setdefault(step, len(self._steps))
                    )
        self._step_of = list(self._steps)

    def lowest(self, word: Value) -> float:
        shape = self._curve(word).shape
        if shape not in self._lowest:
            numbers = self._tabulated(shape)
            self._lowest[shape] = float(np.min(numbers, initial=np.inf, where=~np.isnan(numbers)))
        return self._lowest[shape]

    def _curve(self, word: Value) -> _Curve:
        number = word.constant
        if number is not None and number >> 16 == number & 0xFFFF:
            shape = f"constant {number}"
            self._numbers[shape] = _EVERY_HALF[number >> 16 : (number >> 16) + 1]
            return _Curve(None, shape)
        return self._curves.get(word) or _Curve(word, "variable")

    def _tabulated(self, shape: Hashable) -> HalfTable:
        if shape not in self._numbers:
            assert isinstance(shape, int)
            operator, parts = self._step_of[shape]
            with np.errstate(all="ignore"):
                exact = _OPERATORS[operator](*[self._tabulated(part) for part in parts])
                self._numbers[shape] = exact.astype(np.float16).astype(np.float64)
        return self._numbers[shape]
