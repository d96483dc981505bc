"""How a template's weights are packed: the one definition, which the prep kernel and `splice pack` both follow.

Every reordering moves whole bits of an index. So a field is a strided copy, and is described by its axes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import prod
from typing import NamedTuple

from splicer.recipe.template import PLANE, TemplateSpec
from splicer.support.gpus import Gpu

QUERIES = 64
KEYS = 96
REPEATED = ("WK", "WV", "BIAS", "WO", "W1", "B1", "W2")  # in each head or branch, evenly spaced when packed


class Axis(NamedTuple):
    extent: int
    stride: int  # in elements of the source


class WeightElement(NamedTuple):
    name: str
    source_bytes: int
    packed_bytes: int


CODE = WeightElement("code", 1, 1)
WIDENED = WeightElement("widened", 1, 2)  # e4m3 as f16, at 2^-8 of its value
HALF = WeightElement("half", 2, 2)
SUM = WeightElement("sum", 2, 4)  # f16 as the f32 that a product starts from, at 2^-16 of its value if FP8 is widened


@dataclass(frozen=True)
class WeightField:
    """Packed element i, written in the axes' mixed radix, fastest first, comes from the sum of digit x stride."""

    name: str
    element: WeightElement
    axes: tuple[Axis, ...]
    source: int  # byte offsets
    target: int

    @property
    def count(self) -> int:
        return prod(axis.extent for axis in self.axes)


@dataclass
class Packing:
    gpu: Gpu
    fields: list[WeightField] = field(default_factory=list)
    source_size: int = 0
    size: int = 0

    def matrix(self, name: str, depth: int, columns: int, *, is_by_step: bool = False) -> None:
        """To [tile][step], each as the lanes load it. The source is 512-byte tiles, by columns or else by steps."""
        steps = depth // PLANE
        k0, k1, k2, k3, k4 = _bits(1, 2, 16, 32, 4)
        step_stride, tile_stride = (1024, 512) if is_by_step else (512, 512 * steps)
        position = _by_position(_bits(64, 128, 256, 8, tile_stride), columns)
        lanes = self._by_lane(position[:4])
        tiles = [*position[4:], Axis(-(-columns // PLANE), 2 * tile_stride)]
        if self.gpu.native_fp8:
            step = [k0, k1, k2, k4, *lanes, k3]
        elif self.gpu.generation == 11:  # both half-waves load the same, in ZLUDA's order of k
            step = [k0, k2, k3, *lanes, k1, k4]
        else:
            step = [k0, k1, k2, *lanes, k3, k4]
        self._add(name, CODE if self.gpu.native_fp8 else WIDENED, [*step, Axis(steps, step_stride), *tiles])

    def vector(self, name: str, element: WeightElement, length: int) -> None:
        self._add(name, element, [*_by_position(_bits(1, 2, 4, 8, 16), length), Axis(-(-length // PLANE), PLANE)])

    def bias(self) -> None:
        """To [wave][tile of keys][two loads][lane]. Queries and keys both go by position."""
        key = _by_position(_bits(1, 2, 4, 8, 16), KEYS)
        query = _by_position(_bits(*(KEYS << bit for bit in range(5))), QUERIES)
        tile = [key[0], key[1], *self._by_lane(query[:4]), key[3], key[2]]
        waves = [query[4], Axis(QUERIES // PLANE, PLANE * KEYS)]
        self._add("BIAS", SUM, [*tile, key[4], Axis(KEYS // PLANE, PLANE), *waves])

    def move_to_end(self, name: str) -> None:
        self.fields.sort(key=lambda moved: moved.name == name)
        targets = accumulate((each.count * each.element.packed_bytes for each in self.fields), initial=0)
        self.fields = [replace(each, target=target) for each, target in zip(self.fields, targets, strict=False)]

    def _by_lane(self, position: Sequence[Axis]) -> Sequence[Axis]:
        """Element i of half-wave h of a result is the column from lane 8h + i on gfx12, and from 2i + h on gfx11."""
        return [position[3], *position[:3]] if self.gpu.generation == 11 else position

    def _add(self, name: str, element: WeightElement, axes: Iterable[Axis]) -> None:
        added = WeightField(name, element, _merged(axes), self.source_size, self.size)
        self.fields.append(added)
        self.source_size += added.count * element.source_bytes
        self.size += added.count * element.packed_bytes


def packing_of(template: TemplateSpec, gpu: Gpu) -> Packing:
    """The fields are listed in the order of the layer's weight image, which has no padding."""
    packing = Packing(gpu)
    width = template.width
    outer = template.outer_width
    if not template.is_encoder:
        packing.matrix("WE", outer, 4 * width)
        packing.vector("BE", SUM, 4 * width)
    packing.vector("G0", HALF, width)
    for _ in range(template.heads):
        packing.matrix("WK", width, PLANE, is_by_step=True)
        packing.matrix("WV", width, PLANE, is_by_step=True)
        packing.bias()
        packing.matrix("WO", PLANE, width)
    packing.vector("T0", HALF, width)
    packing.vector("G1", HALF, width)
    for branch in range(template.branches):
        packing.matrix("W1", width, PLANE)
        packing.vector("B1", SUM, PLANE)
        packing.matrix("W2", PLANE, width)
        if branch == 0:
            packing.vector("T1", HALF, width)
    if template.is_encoder:
        packing.matrix("WM", 4 * width, outer)
        packing.vector("BM", SUM, outer)
        packing.matrix("WH", width, 16)
        packing.vector("BH", SUM, 16)
    packing.move_to_end("T1")  # from among the branches
    return packing


def _bits(*strides: int) -> list[Axis]:
    return [Axis(2, stride) for stride in strides]


def _by_position(channel: Sequence[Axis], channels: int) -> list[Axis]:
    """The bits of a position, given those of a channel: 0, 1, 16, 17, 2, 3... Sixteen channels keep their order."""
    return [channel[bit] for bit in ((0, 4, 1, 2, 3) if channels >= PLANE else (0, 1, 2, 3))]


def _merged(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    merged: list[Axis] = []
    for axis in axes:
        if merged and axis.stride == merged[-1].extent * merged[-1].stride:
            merged[-1] = Axis(merged[-1].extent * axis.extent, merged[-1].stride)
        elif axis.extent > 1:
            merged.append(axis)
    return tuple(merged)
