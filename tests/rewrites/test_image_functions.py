"""Our image functions as machine code: against the PTX that they stand for, and against ROCm's own."""

from itertools import product

import numpy as np
import pytest

from splicer.api.build import BuildOptions, prepare
from splicer.launch import Buffer, Image, Launch, Pointer, Scalar, Surface, Texture
from splicer.link.bodies import undefined_in
from splicer.link.rocm import IMAGE_FUNCTIONS, rocm_libraries
from splicer.link.rocm_folder import find_device_libraries
from splicer.run import execute, read_code_object
from splicer.toolchain.codegen import code_object, generate
from tests.rewrites.support import kernel, planned

AT = "[%rd2, {%r1, %r2}]"
READS = [
    f"tex.2d.v4.f32.f32 FOUR, {AT}",
    f"tex.level.2d.v4.f32.f32 FOUR, {AT}, 0f00000000",
    *(f"tld4.{channel}.2d.v4.f32.f32 FOUR, {AT}" for channel in "rgba"),
    "tex.2d.v4.f32.s32 FOUR, [%rd2, {%r3, %r4}]",
]
FOUR = "{%r10, %r11, %r12, %r13}"
THREADS = 256
WORDS = 4 * len(READS) + 8
BODY = f"""ld.param.u64 %rd2, [texture]; ld.param.u64 %rd3, [surface]; ld.global.v4.b32 {{%r1, %r2, %r3, %r4}}, [%rd1];
    {"".join(f"{read}; st.global.v4.b32 [%rd1+{16 * i + 32}], FOUR;" for i, read in enumerate(READS))}
    txq.width.b32 %r10, [%rd2]; txq.height.b32 %r11, [%rd2]; st.global.v2.b32 [%rd1+16], {{%r10, %r11}};
    shl.b32 %r5, %r3, 2; sust.b.2d.b32.zero [%rd3, {{%r5, %r4}}], {{%r0}};""".replace("FOUR", FOUR)
WIDTH, HEIGHT = 13, 7


@pytest.fixture(scope="module", params=["gfx1201", pytest.param("gfx1100", marks=pytest.mark.slow)])
def build(request, tmp_path_factory):
    ptx = kernel(BODY, stride=4 * WORDS, parameters=", .param .u64 texture, .param .u64 surface")
    built = prepare(planned(tmp_path_factory.mktemp("images"), ptx, cut="whole = true"), BuildOptions(request.param))
    assert set(undefined_in(built.bitcode)) == IMAGE_FUNCTIONS
    return built


def launches():
    """Coordinates lie on the edges of texels, just to either side of them, and anywhere between."""
    random = np.random.default_rng(0)
    for filter_, normalized, address in product(("point", "linear"), (False, True), ("clamp", "wrap", "border")):
        rows = np.zeros((THREADS, WORDS), "<i4")
        places = random.integers(-3, 16, (THREADS, 2)) + random.choice([0, 1e-4, -1e-4, 0.3, 0.5, 0.8], (THREADS, 2))
        rows[:, :2] = (places / ((WIDTH, HEIGHT) if normalized else 1)).astype("<f4").view("<i4")
        rows[:, 2:4] = np.stack(np.divmod(np.arange(THREADS), 16), -1) - 1
        pixels = random.uniform(1, 2, 4 * WIDTH * HEIGHT).astype("<f4").tobytes()
        texture = Image(WIDTH, HEIGHT, "rgba32f", pixels, filter=filter_, normalized=normalized, address=address)
        images = {"texture": texture, "surface": Image(WIDTH, HEIGHT, "rg16f")}
        handles = [Texture("texture"), Scalar("u64", 0)] if address == "border" else [Texture("texture")]
        for handle in handles:
            params = ({0: Pointer("data")}, {0: handle}, {0: Surface("surface")})
            yield Launch("k", (1, 1, 1), (THREADS, 1, 1), 0, {"data": Buffer.of(rows.tobytes())}, images, params)


def loaded(folder, name, data):
    (folder / name).write_bytes(data)
    return read_code_object(folder / name)


def assert_alike(first, second):
    for launch in launches():
        expected, found = execute(first, launch).memory, execute(second, launch).memory
        assert expected["surface"].any()
        for name in ("data", "surface"):
            np.testing.assert_array_equal(found[name], expected[name], f"{name}, {launch.images['texture']}")


def test_they_do_what_the_ptx_does(build, tmp_path):
    assert_alike(build.plan.kernel.module, loaded(tmp_path, "ours.hsaco", build.code_object))


@pytest.mark.skipif(not find_device_libraries(), reason="needs ROCm's device libraries")
def test_they_do_what_rocms_do(build, tmp_path):
    gpu = build.options.gpu
    libraries = rocm_libraries(IMAGE_FUNCTIONS, gpu)
    with_rocm = code_object(
        generate(build.machine_code["body"].kernel_ir, [build.bitcode, *libraries.bitcodes], gpu), gpu
    )
    assert with_rocm != build.code_object
    assert_alike(loaded(tmp_path, "rocm.hsaco", with_rocm), loaded(tmp_path, "ours.hsaco", build.code_object))
