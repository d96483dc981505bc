"""The samples' weight images and launch files. Run this script to rewrite the bundled launch files.

Each function named after a sample returns a launch file's text for any size and shift. docs/internals/samples.md has
the layouts; the kernels hold the same offsets as constants, and the tests compare the two.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ELEMENT_BYTES = {"e4m3": 1, "f16": 2}
HEAD_WIDTH = BRANCH_WIDTH = 32
QUERIES, KEYS = 64, 96
UNTOUCHED = 64  # Bytes left around each buffer of the arena, where a stray store shows.


@dataclass(frozen=True)
class Field:
    """One matrix or vector of a weight image, and the normal distribution its seeded values come from."""

    name: str
    type: str
    shape: tuple[int, ...]
    std: float
    mean: float = 0.0

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.count * ELEMENT_BYTES[self.type]


def matrix(name: str, rows: int, columns: int, scale: float = 1.0) -> Field:
    return Field(name, "e4m3", (rows, columns), scale / math.sqrt(rows))


def vector(name: str, length: int) -> Field:
    return Field(name, "f16", (length,), 0.25)


def gain(name: str, width: int) -> Field:
    return Field(name, "f16", (width,), std=0.1 * math.sqrt(width), mean=math.sqrt(width))


def block_fields(width: int, heads: int) -> Iterator[Field]:
    yield gain("g0", width)
    for head in range(heads):
        # At full scale most of each attention row would land on the token itself.
        yield matrix(f"Wk{head}", width, HEAD_WIDTH, scale=0.5)
        yield matrix(f"Wv{head}", width, HEAD_WIDTH)
        yield Field(f"bias{head}", "f16", (QUERIES, KEYS), 2.0)
        yield matrix(f"Wo{head}", HEAD_WIDTH, width)
    yield vector("t0", width)
    yield gain("g1", width)
    branches = width // 8
    for branch in range(branches):
        yield matrix(f"W1_{branch}", width, BRANCH_WIDTH)
        yield vector(f"b1_{branch}", BRANCH_WIDTH)
        yield matrix(f"W2_{branch}", BRANCH_WIDTH, width, scale=1 / math.sqrt(branches))
        if branch == 0:
            yield vector("t1", width)


WEIGHTS: dict[str, list[Field]] = {
    "mlp": [
        *(matrix("W0", 64, 32, scale=2), vector("b0", 32)),
        *(matrix("W1", 32, 32, scale=2), vector("b1", 32)),
        *(matrix("W2", 32, 64), vector("b2", 64)),
    ],
    "enc1": [
        *block_fields(64, heads=2),
        *(matrix("Wm", 256, 96), vector("bm", 96)),
        *(matrix("Wh", 64, 16), vector("bh", 16)),
    ],
    "dec0": [matrix("We", 64, 128), vector("be", 128), *block_fields(32, heads=2)],
    "dec4": [
        *(field for part in range(4) for field in (matrix(f"We{part}", 160, 160), vector(f"be{part}", 160))),
        *block_fields(160, heads=8),
        *(matrix("Wh", 160, 16), vector("bh", 10)),
    ],
}


def place(fields: Iterable[Field]) -> Iterator[tuple[int, Field]]:
    """Each field with its byte offset: a weight image has no padding."""
    offset = 0
    for field in fields:
        yield offset, field
        offset += field.size


def halved(size: int) -> int:
    return (size + 1) // 2


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, str):
        return f'"{value}"'
    return str(value).lower()


class LaunchText:
    """Collects a launch whose buffers lie in one arena, giving each random fill a seed of its own."""

    def __init__(self, sample: str, seed: int) -> None:
        self.sample = sample
        self.seed = 1000 * seed
        self.arena_size = 0
        self.arena_fills: list[str] = []
        self.images: list[str] = []

    def fill(self, note: str, **keys: Any) -> str:
        self.seed += 1
        seeded = keys if "value" in keys else {**keys, "seed": self.seed}
        return f"    {toml_value(seeded)},  # {note}"

    def allocate(self, size: int) -> dict[str, Any]:
        offset = -(-(self.arena_size + UNTOUCHED) // 256) * 256
        self.arena_size = offset + size
        return {"buffer": "arena", "offset": offset}

    def tokens(self, name: str, size: int) -> dict[str, Any]:
        pointer = self.allocate(size)
        self.arena_fills.append(self.fill(name, type="e4m3", offset=pointer["offset"], count=size, mean=0.0, std=1.0))
        return pointer

    def image(self, name: str, width: int, height: int, format: str = "rgba16f", *lines: str) -> None:
        self.images += [
            "",
            f"[images.{name}]",
            f"width = {width}",
            f"height = {height}",
            f'format = "{format}"',
            *lines,
        ]

    def surface(self, name: str, width: int, height: int, format: str = "rgba16f") -> dict[str, Any]:
        self.image(name, width, height, format)
        return {"surface": name}

    def texture(self, name: str, width: int, height: int, *, linear: bool = False, nans: int = 0) -> dict[str, Any]:
        fills = [self.fill("radiance", type="f16", min=0.0, max=4.0)]
        if nans:
            fills.append(self.fill("missing values", type="f16", offset=8 * (width + 1), count=nans, value=math.nan))
        sampling = ['filter = "linear"', "normalized = true"] if linear else []
        self.image(name, width, height, "rgba16f", *sampling, "fill = [", *fills, "]")
        return {"texture": name}

    def render(self, entry: str, grid: list[int], block: list[int], params: Mapping[int, Mapping[str, Any]]) -> str:
        fields = WEIGHTS[self.sample]
        weight_fills = [
            self.fill(f.name, type=f.type, offset=offset, count=f.count, mean=round(f.mean, 4), std=round(f.std, 4))
            for offset, f in place(fields)
        ]
        lines = [
            f"# Seeded random data for our {self.sample} sample. Written by extracted/samples/launches.py.",
            *(f'entry = "{entry}"', f"grid = {grid}", f"block = {block}"),
            *("", "[buffers.arena]", f"size = {self.arena_size + UNTOUCHED}", "fill = [", *self.arena_fills, "]"),
            *("", "[buffers.weights]", f"size = {sum(f.size for f in fields)}", "fill = [", *weight_fills, "]"),
            *self.images,
            *("", "[[params]]", *(f"{offset} = {toml_value(params[offset])}" for offset in sorted(params))),
        ]
        return "\n".join(lines) + "\n"

    def render_layer(
        self, width: int, height: int, shift: tuple[int, int], warps: int, params: Mapping[int, Mapping[str, Any]]
    ) -> str:
        common = {
            0: {"u32": width},
            4: {"u32": height},
            40: {"buffer": "weights", "offset": 0},
            80: {"u16": shift[0]},
            82: {"u16": shift[1]},
        }
        grid = [(width + shift[0] + 7) // 8, (height + shift[1] + 7) // 8, 1]
        return self.render(f"cuda_dldn_engine_swin_{self.sample}_kernel", grid, [32, 1, warps], {**common, **params})


def mlp(rows: int, seed: int = 1) -> str:
    launch = LaunchText("mlp", seed)
    params = {
        0: {"s32": rows},
        8: launch.tokens("input", 64 * rows),
        16: {"buffer": "weights", "offset": 0},
        24: launch.allocate(64 * rows),
    }
    return launch.render("sample_mlp", [(rows + 31) // 32, 1, 1], [32, 1, 1], params)


def enc1(width: int, height: int, shift: tuple[int, int], seed: int = 2) -> str:
    launch = LaunchText("enc1", seed)
    params = {
        8: launch.tokens("input", 64 * width * height),
        48: launch.allocate(64 * width * height),
        56: launch.allocate(96 * halved(width) * halved(height)),
        88: launch.texture("colour", width, height),
        112: launch.surface("coarse", width, height),
        120: launch.surface("detail", width, height),
        128: launch.surface("reduced", halved(width), halved(height)),
    }
    return launch.render_layer(width, height, shift, 1, params)


def decoder_params(launch: LaunchText, width: int, height: int, below: int, skip: int) -> dict[int, dict[str, Any]]:
    """What both decoders read, given the channels of their half-size and full-size inputs."""
    return {
        8: launch.tokens("input", below * halved(width) * halved(height)),
        24: launch.tokens("skip", skip * width * height),
        88: launch.texture("reduced", halved(width), halved(height), linear=True),
        96: launch.texture("coarse", width, height),
        112: launch.surface("colour", width, height),
        136: {"f32": 0.5 / halved(width)},
        140: {"f32": 0.5 / halved(height)},
    }


def dec0(width: int, height: int, shift: tuple[int, int], seed: int = 3) -> str:
    launch = LaunchText("dec0", seed)
    params = decoder_params(launch, width, height, below=64, skip=32)
    params[48] = launch.allocate(8 * width * height)
    params[104] = launch.texture("detail", width, height, nans=10)
    params[144] = launch.surface("state", width, height, "rgba8snorm")
    return launch.render_layer(width, height, shift, 1, params)


def dec4(width: int, height: int, shift: tuple[int, int], seed: int = 4) -> str:
    launch = LaunchText("dec4", seed)
    params = decoder_params(launch, width, height, below=160, skip=160)
    params[48] = launch.allocate(160 * width * height)
    return launch.render_layer(width, height, shift, 8, params)


def bundled() -> dict[str, str]:
    """The launch files kept in the repository, by their path in it."""
    return {
        "recipes/mlp.launch.toml": mlp(100),
        "recipes/enc1.launch.toml": enc1(19, 12, shift=(4, 2)),
        "recipes/dec0.launch.toml": dec0(19, 12, shift=(4, 2)),
        "recipes/dec4.launch.toml": dec4(12, 13, shift=(4, 2)),
        "benchmarks/dec0-frame.launch.toml": dec0(1280, 720, shift=(4, 4)),
    }


if __name__ == "__main__":
    for name, text in bundled().items():
        (Path(__file__).resolve().parents[2] / name).write_text(text, encoding="ascii", newline="\n")
