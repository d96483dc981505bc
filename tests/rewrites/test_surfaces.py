"""The shipped bitcode, the executor's `sust`, and the rules written out in NumPy must all agree."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from splicer.launch import Buffer, Image, Launch, Pointer, Redirect, Surface, read_launch
from splicer.link.bodies import disassemble
from splicer.run import Options, execute
from splicer.support.errors import SpliceError
from tests.helpers import CASES, assemble, cases, write_recipe
from tests.rewrites.support import Sides, kernel, planned, using

WIDTH, HEIGHT = 13, 28
KINDS = ["8u", "8i", "8unorm", "8snorm", "16u", "16i", "16unorm", "16snorm", "16f", "32u", "32i", "32f"]
FORMATS = [channels + kind for channels in ("r", "rg", "rgba") for kind in KINDS]
# With a CUDA format that is not normalized, the image itself is, and the image unit does the scaling.
SURFACES = [(name, None) for name in FORMATS] + [(name, 0) for name in FORMATS if "norm" in name]
AT = "[%rd2, {%r1, %r2}]"
RAW = {
    1: f"sust.b.2d.b8.zero {AT}, {{%h0}};",
    4: f"sust.b.2d.b32.zero {AT}, {{%r4}};",
    -4: f"sust.b.2d.v2.b16.zero {AT}, {{%h0, %h1}};",
    8: f"sust.b.2d.v4.b16.zero {AT}, {{%h0, %h1, %h2, %h3}};",
    16: f"sust.b.2d.v4.b32.zero {AT}, {{%r4, %r5, %r6, %r7}};",
}
FORMATTED = {1: f"sust.p.2d.b32.zero {AT}, {{%r4}};", 4: f"sust.p.2d.v4.b32.zero {AT}, {{%r4, %r5, %r6, %r7}};"}
CLAMPED = f"sust.b.2d.b32.clamp {AT}, {{%r4}};"
LOAD = f"suld.b.2d.v2.b32.zero {{%r4, %r5}}, {AT};"
STATEMENTS = [*RAW.values(), *FORMATTED.values(), CLAMPED, LOAD]
PTX = kernel(
    "ld.global.v4.u32 {%r1, %r2, %r3, %r8}, [%rd1]; ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%rd1+16];\n"
    "mov.b64 %rd2, surfaces; mad.wide.u32 %rd2, %r8, 8, %rd2; ld.param.u64 %rd2, [%rd2];\n"
    "mov.b32 {%h0, %h1}, %r4; mov.b32 {%h2, %h3}, %r5;\n"
    + "".join(f"setp.eq.u32 %p1, %r3, {index};\n@%p1 {text}\n" for index, text in enumerate(STATEMENTS))
    + "st.global.v2.u32 [%rd1+16], {%r4, %r5};",
    stride=32,
    parameters=", .param .align 8 .b8 surfaces[1024]",
)
ODD_WORDS = [0x80808080, 0x80008000, 0x7C01FE00, 0x000183FF, 0x7C00FC00, 0x7FFF7F7F, 0xFFFFFFFF, 0, 0x80000000]
ODD_WORDS += [0x7F800001, 0xFFC12345, 0x7F800000, 0xFF800000, 1, 0x3F000000, 0xBF000000, 0x3F800000, 0x33800000]


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Sides(planned(tmp_path_factory.mktemp("surfaces"), PTX))


def words(random, count):
    plain = random.uniform(-1.2, 1.2, (count, 4)).astype(np.float32).view(np.uint32)
    noise, odd = random.integers(0, 2**32, (count, 4), np.uint32), random.choice(np.uint32(ODD_WORDS), (count, 4))
    return np.choose(random.integers(0, 4, (count, 4)), [plain, noise, odd, noise % 300])


@dataclass
class Access:
    """One thread for each x runs `statement` on `image`. Running it sets `pixels`, `linear` and `loaded`."""

    statement: str
    image: Image
    x: np.ndarray
    y: np.ndarray
    values: np.ndarray

    @property
    def inside(self):
        return (self.x >= 0) & (self.x < WIDTH) & (self.y >= 0) & (self.y < HEIGHT)

    @property
    def rows(self):
        return np.frombuffer(self.image.data, np.uint8).reshape(HEIGHT, -1)

    def __repr__(self):
        return f"{self.statement} on {self.image}"


def launch_of(accesses):
    parts, buffers = [], {}
    for index, access in enumerate(accesses):
        parts.append(rows := np.zeros((len(access.x), 8), np.uint32))
        rows[:, 0], rows[:, 1], rows[:, 4:] = access.x, access.y, access.values
        rows[:, 2:4] = STATEMENTS.index(access.statement), index
        if access.image.redirect:
            buffers[access.image.redirect.buffer] = Buffer(8 + 128 * HEIGHT)
    rows, images = np.concatenate(parts), {f"image{index}": access.image for index, access in enumerate(accesses)}
    buffers["data"], block = Buffer.of(rows.tobytes()), min(len(rows), 256)
    params = ({0: Pointer("data")}, {8 * index: Surface(name) for index, name in enumerate(images)})
    return Launch("k", (len(rows) // block, 1, 1), (block, 1, 1), 0, buffers, images, params)


def run(sides, *accesses):
    memory = sides.run(launch_of(accesses))
    loaded = np.split(memory["data"].reshape(-1, 32)[:, 16:24], len(accesses))
    for index, access in enumerate(accesses):
        access.pixels, access.loaded = memory[f"image{index}"], loaded[index]
        access.linear = access.image.redirect and memory[access.image.redirect.buffer][8:]
    return accesses


def scattered(random, statement, image, step, *, aligned=True, row=None):
    # Where two lanes share a channel whose lowest code is lost, the result depends on which of them goes first.
    step *= 1 + (image.format.endswith("16snorm") and image.cuda_format == 0 and not aligned)
    x, y = places(random, row or image.size // HEIGHT, step, aligned=aligned)
    return Access(statement, image, x, y, words(random, len(x)))


def filled(random, name, cuda_format=None, **more):
    size = Image(WIDTH, HEIGHT, name).size
    return Image(WIDTH, HEIGHT, name, words(random, size).tobytes()[:size], cuda_format=cuda_format, **more)


def places(random, row, step, *, aligned):
    """Eight neighbours in each row, none overlapping. Some start before the row or run past it, or are in no row."""
    starts = random.integers(-3 * step, max(row - 3 * step, 1), HEIGHT + 4)
    starts -= starts % step * aligned
    y = np.repeat([*range(HEIGHT), -1, HEIGHT, -(2**31), 2**31 - 1], 8)
    x = (starts[:, None] + step * np.arange(8)).ravel()
    x[::37], x[5::37] = -(2**31), 2**31 - step
    return x, y


def raw_result(rows, access, size):
    rows, touched = rows.copy(), np.zeros(rows.shape, bool)
    for at, row, data in zip(access.x, access.y, access.values.view(np.uint8), strict=True):
        if at >= 0 and 0 <= row < HEIGHT:
            rows[row, at : at + size] = data[: len(rows[row, at : at + size])]
            touched[row, at : at + size] = True
    assert touched.any()
    return rows, touched


@pytest.mark.parametrize("size", RAW, ids=[text.split()[0] for text in RAW.values()])
def test_raw_stores_keep_their_bytes_in_every_format(sides, size):
    random = np.random.default_rng(abs(size))
    images = [(filled(random, *surface), aligned) for surface in SURFACES for aligned in (True, False)]
    for access in run(sides, *(scattered(random, RAW[size], i, abs(size), aligned=aligned) for i, aligned in images)):
        got, pixel = access.pixels.reshape(HEIGHT, -1), access.image.pixel
        expected, touched = raw_result(access.rows, access, abs(size))
        if access.image.cuda_format == 0 and pixel.kind == "snorm":  # the image unit cannot write the lowest code
            code = np.dtype(f"i{pixel.bits // 8}")
            in_touched_pixel = touched.reshape(HEIGHT, WIDTH, -1).any(2).repeat(pixel.channels, 1)
            assert not (got.view(code)[in_touched_pixel] == np.iinfo(code).min).any(), access
            assert np.isin(got.view(code).astype(int) - expected.view(code), (0, 1)).all(), access
        else:
            np.testing.assert_array_equal(got, expected, repr(access))


def test_every_16_bit_code_survives_the_direct_path(sides):
    codes = np.tile(np.arange(65536, dtype=np.uint16).view(np.uint32).reshape(-1, 2), 2)
    y, x = np.divmod(np.arange(len(codes)), 128)
    lowest = {"rgba16f": 0x8000, "rgba16unorm": 0x8000, "rgba16snorm": 0x8001}
    for access in run(
        sides, *(Access(RAW[8], Image(128, 128, name, cuda_format=0), 8 * x, y, codes) for name in lowest)
    ):
        expected = [*range(0x8000), lowest[access.image.format], *range(0x8001, 0x10000)]
        np.testing.assert_array_equal(access.pixels.view(np.uint16), expected)


def scaled(values, top, least):
    clamped = np.clip(np.where(np.isnan(values), 0, values), least, 1).astype(np.float32)
    return np.copysign(np.floor(np.abs(clamped) * np.float32(top) + np.float32(0.5)), clamped)


def halves_toward_zero(values):
    nearest = values.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(values), np.nextafter(nearest, np.float16(0)), nearest)


@np.errstate(all="ignore")
def formatted(bits, pixel, cuda_format):
    values, is_signed = bits.view(np.float32), pixel.kind in ("i", "snorm")
    top = 2 ** (pixel.bits - is_signed) - 1
    if cuda_format == 80:
        scale = np.float32([1023, 1023, 1023, 3])
        values = np.abs(scaled(values, scale, 0)) / scale
    if pixel.kind == "f":
        return halves_toward_zero(values) if pixel.bits == 16 else values
    code = np.dtype(f"{'ui'[is_signed]}{pixel.bits // 8}")
    if pixel.kind in ("u", "i"):
        return np.clip(bits.view(np.int32 if is_signed else np.uint32).astype(int), -is_signed * (top + 1), top).astype(
            code
        )
    if cuda_format is None:
        return scaled(values, top, -is_signed).astype(code)
    return np.rint(np.clip(np.nan_to_num(values.astype(float)), -is_signed, 1) * top).astype(code)


@pytest.mark.parametrize("count", FORMATTED)
def test_formatted_stores_convert_as_zluda_does_in_every_format(sides, count):
    random = np.random.default_rng(count)
    images = [filled(random, *s) for s in (*SURFACES, ("rgba16f", 80), ("rgba32f", 80), ("rgba16unorm", 80))]
    for access in run(sides, *(scattered(random, FORMATTED[count], image, 1, row=WIDTH) for image in images)):
        image, inside = access.image, access.inside
        access.values[:, count:] = 0
        converted = formatted(access.values, image.pixel, image.cuda_format)[:, : image.pixel.channels]
        expected = access.rows.view(converted.dtype).reshape(HEIGHT, WIDTH, -1).copy()
        expected[access.y[inside], access.x[inside]] = converted[inside]
        np.testing.assert_array_equal(access.pixels.view(converted.dtype), expected.ravel(), repr(access))


def test_every_10_bit_fraction_is_correctly_rounded(sides):
    fractions = np.arange(1024, dtype=np.float32) / np.float32(1023)
    values = np.repeat(fractions.view(np.uint32), 4).reshape(-1, 4)
    (access,) = run(sides, Access(FORMATTED[4], Image(1024, 1, "rgba32f", cuda_format=80), range(1024), 0, values))
    np.testing.assert_array_equal(access.pixels.view(np.float32)[::4], fractions)


def test_a_redirect_takes_raw_stores_and_the_image_keeps_its_pixels(sides):
    random, sizes, accesses = np.random.default_rng(1), [], []
    for name in ("rgba16f", "rgba8unorm"):
        for size, aligned in ((size, aligned) for size in RAW for aligned in (True, False)):
            image = filled(random, name, redirect=Redirect(f"linear{len(sizes)}", 128, 8))
            accesses.append(scattered(random, RAW[size], image, abs(size), aligned=aligned, row=8 * WIDTH))
            sizes.append(abs(size))
    for access, size in zip(run(sides, *accesses), sizes, strict=True):
        expected, _ = raw_result(np.zeros((HEIGHT, 8 * WIDTH), np.uint8), access, size)
        np.testing.assert_array_equal(access.linear.reshape(HEIGHT, 128), np.pad(expected, ((0, 0), (0, 24))))
        assert access.pixels.tobytes() == access.image.data


def test_a_redirect_takes_formatted_stores_unless_the_format_is_normalized(sides):
    random = np.random.default_rng(1)
    images = [filled(random, name, redirect=Redirect(name, 128, 8)) for name in ("rgba16f", "r32f", "rgba8unorm")]
    *redirected, normalized = run(sides, *(scattered(random, FORMATTED[4], image, 1, row=WIDTH) for image in images))
    for access in redirected:
        expected, inside = np.zeros((HEIGHT, 16, 4), np.float16), access.inside
        expected[access.y[inside], access.x[inside]] = formatted(access.values, images[0].pixel, None)[inside]
        np.testing.assert_array_equal(access.linear.view(np.float16), expected.ravel())
        assert access.pixels.tobytes() == access.image.data
    assert not normalized.linear.any()
    assert normalized.pixels.tobytes() != normalized.image.data


def test_a_packed_redirect_takes_formatted_stores_as_ten_bits_and_drops_raw_ones(sides):
    random = np.random.default_rng(3)
    images = [filled(random, "rgba16f", redirect=Redirect(name, 128, 8, is_packed=True)) for name in ("one", "two")]
    accesses = scattered(random, FORMATTED[4], images[0], 1, row=WIDTH), scattered(random, RAW[4], images[1], 4)
    access, raw = run(sides, *accesses)
    halves = formatted(access.values, images[0].pixel, None).astype(np.float64)
    codes = np.floor(np.clip(np.nan_to_num(halves), 0, 1) * [1023, 1023, 1023, 3] + 0.5).astype(np.uint32)
    expected, inside = np.zeros((HEIGHT, 32), np.uint32), access.inside
    expected[access.y[inside], access.x[inside]] = (codes << [0, 10, 20, 30]).sum(axis=1)[inside]
    assert len(set(expected.ravel())) > 50
    np.testing.assert_array_equal(access.linear.view(np.uint32), expected.ravel())
    assert not raw.linear.any()
    assert [each.pixels.tobytes() for each in (access, raw)] == [image.data for image in images]


def test_loads_give_the_bytes_and_zero_outside(sides):
    random = np.random.default_rng(2)
    for access in run(sides, *(scattered(random, LOAD, filled(random, *s), 8, aligned=False) for s in SURFACES)):
        if access.image.cuda_format is None:
            for at, row, loaded in zip(access.x, access.y, access.loaded, strict=True):
                expected = access.rows[row, at : at + 8].tobytes() if at >= 0 and 0 <= row < HEIGHT else b""
                assert loaded.tobytes() == expected.ljust(8, b"\0"), access


def test_clamp_stores_at_the_nearest_edge(sides):
    x, y, values = np.array([-8, 400]), np.array([9, -9]), np.uint32([[1] * 4, [2] * 4])
    (access,) = run(sides, Access(CLAMPED, Image(3, 2, "rgba16f"), x, y, values))
    assert access.pixels.view(np.uint32).tolist() == [0, 0, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0]


def test_the_library_has_no_operation_that_fails_in_a_strict_fp_kernel(sides, tmp_path):
    ir = disassemble(sides.build.bitcode)
    assert not re.findall(r"\b(?:fcmp|fdiv|sitofp|fptosi)\b", ir)
    outlined = re.findall(r"(?m)^define internal [^@]*@(\S+)", ir)
    assert outlined and all("store_bytes" in name or "load_raw" in name for name in outlined)
    (tmp_path / "spliced.ptx").write_text(sides.build.spliced.text)
    assemble(tmp_path / "spliced.ptx")


@pytest.mark.parametrize(("numerics", "code"), [("amd", 128), ("hopper", 127)])
def test_the_numerics_differ_on_half_of_unorm8(sides, numerics, code):
    launch = launch_of([Access(FORMATTED[4], Image(1, 1, "r8unorm"), [0], [0], 0x3F000000)])
    assert execute(sides.plan.kernel.module, launch, Options(numerics)).memory["image0"].tolist() == [code]


@pytest.mark.slow
@pytest.mark.parametrize("case", cases("images"))
def test_recorded_cases_are_identical_and_as_on_an_h100_but_for_the_known_differences(tmp_path, case):
    launch = read_launch(case / "launch.toml")
    whole = "whole = true" if case.name.startswith(("linear", "point")) else ""
    plan = planned(tmp_path, case / "kernel.ptx", cut=whole, entry=launch.entry)
    memory = Sides(plan).run(launch)
    is_same = all(memory[path.stem].tobytes() == path.read_bytes() for path in (case / "expected").iterdir())
    differs = ("formatted-8-bit", "formatted-f16", "fetch-missing-channels", "linear-general")
    assert is_same or case.name in differs


def test_verify_sees_a_store_that_the_library_gets_wrong(splice, tmp_path):
    """Under `hopper` the original rounds as an H100 does, and the library still as ZLUDA."""
    case = CASES / "images" / "formatted-8-bit"
    entry = read_launch(case / "launch.toml").entry
    recipe = write_recipe(tmp_path, case / "kernel.ptx", entry=entry, launch=case / "launch.toml", more=using())
    assert splice("verify", recipe, "--json").json["verdict"] == "identical"
    assert splice("verify", recipe, "--numerics", "hopper", "--json").json["verdict"] == "different"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("cuda_format = 194", "does not fit"),
        ("redirect = { buffer = 'nowhere' }", "no buffer"),
        ("redirect = { buffer = 'out', pitch = 20 }", "multiples of 8"),
        ("redirect = { buffer = 'out', offset = 8 }", "ends at byte 40"),
    ],
)
def test_a_launch_cannot_describe_an_impossible_surface(tmp_path, keys, complaint):
    text = "entry = 'k'\ngrid = [1]\nblock = [1]\n[buffers.out]\nsize = 32\n"
    text += "[images.a]\nwidth = 2\nheight = 2\nformat = 'rgba16f'\n"
    (tmp_path / "launch.toml").write_text(text + "cuda_format = 80\nredirect = { buffer = 'out' }")
    assert read_launch(tmp_path / "launch.toml").images["a"].redirect == Redirect("out", 16)
    (tmp_path / "launch.toml").write_text(text + keys)
    with pytest.raises(SpliceError, match=complaint):
        read_launch(tmp_path / "launch.toml")


def test_a_generated_body_keeps_its_loads_and_stores_in_order(tmp_path):
    text = """ld.param.u64 %rd2, [surface]; ld.global.v2.u64 {%rd3, %rd4}, [%rd1]; setp.lt.u32 %p1, %r0, 3;
        suld.b.2d.b32.trap {%r1}, [%rd2, {4, %r0}];
        sust.b.2d.v2.b64.zero [%rd2, {0, %r0}], {%rd3, %rd4};
        suld.b.2d.v4.b8.clamp {%h0, %h1, %h2, %h3}, [%rd2, {400, %r0}];
        @%p1 sust.b.2d.cs.v4.b8.trap [%rd2, {4, %r0}], {%h3, %h2, %h1, %h0};
        suld.b.2d.b32.trap {%r2}, [%rd2, {4, %r0}];
        suq.width.b32 %r3, [%rd2]; suq.height.b32 %r4, [%rd2];
        st.global.v4.u32 [%rd1], {%r1, %r2, %r3, %r4};"""
    plan = planned(tmp_path, kernel(text, stride=16, parameters=", .param .u64 surface"), cut="whole = true")
    buffers, images = {"data": Buffer.of(bytes(range(64)))}, {"image": Image(2, 4, "rgba16f", b"\1" * 64)}
    launch = Launch("k", (1, 1, 1), (4, 1, 1), 0, buffers, images, ({0: Pointer("data")}, {0: Surface("image")}))
    got = Sides(plan).run(launch)["data"].view(np.uint32).reshape(4, 4)
    assert got[[0, 3]].tolist() == [[0x01010101, 0x0C0D0E0F, 2, 4], [0x01010101, 0x37363534, 2, 4]]
