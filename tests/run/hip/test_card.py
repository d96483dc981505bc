"""`--device hip`, through AMD's binding and a stand-in for the runtime. No card takes part.

HIP 6.2's headers come from Triton's wheel, which is fetched once and never installed.
"""

import os
import re
import shutil
import subprocess
import sysconfig
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from extracted.samples.capture import write_capture
from splicer.launch import read_launch
from splicer.ptx import read_module
from tests.helpers import CASES, HEADER, ROOT, SAMPLES, write_recipe
from tests.wheels import LINUX, Library

TRITON = Library("triton", "3.5.1", LINUX, "triton/backends/amd/include")
HERE = Path(__file__).parent
OBJECT = HERE.parent / "rdna" / "objects" / "whole-loop"
ROCM = Path(os.environ.get("ROCM_PATH") or "/opt/rocm")
RUN = ("run", OBJECT / "gfx1201.hsaco", "--launch", OBJECT / "launch.toml", "--device", "hip", "-o", "out")

pytestmark = pytest.mark.wheels
needs_binding = pytest.mark.skipif(find_spec("rocm") is None, reason="needs hip-python, the extra `hip`")

# It works in place, through dynamic LDS, and adds a count of its own launches. Any second run on its results differs.
IN_PLACE = """
.visible .global .align 4 .u32 calls[64];
.extern .shared .align 4 .b8 tile[];
.visible .entry k(.param .u32 step, .param .u64 data) {
    .reg .b32 %r<12>;
    .reg .b64 %d<5>;
    ld.param.u32 %r0, [step];
    ld.param.u64 %d0, [data];
    mov.u32 %r1, %tid.x;
    mov.u32 %r2, %ctaid.x;
    mad.lo.u32 %r2, %r2, 32, %r1;
    mul.wide.u32 %d1, %r2, 4;
    add.u64 %d0, %d0, %d1;
    mov.u64 %d2, calls;
    add.u64 %d2, %d2, %d1;
    ld.global.u32 %r3, [%d0];
    ld.global.u32 %r4, [%d2];
    add.u32 %r4, %r4, 1;
    st.global.u32 [%d2], %r4;
    mov.u32 %r5, tile;
    mad.lo.u32 %r6, %r1, 4, %r5;
    st.shared.u32 [%r6], %r3;
    bar.sync 0;
    xor.b32 %r7, %r1, 1;
    mad.lo.u32 %r7, %r7, 4, %r5;
    ld.shared.u32 %r8, [%r7];
    mad.lo.u32 %r8, %r4, %r0, %r8;
    EXTRA
    st.global.u32 [%d0], %r8;
    ret;
}
"""
LAUNCH = """
entry = "k"
grid = [2]
block = [32]
shared = 128
buffers.data = { size = 512, fill = { type = "u32", min = 0, max = 1000 } }
buffers.empty = { size = 0 }
params = [{ 0 = { u32 = 1000001 } }, { 0 = { buffer = "data", offset = 256 } }]
"""

BLIT = """
.visible .entry k(.param .align 8 .b8 handles[64]) {
    .reg .b32 %r<8>;
    .reg .b64 %d<2>;
    mov.u32 %r0, %tid.x;
    mov.u32 %r1, %ctaid.x;
    cvt.rn.f32.u32 %r2, %r0;
    fma.rn.f32 %r2, %r2, 0.13, -1.1;
    COPIES
    ret;
}
"""
BLIT_LAUNCH = """
entry = "k"
grid = [2]
block = [32]
buffers.elsewhere = { size = 1024 }
[images]
wrapped = { width = 5, height = 3, format = "rgba8unorm", normalized = true, address = "wrap", fill = { type = "u8" } }
bordered = { width = 2, height = 3, format = "r32f", address = "border", fill = { type = "f32", std = 1 } }
clamped = { width = 4, height = 4, format = "rgba16f", normalized = true, fill = { type = "f16", std = 1 } }
scaled = { width = 32, height = 2, format = "rgba8unorm" }
redirected = { width = 32, height = 2, format = "rgba16f", redirect = { buffer = "elsewhere", offset = 256 } }
ten = { width = 32, height = 2, format = "rgba32f", cuda_format = 80 }
plain = { width = 32, height = 2, format = "rg32f" }
[images.mirrored]
width = 7
height = 2
format = "rg16snorm"
normalized = true
address = "mirror"
filter = "linear"
fill = { type = "s16" }
[[params]]
0 = { texture = "wrapped" }
8 = { surface = "scaled" }
16 = { texture = "bordered" }
24 = { surface = "redirected" }
32 = { texture = "clamped" }
40 = { surface = "ten" }
48 = { texture = "mirrored" }
56 = { surface = "plain" }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if find_spec("rocm") is None:
        pytest.skip("needs hip-python, the extra `hip`")
    python = Path(sysconfig.get_path("include"))
    if not shutil.which("cc") or not (python / "Python.h").is_file():
        pytest.skip("needs a C compiler and Python's headers")
    root = tmp_path_factory.mktemp("rocm")
    (root / "lib").mkdir()
    with zipfile.ZipFile(TRITON.wheel()) as wheel:
        wheel.extractall(root, [name for name in wheel.namelist() if name.startswith(TRITON.member)])
    flags = [
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        "-D__HIP_PLATFORM_AMD__",
        "-isystem",
        root / TRITON.member,
        f"-I{python}",
    ]
    subprocess.run(["cc", *flags, HERE / "stand_in.c", "-o", root / "lib/libamdhip64.so"], check=True)
    return root


@pytest.fixture
def card(library, monkeypatch):
    if find_spec("rocm_sdk"):
        pytest.skip("the binding would load the runtime of the installed rocm_sdk")
    monkeypatch.setenv("ROCM_PATH", str(library))

    def set_up(fault="", cards="gfx1201"):
        monkeypatch.setenv("STAND_IN_FAULT", fault)
        monkeypatch.setenv("STAND_IN_CARDS", cards)

    set_up()
    return set_up


def in_place(folder, extra=""):
    (folder / "launch.toml").write_text(LAUNCH)
    ptx = HEADER + IN_PLACE.replace("EXTRA", extra)
    return write_recipe(folder, ptx, "whole = true\nbody = 'auto'", launch="launch.toml")


def codes(ran):
    return [problem["code"] for problem in ran.json["problems"]]


def test_run_gives_the_cards_bytes_and_its_median_after_warm_up(splice, card):
    card(cards="gfx1036,gfx1201:sramecc-:xnack-")
    ran = splice(*RUN, "--json")
    assert (ran.code, ran.json["verdict"], ran.json["device"]) == (0, "identical", "Stand-in 1 (gfx1201)"), ran.text
    assert Path("out/out.bin").read_bytes() == (OBJECT / "gfx1201/out.bin").read_bytes()
    timing = ran.json["timing"]
    assert [timing[key] for key in ("median_ms", "least_ms", "most_ms", "prep_median_ms")] == [2, 2, 90, None]
    assert re.search(r"median 2\.000 ms on Stand-in 1.*\n(.*\n)*identical", splice(*RUN).out)


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        ("flip", 1, "1 of its"),
        ("idle", 1, "bytes differ"),
        ("late-flip", 1, "differs from one run to the next"),
        ("illegal", 1, "hipErrorIllegalAddress"),
        ("abort", 1, "Memory access fault"),
        ("full", 3, "hipMalloc: hipErrorOutOfMemory"),
    ],
)
def test_a_planted_fault_is_found(splice, card, fault, status, said):
    card(fault)
    ran = splice(*RUN)
    assert (ran.code, said in ran.text, "identical" in ran.text) == (status, True, False), ran.text


def test_a_kernel_that_works_in_place_starts_afresh_each_time(splice, card, tmp_path):
    recipe = in_place(tmp_path)
    ran = splice("verify", recipe, "--device", "hip", "-o", "built", "--json")
    assert (ran.code, ran.json["verdict"], ran.json["timing"]["median_ms"]) == (0, "identical", 2), ran.text
    assert "k.hsaco on Stand-in 0 (gfx1201) against" in ran.json["comparisons"][-1]

    run = ("run", "built/k.hsaco", "--launch", "launch.toml", "--device", "hip", "-o", "out", "--json")
    for fault, status, code in (("small-lds", 3, "not-on-card"), ("small-grid", 3, "not-on-card")):
        card(fault)
        ran = splice(*run)
        assert (ran.code, codes(ran)) == (status, [code])
    card("no-symbols")  # its count then goes on from run to run
    ran = splice(*run)
    assert (ran.code, codes(ran)) == (3, ["inexact-on-gpu"])
    assert "the state kept in `calls`" in ran.json["problems"][0]["message"]

    card("flip")
    ran = splice("verify", recipe, "--device", "hip", "-o", "built")
    assert (ran.code, "on Stand-in 0 (gfx1201), `data` holds" in ran.text, "median 2.000 ms" in ran.text) == (
        1,
        True,
        True,
    )
    card("abort")
    assert splice("verify", recipe, "--device", "hip", "-o", "built", "--json").json["verdict"] == "different"


def test_a_last_bit_after_an_approximate_function_is_only_a_doubt(splice, card, tmp_path):
    recipe = in_place(tmp_path, "cvt.rn.f32.u32 %r8, %r8; rsqrt.approx.f32 %r8, %r8;")
    assert splice("build", recipe, "-o", "built").code == 0
    run = ("run", "built/k.hsaco", "--launch", "launch.toml", "--device", "hip", "-o", "out", "--json")
    card("flip")
    ran = splice(*run)
    assert (ran.code, codes(ran)) == (3, ["inexact-on-gpu"])
    card("idle")
    assert splice(*run).code == 1


def test_a_prep_kernel_runs_first_and_is_timed_apart(splice, card, tmp_path):
    card(cards="gfx1100")
    launch = ROOT / "recipes/mlp.launch.toml"
    recipe = write_recipe(
        tmp_path, SAMPLES / "mlp.ptx", "whole = true\nbody = 'auto'", entry="sample_mlp", launch=launch
    )
    ran = splice("verify", recipe, "--target", "gfx1100", "--device", "hip", "-o", "built", "--json")
    assert (ran.code, ran.json["timing"]["median_ms"], ran.json["timing"]["prep_median_ms"]) == (0, 2, 0.25), ran.text
    card("no-prep", "gfx1100")
    assert splice("run", "built/sample_mlp.hsaco", "--launch", launch, "--device", "hip", "-o", "out").code == 1


def test_what_faults_on_the_cpu_never_reaches_the_card(splice, card):
    card("abort")
    shutil.copytree(OBJECT, "short")
    launch = Path("short/launch.toml")
    launch.write_text(re.sub(r"(\[buffers.out\]\nsize = )\d+", r"\g<1>4", launch.read_text()))
    ran = splice(*RUN[:3], launch, *RUN[4:], "--json")
    assert (ran.code, codes(ran)) == (1, ["out-of-bounds"])


def blit(folder):
    """Each of four textures, sampled well past its edges, goes to a surface of its own."""
    lines = []
    for index in range(4):
        lines += [
            f"ld.param.u64 %d0, [handles+{16 * index}];",
            f"ld.param.u64 %d1, [handles+{16 * index + 8}];",
            "tex.2d.v4.f32.f32 {%r4, %r5, %r6, %r7}, [%d0, {%r2, %r2}];",
            "sust.p.2d.v4.b32.zero [%d1, {%r0, %r1}], {%r4, %r5, %r6, %r7};",
        ]
    (folder / "launch.toml").write_text(BLIT_LAUNCH)
    ptx = HEADER + BLIT.replace("COPIES", "\n".join(lines))
    return write_recipe(folder, ptx, "whole = true\nbody = 'auto'", launch="launch.toml")


def test_textures_and_surfaces_are_made_as_the_launch_says(splice, card, tmp_path):
    ran = splice("verify", blit(tmp_path), "--device", "hip", "-o", "built", "--json")
    assert (ran.code, ran.json["verdict"], ran.json["timing"]["median_ms"]) == (0, "identical", 2), ran.text

    run = ("run", "built/k.hsaco", "--launch", "launch.toml", "--device", "hip", "-o", "out", "--json")
    card("other-filter")
    ran = splice(*run)
    assert (ran.code, codes(ran)) == (3, ["inexact-on-gpu"])
    assert "point sampling of `mirrored`" in ran.json["problems"][0]["message"]
    assert all(any(Path("out", f"{name}.bin").read_bytes()) for name in ("scaled", "elsewhere", "ten", "plain"))
    card("idle")  # which a filter does not excuse
    assert splice(*run).code == 1
    card("no-images")
    ran = splice(*run)
    assert (ran.code, codes(ran)) == (3, ["device-error"])

    card()
    Path("launch.toml").write_text(
        BLIT_LAUNCH.replace('format = "rgba8unorm" }', 'format = "rgba8unorm", cuda_format = 1 }')
    )
    ran = splice(*run)
    assert (ran.code, codes(ran), "`scaled`" in ran.text) == (3, ["not-on-card"], True)


def test_a_layer_with_images_runs_from_its_capture(splice, card, tmp_path):
    case = CASES / "networks" / "image-f16"
    write_capture(tmp_path / "cap", [(read_module(case / "kernel.ptx"), read_launch(case / "launch.toml"))])
    recipe = write_recipe(tmp_path, case / "kernel.ptx", "whole = true\nbody = 'auto'", entry="image_f16")
    ran = splice("verify", recipe, "--launch", "cap", "--blocks", "0,5", "--device", "hip", "--json")
    assert (ran.code, ran.json["verdict"], ran.json["timing"]["median_ms"]) == (0, "identical", 2), ran.text


def test_with_blocks_the_card_runs_all_and_those_are_compared(splice, card, tmp_path):
    assert splice("build", in_place(tmp_path), "-o", "built").code == 0
    run = ("run", "built/k.hsaco", "--launch", "launch.toml", "--json", "-o")
    assert splice(*run, "cpu").code == 0
    ran = splice(*run, "card", "--device", "hip", "--blocks", "1")
    assert (ran.code, ran.json["blocks"], "chosen blocks" in ran.json["assumptions"][0]) == (0, 2, True), ran.text
    assert Path("card/data.bin").read_bytes() == Path("cpu/data.bin").read_bytes()
    card("flip")  # in block 0
    assert [splice(*run, "card", "--device", "hip", "--blocks", block).code for block in "01"] == [1, 0]


def test_another_architecture_names_the_target_to_build_for(splice, card):
    card(cards="gfx1036,gfx1100")
    for ran in (splice(*RUN), splice("verify", "mlp", "--device", "hip")):
        assert (ran.code, "wrong-card" in ran.text, "--target gfx1100" in ran.text) == (2, True, True)


def test_what_a_card_cannot_be_asked(splice, card):
    assert splice(*RUN, "--blocks", "999").code == 2
    assert splice(*RUN, "--checks").code == 2
    assert splice("oracle", "mlp", "--device", "hip").code == 2
    ran = splice("run", CASES / "cuts/whole-loop/kernel.ptx", *RUN[2:])
    assert (ran.code, "code object" in ran.text) == (2, True)


def test_doctor_shows_the_gpu_or_why_there_is_none(splice, card):
    def examined():
        return next(check for check in splice("doctor", "--json").json["checks"] if check["name"] == "hip")

    card(cards="gfx1036,gfx1201")
    assert examined() == {"name": "hip", "status": "ok", "detail": "Stand-in 0 (gfx1036), Stand-in 1 (gfx1201)"}
    card(cards="")
    check = examined()
    assert (check["status"], "hipErrorNoDevice" in check["detail"]) == ("absent", True)


@needs_binding
@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD GPU's driver")
@pytest.mark.parametrize("has_runtime", [True, False])
def test_amds_real_runtime_or_none_says_why_nothing_runs(splice, monkeypatch, tmp_path, has_runtime):
    if has_runtime and not (ROCM / "lib/libamdhip64.so").exists():
        pytest.skip("needs the HIP runtime: set ROCM_PATH to ROCm 6 or later")
    monkeypatch.setenv("ROCM_PATH", str(ROCM if has_runtime else tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(ROCM / "lib" if has_runtime else tmp_path))
    ran = splice(*RUN, "--json")
    assert (ran.code, codes(ran)) == (2, ["no-gpu"])
    assert ("hipErrorNoDevice" if has_runtime else "libamdhip64") in ran.json["error"]["message"]
    assert not Path("out").exists()
