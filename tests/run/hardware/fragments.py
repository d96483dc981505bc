"""Each form of `wmma`, `mma` and `mma.sp` as a kernel with seeded operands, and the recording of what a GPU gives.

On a machine with one, and CuPy: `python fragments.py tests/data/h100/fragments.json [FULL.npz]`.
Each block is one trial, with its own part of `in` and `out`. A register is a row of 32 cells of 8 bytes.
"""

import hashlib
import json
import sys
import zlib
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

TRIALS = 8
PART = 8192
BITS = {"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8, "f16": 16, "bf16": 16, "f64": 64}
WIDE_SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
LAYOUTS = ["row.col", "row.row", "col.col", "col.row"]
FACTORS = {
    **dict.fromkeys(["f16", "bf16", "s8", "u8"], WIDE_SHAPES),
    "s4": [(8, 8, 32)],
    "u4": [(8, 8, 32)],
    "tf32": [(16, 16, 8)],
    "f64": [(8, 8, 4)],
    "b1": [(8, 8, 128)],
}
SUMS = {"f16": WIDE_SHAPES, "f32": [*WIDE_SHAPES, (16, 16, 8)], "f64": [(8, 8, 4)]}
SUMS["s32"] = [*WIDE_SHAPES, (8, 8, 32), (8, 8, 128)]
TARGETS = {"6.3": "sm_75", "8.7": "sm_89", "8.8": "sm_90"}  # by the version of PTX
ORDERED = [0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110]
UNORDERED = [0b0001, 0b0010, 0b0011, 0b0110, 0b0111, 0b1011]

_HEAD = """.version {version}
.target {target}
.address_size 64
.visible .entry k(.param .u64 in, .param .u64 out, .param .u32 pitch)
.reqntid 32
{{
.shared .align 32 .b8 tile[8192];
.reg .b32 lane, block, stride, cell, w<4>, a<8>, b<8>, c<8>, d<8>, e0;
.reg .f64 xa<8>, xb<4>, xc<4>, xd<4>;
.reg .b64 from, to, own_from, own_to;
mov.u32 lane, %tid.x;
mov.u32 block, %ctaid.x;
ld.param.u64 from, [in];
ld.param.u64 to, [out];
ld.param.u32 stride, [pitch];
mad.wide.u32 from, block, 8192, from;
mad.wide.u32 to, block, 8192, to;
mad.wide.u32 own_from, lane, 8, from;
mad.wide.u32 own_to, lane, 8, to;
mov.u32 cell, tile;
mad.lo.u32 cell, lane, 8, cell;
"""


def bits(kind):
    return BITS.get(kind, 32)


@dataclass(frozen=True)
class Case:
    """`rows` gives the type of each register that is read from `in`; with none, `in` is a matrix."""

    name: str
    lines: tuple[str, ...]
    rows: tuple[str, ...] = ()
    stride: int = 0
    version: str = "8.7"

    @property
    def text(self):
        head = _HEAD.format(version=self.version, target=TARGETS[self.version])
        return head + "\n".join([*self.lines, "ret;", "}", ""])

    def operands(self):
        random = np.random.RandomState(zlib.crc32(self.name.encode()))
        data = random.randint(0, 256, (TRIALS, PART)).astype("u1")
        for trial, (row, kind) in product(range(TRIALS), enumerate(self.rows)):
            cells = data[trial].reshape(-1, 32, 8)[row]
            size = 8 if kind == "f64" else 4
            cells[:, :size] = _register(kind, trial, random).view("u1").reshape(32, size)
        return data


def _register(kind, trial, random):
    """Two trials have small whole numbers, four have ordinary ones, one has huge ones, and the last has any bits."""
    if kind in ("ordered", "unordered", "whole"):
        choices = {"ordered": ORDERED, "whole": [0b0100, 0b1110]}.get(kind, ORDERED + UNORDERED * (trial % 2))
        nibbles = random.choice(choices, 256).astype("u1")
        return nibbles[::2] | nibbles[1::2] << 4
    if kind == "s32" and trial >= 4:  # near where sums saturate
        near = random.randint(0, 4 ** (trial + 1), 32)
        return np.where(random.randint(0, 2, 32), 2**31 - 1 - near, near - 2**31).astype("<i4")
    if trial == TRIALS - 1 or kind[0] in "su" or kind == "b1":
        return random.randint(0, 256, 256 if kind == "f64" else 128).astype("u1")
    count = 32 * max(1, 32 // bits(kind))
    if kind[0] == "e":
        whole = [0x00, 0x38, 0x40, 0x44] if kind == "e4m3" else [0x00, 0x3C, 0x40, 0x42]
        sizes = random.choice(whole, count) if trial < 2 else random.randint(0x20, 0x58, count)
        return (sizes | random.randint(0, 2, count) << 7).astype("u1")
    values = random.randint(-3, 4, count).astype("f8")
    if trial >= 2:
        values = random.uniform(-2, 2, count) * 2.0 ** random.randint(-trial, trial, count)
    if trial == TRIALS - 2:
        values = random.uniform(-200, 200, count)
    if kind == "bf16":
        return (values.astype("<f4").view("<u4") >> 16).astype("<u2")
    return values.astype({"f16": "<f2", "f64": "<f8"}.get(kind, "<f4"))


def _names(matrix, count, kind):
    return [f"{'x' if kind == 'f64' else ''}{matrix}{index}" for index in range(count)]


def _vector(names):
    return "{" + ", ".join(names) + "}"


def _type(name):
    return "f64" if name[0] == "x" else "b32"


def _read(names):
    return [f"ld.global.{_type(name)} {name}, [own_from+{256 * row}];" for row, name in enumerate(names)]


def _write(names):
    return [f"st.global.{_type(name)} [own_to+{256 * row}], {name};" for row, name in enumerate(names)]


def _size(matrix, shape):
    m, n, k = shape
    return {"a": (m, k), "b": (k, n)}.get(matrix, (m, n))


def _fragment(matrix, shape, kind):
    rows, columns = _size(matrix, shape)
    count = 8 if kind == "f16" and matrix in "ab" else rows * columns * bits(kind) // 32 // max(32, bits(kind))
    return _names(matrix, count, kind)


def _copies(load, store):
    lines = []
    for offset in range(0, PART, 256):
        lines.append(f"ld.{load.format(offset)};")
        lines.append(f"st.{store.format(offset)};")
    return lines


_TO_TILE = [*_copies("global.v2.b32 {{w0, w1}}, [own_from+{}]", "shared.v2.b32 [cell+{}], {{w0, w1}}"), "bar.sync 0;"]
_FROM_TILE = ["bar.sync 0;", *_copies("shared.v2.b32 {{w0, w1}}, [cell+{}]", "global.v2.b32 [own_to+{}], {{w0, w1}}")]


def _move(matrix, shape, kind, layout, space):
    """The stride is a parameter in global memory, a number in shared memory, and otherwise left out."""
    names = _fragment(matrix, shape, kind)
    packed = _size(matrix, shape)[layout == "row"]
    stride = packed + 128 // bits(kind)
    stride += -stride % (128 // bits(kind))
    given = {".global": ", stride", ".shared": f", {stride}", "": ""}[space]
    action = "store" if matrix == "d" else "load"
    name = "wmma.{}.{}.sync.aligned.{}.m{}n{}k{}{}.{}".format(action, matrix, layout, *shape, space, kind)
    if matrix == "d" and space == ".shared":
        lines = [*_read(names), *_TO_TILE, f"{name} [tile], {_vector(names)}{given};", *_FROM_TILE]
    elif matrix == "d":
        lines = [*_read(names), f"{name} [to], {_vector(names)}{given};"]
    elif space == ".shared":
        lines = [*_TO_TILE, f"{name} {_vector(names)}, [tile]{given};", *_write(names)]
    else:
        lines = [f"{name} {_vector(names)}, [from]{given};", *_write(names)]
    return Case(name, tuple(lines), stride=stride)


def moves():
    for matrices, table in (("ab", FACTORS), ("cd", SUMS)):
        for matrix, kind, layout, space in product(matrices, table, ["row", "col"], [".global", ".shared", ""]):
            if bits(kind) >= 8 or layout == {"a": "row", "b": "col"}[matrix]:
                yield from (_move(matrix, shape, kind, layout, space) for shape in table[kind])


def _product(name, fragments, kinds, tail="", version="8.7"):
    d, *inputs = fragments
    rows = [kind for names, kind in zip(inputs, kinds, strict=True) for _ in names]
    operands = ", ".join(map(_vector, fragments[:4]))
    lines = [*_read([each for names in inputs for each in names]), f"{name} {operands}{tail};", *_write(d)]
    return Case(name + tail, tuple(lines), tuple(rows), version=version)


def _wmma(shape, layouts, d, factor, c, before="", after="", rounding="", version="8.7"):
    types = f"{d}.{c}" if factor == "f16" else f"{d}.{factor}.{factor}.{c}"
    name = "wmma.mma{}.sync.aligned.{}.m{}n{}k{}{}.{}{}".format(before, layouts, *shape, rounding, types, after)
    kinds = (d, factor, factor, c)
    fragments = [_fragment(matrix, shape, kind) for matrix, kind in zip("dabc", kinds, strict=True)]
    return _product(name, fragments, kinds[1:], version=version)


def products():
    """No two registers are alike, so the results show which of a fragment's copies is read."""
    for layouts in LAYOUTS:
        for shape in WIDE_SHAPES:
            for d, c in product(["f16", "f32"], repeat=2):
                yield _wmma(shape, layouts, d, "f16", c)
            yield _wmma(shape, layouts, "f32", "bf16", "f32")
            for factor, after in product(["s8", "u8"], ["", ".satfinite"]):
                yield _wmma(shape, layouts, "s32", factor, "s32", after=after)
        yield _wmma((16, 16, 8), layouts, "f32", "tf32", "f32")
        for rounding in ("", ".rn", ".rz", ".rm", ".rp"):
            yield _wmma((8, 8, 4), layouts, "f64", "f64", "f64", rounding=rounding)
    for factor, after in product(["s4", "u4"], ["", ".satfinite"]):
        yield _wmma((8, 8, 32), "row.col", "s32", factor, "s32", after=after)
    for before in (".xor.popc", ".and.popc"):
        yield _wmma((8, 8, 128), "row.col", "s32", "b1", "s32", before=before)
    for d, c in product(["f16", "f32"], repeat=2):  # PTX 6.5 took this away
        yield _wmma((16, 16, 16), "row.col", d, "f16", c, after=".satfinite", version="6.3")


def _mma(m, k, types, modifiers="row.col", after=""):
    d, a, b, c = kinds = types.split(".")
    copies = 4 if (m, k, a) == (8, 4, "f16") else 1  # four products at once
    fragments = []
    for matrix, kind, elements in zip("dabc", kinds, (m * 8, m * k, k * 8, m * 8), strict=True):
        fragments.append(_names(matrix, copies * elements * bits(kind) // 32 // max(32, bits(kind)), kind))
    name = f"mma.sync.aligned.m{m}n8k{k}.{modifiers}.{types}{after}"
    return _product(name, fragments, (a, b, c), version="8.8" if (m, d) == (16, "f64") else "8.7")


def dense_products():
    """Those that forms.py lacks, or has only in part."""
    for layouts, (d, c) in product(LAYOUTS, [("f16", "f16"), ("f32", "f16"), ("f32", "f32")]):
        yield _mma(8, 4, f"{d}.f16.f16.{c}", layouts)
    for (m, k), rounding in product([(8, 4), (16, 4), (16, 8), (16, 16)], ["", ".rn", ".rz", ".rm", ".rp"]):
        yield _mma(m, k, "f64.f64.f64.f64", f"row.col{rounding}")
    for width, (m, words), saturation in product([8, 4], [(8, 1), (16, 1), (16, 2)], ["", ".satfinite"]):
        for a, b in product("su", repeat=2):
            yield _mma(m, 128 * words // width, f"s32.{a}{width}.{b}{width}.s32", f"row.col{saturation}")
    for (m, k), operator in product([(8, 128), (16, 128), (16, 256)], ["and", "xor"]):
        yield _mma(m, k, "s32.b1.b1.s32", after=f".{operator}.popc")


def sparse_products():
    forms = [("f16", "f16", "f16", ""), ("f32", "f16", "f16", ""), ("f32", "bf16", "bf16", "")]
    forms += [("f32", "tf32", "tf32", "")]
    forms += [("f32", a, b, "") for a, b in product(["e4m3", "e5m2"], repeat=2)]
    for pair, saturation in product([("s8", "u8"), ("s4", "u4")], ["", ".satfinite"]):
        forms += [("s32", a, b, saturation) for a, b in product(pair, repeat=2)]
    for (sums, a, b, saturation), words, variant in product(forms, [2, 4], ["sp", "sp::ordered_metadata"]):
        if a[0] == "e" and words == 2:
            continue
        name = f"mma.{variant}.sync.aligned.m16n8k{128 * words // bits(a)}.row.col{saturation}.{sums}.{a}.{b}.{sums}"
        count = 2 if sums == "f16" else 4
        fragments = [_names("d", count, sums), _names("a", words, a), _names("b", words, b), _names("c", count, sums)]
        places = "whole" if a == "tf32" else "unordered" if variant == "sp" else "ordered"
        for selector in range((8 if bits(a) >= 16 else 4) // words):
            yield _product(name, [*fragments, ["e0"]], (a, b, sums, places), f", e0, {selector}")


def cases():
    return [*moves(), *products(), *dense_products(), *sparse_products()]


def digest(data):
    return hashlib.sha256(data.tobytes()).hexdigest()[:12]


def main(path, full_path=None):
    import cupy

    results = {}
    for case in cases():
        module = cupy.cuda.function.Module()
        module.load(case.text.encode())
        out = cupy.zeros((TRIALS, PART), "u1")
        module.get_function("k")((TRIALS,), (32,), (cupy.asarray(case.operands()), out, np.uint32(case.stride)))
        results[case.name] = out.get()
    gpu = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    digests = {name: digest(out) for name, out in results.items()}
    Path(path).write_text(json.dumps({"gpu": gpu, "digests": digests}, indent=0))
    if full_path:
        np.savez_compressed(full_path, **results)
    print(f"{len(results)} forms on {gpu}")


if __name__ == "__main__":
    main(*sys.argv[1:])
