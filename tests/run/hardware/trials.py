"""Kernels that run many probes each, on either device. `python -m tests.run.hardware.record` runs them on a GPU."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np

from splicer.launch import Buffer, Fill, Image, Launch, PixelFormat, Pointer, Surface, Texture
from splicer.numerics.formats import encode
from splicer.ptx import parse_module
from splicer.run import execute
from splicer.support.source import Source
from tests.run.hardware.forms import Probe, vector
from tests.run.hardware.operands import THREADS, operand, seeded, width

_HEAD = """.version 8.7
.target sm_90
.address_size 64
.visible .entry k(.param .u64 in, .param .u64 out, .param .u64 image)
{
.shared .align 32 .b8 tile[1024];
.reg .b32 t<3>, cell;
.reg .b64 from, to, own, handle;
mov.u32 t0, %tid.x; mov.u32 t1, %ctaid.x; mov.u32 cell, tile;
mad.lo.u32 cell, t0, 16, cell; mad.lo.u32 t0, t1, 32, t0;
ld.param.u64 from, [in]; ld.param.u64 to, [out]; ld.param.u64 handle, [image];
mad.wide.u32 from, t0, 8, from; mad.wide.u32 to, t0, 8, to;
"""
_ROW = 8 * THREADS


def _declared(kind, name):
    return f".reg .{'pred' if kind == 'pred' else f'b{max(16, width(kind))}'} {name};"


def kernel(probes):
    """Each operand and each result is a row of 64-bit cells, one for each thread."""
    lines, row = [_HEAD], 0
    for i, kind in enumerate(probes[0].inputs):
        into = "t2" if kind == "pred" else f"a{i}"
        lines += [_declared(kind, f"a{i}"), f"ld.global.b{max(16, width(kind))} {into}, [from+{i * _ROW}];"]
        lines += [f"setp.ne.u32 a{i}, t2, 0;"] * (kind == "pred")
    for probe in probes:
        lines += ["{", *(_declared(kind, f"d{i}") for i, kind in enumerate(probe.outputs))]
        lines += [f"add.u64 own, to, {row * _ROW};", probe.text]
        for i, kind in enumerate(probe.outputs):
            lines += [f"selp.b32 t2, 1, 0, d{i};"] * (kind == "pred")
            lines += [f"st.global.b{max(16, width(kind))} [own+{i * _ROW}], {'t2' if kind == 'pred' else f'd{i}'};"]
        lines.append("}")
        row += len(probe.outputs)
    return "\n".join([*lines, "ret;", "}", ""])


@dataclass(frozen=True)
class Trial:
    """Probes that take the same operands. With an image, its final bytes count as one more result."""

    probes: tuple[Probe, ...]
    operands: np.ndarray
    title: str = ""
    image: Image | None = None
    handle: type = Texture

    def name(self, probe):
        given, made = (", ".join(dict.fromkeys(kinds)) for kinds in (probe.inputs, probe.outputs))
        return f"{probe.text} from {self.title or given} to {made or 'the image'}"

    def run(self, options):
        """Each probe's results, by name."""
        ends = np.cumsum([len(probe.outputs) for probe in self.probes])
        buffers = {"in": Buffer.of(self.operands.astype("<u8").tobytes()), "out": Buffer(int(ends[-1]) * _ROW)}
        params = ({0: Pointer("in")}, {0: Pointer("out")}, {0: self.handle("image")} if self.image else {})
        images = {"image": self.image} if self.image else {}
        launch = Launch("k", (THREADS // 32, 1, 1), (32, 1, 1), 0, buffers, images, params)
        memory = execute(parse_module(Source(kernel(self.probes))), launch, options).memory
        rows = np.split(memory["out"].view("<u8").reshape(-1, THREADS), ends[:-1])
        results = zip(self.probes, rows, strict=True)
        return {self.name(probe): found if probe.outputs else memory["image"] for probe, found in results}


def form_trials(probes):
    by_inputs = defaultdict(list)
    for probe in dict.fromkeys(probes):
        by_inputs[probe.inputs].append(probe)
    return [
        Trial(tuple(group), np.array([operand(kind, i) for i, kind in enumerate(inputs)]))
        for inputs, group in by_inputs.items()
    ]


FORMATS = ["rgba16f", "rg16f", "r32f", "rgba32f", "rgba8unorm", "rgba8snorm", "rg16unorm", "rg16snorm", "rgba8u", "r8i"]
FORMATS += ["rg16i", "r32u"]


def _image(name, width=13, height=6, **sampling):
    pixel = PixelFormat.named(name)
    fills = [Fill("u8", 1)]
    if pixel.kind == "f":  # the first row keeps its random bits
        fills.append(Fill(f"f{pixel.bits}", 2, offset=width * pixel.size, mean=3, std=2))
    return Image(width, height, name, fills=tuple(fills), **sampling)


def texture_trials():
    def read(name, result, coordinates, level=""):
        text = f"{name}.2d.v4.{result}.{coordinates} {vector('d', 0, 4)}, [handle, {{a0, a1}}]{level};"
        return Probe(text, (result,) * 4, (coordinates,) * 2)

    modes = [
        ("clamp", False),
        ("border", False),
        ("wrap", False),
        *product(["clamp", "wrap", "mirror", "border"], [True]),
    ]
    for name, filter_, (address, normalized) in product(FORMATS, ["point", "linear"], modes):
        result = {"u": "u32", "i": "s32"}.get(PixelFormat.named(name).kind, "f32")
        if (result != "f32" and filter_ == "linear") or (name != "rgba16f" and (address, normalized) != modes[0]):
            continue
        image = _image(name, filter=filter_, address=address, normalized=normalized)
        title = f"{name} {filter_} {address}{' normalized' * normalized}"
        reach = (1, 1) if normalized else (image.width, image.height)
        points = np.array([seeded("f32", THREADS, i, min=-1.3 * r, max=2.3 * r) for i, r in enumerate(reach)])
        points[:, 1024:] = [seeded("f32", 1024, i, min=0, max=r) for i, r in enumerate(reach)]
        points[:, :256] = [operand("f32", 0)[:256], encode(np.arange(256) // 32 * reach[1] / 8, "f32")]
        probes = [read("tex", result, "f32"), *[read("tex", "f16", "f32")] * (result == "f32")]
        probes += [
            read(f"tld4.{channel}", result, "f32") for channel in ("rgba" if (address, normalized) == modes[0] else "g")
        ]
        yield Trial(tuple(probes), points, title, image)
        points = np.array([seeded("s32", THREADS, i, min=-15, max=28) for i in range(2)])
        yield Trial((read("tex", result, "s32"), read("tex.level", result, "s32", ", 0")), points, title, image)


def surface_trials():
    index = np.arange(THREADS)
    points = np.array([index % 64 - 2, index // 64 - 1]).astype("u4")
    for name in FORMATS:
        pixel = PixelFormat.named(name)
        values = [operand("f32" if pixel.kind not in "ui" else "s32", i) for i in range(4)]
        for row, seed in zip(values if "norm" in name else (), range(4), strict=False):
            row[512:] = seeded("f32", THREADS - 512, seed, min=-1.1, max=1.1)
        for count in (4, 1):
            text = f"sust.p.2d{'.v4' * (count == 4)}.b32.zero [handle, {{a0, a1}}], {vector('a', 2, count)};"
            probe = Probe(text, (), ("b32",) * 6)
            yield Trial((probe,), np.array([*points, *values]), name, _image(name, 60, 30), Surface)
    for name, (shape, count, size) in product(
        ["rgba16f", "rgba8unorm"], [("b8", 1, 1), ("v2.b16", 2, 4), ("v4.b32", 4, 16)]
    ):
        image, kind = _image(name, 12, 30), "b32" if size == 16 else "b16"
        operands = np.array([points[0] * np.uint32(size), points[1], *(operand(kind, i) for i in range(count))])
        inputs, place = ("b32", "b32", *[kind] * count), "[handle, {a0, a1}]"
        loads = [
            Probe(f"suld.b.2d.{shape}.{mode} {vector('d', 0, count)}, {place};", inputs[2:], inputs)
            for mode in ("zero", "clamp")
        ]
        sizes = Probe("suq.width.b32 d0, [handle]; suq.height.b32 d1, [handle];", ("b32", "b32"), inputs)
        yield Trial((*loads, *[sizes] * (size == 1)), operands, name, image, Surface)
        store = Probe(f"sust.b.2d.{shape}.zero {place}, {vector('a', 2, count)};", (), inputs)
        yield Trial((store,), operands, name, image, Surface)
