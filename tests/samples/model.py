"""The samples' mathematics as docs/internals/samples.md gives it: whole matrices in channel order, no lanes.

`expected(launch)` returns the final bytes of every buffer and image, for any size and shift. Arrays have one
leading axis for the windows.
"""

from functools import reduce
from operator import add

import numpy as np

from extracted.samples.launches import WEIGHTS, halved, place
from splicer.launch.contents import contents
from tests.samples.arithmetic import (
    bilinear,
    decode,
    encode,
    exp2,
    f16,
    f32,
    fma,
    fma32,
    mm,
    q,
    rcp,
    rsqrt,
    snorm8,
    stored_order,
)

LOG2_E = f32(1.4426950216293335)
LINE = np.arange(8)
TOKEN_X = np.concatenate([np.tile(LINE, 10), np.full(8, -1), np.full(8, 8)])
TOKEN_Y = np.concatenate([np.repeat([*LINE, -1, 8], 8), LINE, LINE])
CELL_Y, CELL_X = np.divmod(np.arange(16), 4)
FEATURES = {"E": [12, 13, 18, 19, 20, 21, 22, 23], "D": [12, 13, None, 18, 19, 20, 21, None]}


def row_sum(v):
    tiles = v.reshape(*v.shape[:-1], -1, 2, 2, 4, 2)  # [step of 32, tile // 2, tile % 2, t, c]
    even, odd = np.moveaxis(reduce(add, np.moveaxis(tiles[..., 0, :, :, :] + tiles[..., 1, :, :, :], -4, 0)), -3, 0)
    s = np.moveaxis(even + odd, -2, 0)
    pair = (s[0] + s[1]) + (s[2] + s[3])
    return pair[..., :1] + pair[..., 1:]


def norm(x, gains):
    return x * (f16(rsqrt(row_sum(x * x) + f16(2**-13))) * gains)


def act(x):
    y = np.clip(x, f16(-2), f16(2))
    return x * (f16(0.5) + y * (f16(0.412109375) - f16(0.0810546875) * np.abs(y)))


def exponential(s):
    m = np.clip(s * f16(0.017181396484375), f16(-0.55615234375), f16(0.55615234375))
    u = fma(m, fma(m, -m, 0.92724609375), 1.375)
    return (u.view(np.uint16) << 5 & 0x7FE0).view(f16)


def sigmoid(v):
    return f16(rcp(1 + exp2(-LOG2_E * f32(v))))


def tanh(v):
    v = f32(v)
    s, magnitude = v * v, np.abs(v)
    p = f32(0.01573968306183815)
    for coefficient in (-0.05230396240949631, 0.13315297663211823, -0.33332768082618713, 0):
        p = fma32(p, s, coefficient)
    large = fma32(rcp(exp2(f32(2.885390043258667) * magnitude) + 1), -2, 1)
    large = np.copysign(np.where(magnitude >= f32(9.0109138), f32(1), large), v)
    return np.where(magnitude < f32(0.6), fma32(p, v, v), large)


def block(x, w, heads):
    """96 tokens in, the window's 64 out."""
    normal = q(norm(x, w["g0"]))
    residual = x[:, :64] + w["t0"]
    for head in range(heads):
        z, v = q(mm(normal, w[f"Wk{head}"])), q(mm(normal, w[f"Wv{head}"]))
        e = exponential(mm(z[:, :64], z.mT, w[f"bias{head}"]))
        shares = q(e * f16(rcp(row_sum(e))))
        residual = mm(q(mm(shares, v)), w[f"Wo{head}"], residual)
    normal = q(norm(residual, w["g1"]))
    y = residual + w["t1"]
    for branch in range(x.shape[-1] // 8):
        y = mm(q(act(mm(normal, w[f"W1_{branch}"], w[f"b1_{branch}"]))), w[f"W2_{branch}"], y)
    return y


def filter_weights(logits):
    """Nine arrays, each ready to multiply a colour."""
    logits = logits[..., :9]
    e = np.moveaxis(exp2(LOG2_E * f32(logits - logits.max(axis=-1, keepdims=True))), -1, 0)
    total = (e[0] + e[1]) + (e[2] + e[3]) + (e[4] + e[5]) + (e[6] + e[7]) + e[8]
    return (f16(e) * f16(rcp(total)))[..., None]


def chain(texels, weights):
    return reduce(lambda total, term: fma(*term, total), zip(texels, weights, strict=True), f16(0))


def mirror(v, size):
    return np.minimum(np.abs(v), 2 * size - 2 - np.abs(v))


def read_matrix(codes, rows, columns, rows_per_phase):
    """Undo the tiling of a weight matrix, which restarts with each phase that reads it."""
    k, n = np.ogrid[:rows, :columns]
    tile = rows_per_phase // 32 * (n >> 4) + k % rows_per_phase // 32
    within = 64 * (n & 7) + 16 * (k >> 2 & 3) + 8 * (n >> 3 & 1) + 4 * (k >> 4 & 1) + (k & 3)
    matrix = np.empty((rows, columns), f16)
    matrix[stored_order(rows)] = decode(codes[k // rows_per_phase * rows_per_phase * columns + 512 * tile + within])
    return matrix


def read_weights(sample, image):
    """Every matrix and vector of a weight image, by name and in channel order."""
    weights = {}
    for offset, field in place(WEIGHTS[sample]):
        data = image[offset : offset + field.size]
        if field.type == "f16":
            weights[field.name] = data.view(f16).reshape(field.shape)
        else:
            rows_per_phase = 32 if field.name.startswith(("Wk", "Wv")) else field.shape[0]
            weights[field.name] = read_matrix(data, *field.shape, rows_per_phase)
    return weights


def store(target, x, y, values):
    """Write values at [y, x], dropping those outside."""
    inside = (x >= 0) & (x < target.shape[1]) & (y >= 0) & (y < target.shape[0])
    target[y[inside], x[inside]] = values[inside]


class Memory:
    """A launch's buffers and images, reached as a kernel reaches them: by byte offset in its parameter block."""

    def __init__(self, launch):
        self.launch = launch
        (self.params,) = launch.params
        self.bytes = {name: contents(item) for name, item in launch.memory.items()}

    def value(self, param):
        return self.params[param].value if param in self.params else 0

    def buffer(self, param):
        return self.bytes[self.params[param].buffer][self.params[param].offset :]

    def image(self, param, dtype=f16):
        name = self.params[param].image
        image = self.launch.images[name]
        return self.bytes[name].view(dtype).reshape(image.height, image.width, 4)


class Layer(Memory):
    """The windows of a Swin layer's launch. `x` and `y` are the pixels of each window's 64 queries."""

    def __init__(self, sample, launch):
        super().__init__(launch)
        self.weights = read_weights(sample, self.buffer(40))
        self.size = self.value(0), self.value(4)
        self.half_size = halved(self.size[0]), halved(self.size[1])
        by, bx = np.indices((launch.grid[1], launch.grid[0])).reshape(2, -1, 1)
        self.x0, self.y0 = 8 * bx - self.value(80), 8 * by - self.value(82)
        self.token_x, self.token_y = self.x0 + TOKEN_X, self.y0 + TOKEN_Y
        self.x, self.y = self.token_x[:, :64], self.token_y[:, :64]

    def planes(self, param, channels, size):
        width, height = size
        return self.buffer(param)[: channels * height * width].reshape(-1, height, width, 32)

    def read_tokens(self, param, channels, size, x, y):
        codes = np.concatenate(self.planes(param, channels, size)[:, mirror(y, size[1]), mirror(x, size[0])], axis=-1)
        return decode(codes)[..., np.argsort(stored_order(channels))]

    def write_tokens(self, param, size, x, y, values):
        channels = values.shape[-1]
        codes = encode(values)[..., stored_order(channels)]
        for index, plane in enumerate(self.planes(param, channels, size)):
            store(plane, x, y, codes[..., 32 * index : 32 * index + 32])

    def write_colour(self, param, x, y, colour):
        store(self.image(param), x, y, np.concatenate([colour, np.ones_like(colour[..., :1])], axis=-1))

    def taps(self):
        def inside(v, size):
            return np.where(v < 0, 1, np.where(v >= size, size - 2, v))

        width, height = self.size
        return [(inside(self.x + dx, width), inside(self.y + dy, height)) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]

    def colour_at_pixels(self, param):
        """Pixels outside the image get some texel or other: nothing is stored for them."""
        return self.image(param)[self.y % self.size[1], self.x % self.size[0], :3]

    def expand(self, matrix, bias):
        """A decoder's 96 input tokens."""
        left, top = (self.x0 >> 1) - 1, (self.y0 >> 1) - 1
        dy, dx = np.divmod(np.arange(36), 6)
        below = self.read_tokens(8, len(matrix), self.half_size, left + dx, top + dy)
        quarters = q(mm(below, matrix, bias)).reshape(len(below), 36, 4, -1)
        x, y = self.token_x, self.token_y
        window = np.arange(len(below))[:, None]
        expanded = quarters[window, 6 * ((y >> 1) - top) + (x >> 1) - left, 2 * (y & 1) + (x & 1)]
        return expanded + self.read_tokens(24, expanded.shape[-1], self.size, x, y)

    def blend(self, logits):
        """A decoder's colour."""
        filtered = chain([bilinear(self.image(88)[..., :3], x, y) for x, y in self.taps()], filter_weights(logits))
        gate = sigmoid(logits[..., 9:10])
        return fma(self.colour_at_pixels(96), 1 - gate, filtered * gate)


def mlp(launch):
    memory = Memory(launch)
    w, size = read_weights("mlp", memory.buffer(16)), 64 * memory.value(0)
    x = decode(memory.buffer(8)[:size].reshape(-1, 64))[:, np.argsort(stored_order(64))]
    for layer in range(2):
        x = q(act(mm(x, w[f"W{layer}"], w[f"b{layer}"])))
    memory.buffer(24)[:size] = encode(mm(x, w["W2"], w["b2"]))[:, stored_order(64)].ravel()
    return memory.bytes


def enc1(launch):
    layer = Layer("enc1", launch)
    w = layer.weights
    tokens = q(block(layer.read_tokens(8, 64, layer.size, layer.token_x, layer.token_y), w, heads=2))
    layer.write_tokens(48, layer.size, layer.x, layer.y, tokens)

    def corners(values):
        return [values[:, 8 * (2 * CELL_Y + dy) + 2 * CELL_X + dx] for dy in (0, 1) for dx in (0, 1)]

    cells = (layer.x0 >> 1) + CELL_X, (layer.y0 >> 1) + CELL_Y
    layer.write_tokens(56, layer.half_size, *cells, mm(np.concatenate(corners(tokens), axis=-1), w["Wm"], w["bm"]))

    logits = mm(tokens, w["Wh"], w["bh"])
    texels, weights = [layer.image(88)[y, x, :3] for x, y in layer.taps()], filter_weights(logits)
    filtered = fma(texels[8], weights[8], chain(texels[0:8:2], weights[0:8:2]) + chain(texels[1::2], weights[1::2]))
    detail = sigmoid(logits[..., 9:12]) * filtered
    coarse = filtered - detail
    a = corners(f16(0.25) * coarse)
    layer.write_colour(112, layer.x, layer.y, coarse)
    layer.write_colour(120, layer.x, layer.y, detail)
    layer.write_colour(128, *cells, (a[0] + a[1]) + (a[2] + a[3]))
    return layer.bytes


def dec0(launch, preset="E"):
    layer = Layer("dec0", launch)
    w, (width, height) = layer.weights, layer.size
    y = block(layer.expand(w["We"], w["be"]), w, heads=2)

    features = np.stack([np.zeros_like(y[..., 0]) if c is None else y[..., c] for c in FEATURES[preset]], axis=-1)
    store(layer.buffer(48)[: 8 * width * height].reshape(height, width, 8), layer.x, layer.y, encode(features))
    store(layer.image(144, np.int8), layer.x, layer.y, snorm8(tanh(y[..., 14:18])))
    colour, detail = layer.blend(y), layer.colour_at_pixels(104)
    layer.write_colour(112, layer.x, layer.y, np.where(np.isnan(detail), colour, colour + detail))
    return layer.bytes


def dec4(launch):
    layer = Layer("dec4", launch)
    w = layer.weights
    matrix, bias = (np.concatenate([w[f"{name}{part}"] for part in range(4)], axis=-1) for name in ("We", "be"))
    tokens = q(block(layer.expand(matrix, bias), w, heads=8))
    layer.write_tokens(48, layer.size, layer.x, layer.y, tokens)
    layer.write_colour(112, layer.x, layer.y, layer.blend(mm(tokens, w["Wh"][:, :10], w["bh"])))
    return layer.bytes


MODELS = {
    "sample_mlp": mlp,
    **{f"cuda_dldn_engine_swin_{layer.__name__}_kernel": layer for layer in (enc1, dec0, dec4)},
}


def expected(launch):
    return MODELS[launch.entry](launch)
