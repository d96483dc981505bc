"""`splice compare` of a run with d4r's dump. The dump here is an H100's, so the run is told to round as one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from extracted.samples.capture import write_capture
from splicer.launch import read_launch
from splicer.ptx import read_module
from tests.helpers import HEADER, ROOT, SAMPLES
from tests.launch.frames import CASE, dumped, redump, write_frames


@pytest.fixture
def capture(tmp_path):
    return write_frames(tmp_path / "cap")


@pytest.fixture
def compared(splice, capture):
    def run_and_compare(*flags, launch=capture, ptx=CASE / "kernel.ptx"):
        ran = splice("run", ptx, "--launch", launch, "--numerics", "hopper", "-o", "out", *flags)
        assert ran.code == 0, ran.text
        return splice("compare", "out", capture, "--json")

    return run_and_compare


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def codes(ran):
    return {problem["code"] for problem in ran.json["problems"]}


def test_a_run_agrees_with_the_gpus_dump_and_textures_do_not_count(splice, compared, capture):
    ran = compared()
    assert (ran.code, [file["name"] for file in ran.json["files"]]) == (0, ["alloc-0", "arg032", "arg040"])
    assert ran.json["compared_bytes"] == sum(dumped(capture, argument).stat().st_size for argument in (8, 32, 40))
    assert "launch 12 of image_f16" in ran.json["comparisons"][0]
    assert splice("compare", capture / "dump", "out").code == 0
    assert splice("compare", capture, capture / "dump").code == 0


@pytest.mark.parametrize(("argument", "name"), [(8, "alloc-0"), (40, "arg040")])
def test_one_bit_differs_in_either_order(splice, compared, capture, argument, name):
    flip(dumped(capture, argument), 600)
    ran = compared()
    first = ran.json["first_difference"]
    assert (ran.code, first["buffer"], first["offset"], first["count"]) == (1, name, 600, 1)
    turned = splice("compare", capture, "out", "--json").json["first_difference"]
    assert (turned["expected"], turned["found"]) == (first["found"], first["expected"])


def test_a_run_meets_its_own_launch_of_several(compared, capture):
    """The first frame's history was not filtered, and its dump here is the second's."""
    ran = compared(launch=capture / "replay/replay-000003-image_f16")
    assert (ran.code, "launch 3 of" in ran.json["comparisons"][0]) == (1, True)


def test_chosen_blocks_are_compared_where_they_wrote(compared, capture):
    ran = compared("--blocks", "0")
    assert ran.code == 0
    assert 0 < ran.json["compared_bytes"] < 1920
    flip(dumped(capture, 40), 1)
    assert compared("--blocks", "0").code == 1
    assert compared("--blocks", "5").code == 0


def test_pixels_that_the_run_left_blank_are_in_doubt(compared, capture):
    for manifest in capture.glob("replay/*/manifest.txt"):
        manifest.write_text(manifest.read_text().replace("launch 3 2", "launch 3 1"))
    ran = compared()
    assert (ran.code, codes(ran)) == (3, {"unknown-surface"})


def test_a_run_that_wrote_nothing_is_no_match(compared, capture):
    for argument in (32, 40):
        dumped(capture, argument).write_bytes(bytes(1920))
    Path("idle.ptx").write_text(HEADER + ".visible .entry image_f16(.param .align 8 .b8 p[48]) { ret; }")
    ran = compared(ptx="idle.ptx")
    assert (ran.code, codes(ran)) == (3, {"nothing-compared"})


def test_what_the_dump_lacks_is_no_match(splice, compared, capture):
    assert compared().code == 0
    assert splice("compare", "out", capture, "--kernel", "other").code == 3
    dumped(capture, 32).write_bytes(b"")
    assert splice("compare", "out", capture).code != 0
    dumped(capture, 32).unlink()
    assert codes(splice("compare", "out", capture, "--json")) == {"missing-file"}
    for path in capture.glob("dump/*image_f16*"):
        path.unlink()
    assert codes(splice("compare", "out", capture, "--json")) == {"nothing-compared"}
    shutil.rmtree(capture / "dump")
    ran = splice("compare", "out", capture)
    assert (ran.code, "D4R_CUDA_LAUNCH_DUMP_DIR" in ran.text) == (2, True)


@pytest.mark.parametrize("argument", [8, 40])
def test_a_dump_that_is_cut_off_is_no_fault_of_the_model(splice, compared, capture, argument):
    path = dumped(capture, argument)
    assert compared().code == 0
    path.write_bytes(path.read_bytes()[:600])
    ran = splice("compare", "out", capture, "--json")
    assert (ran.code, codes(ran), ran.json["warnings"]) == (3, {"damaged-file"}, [])


def test_a_ten_bit_surface_meets_its_packed_dump(compared, capture):
    redump(capture, 40, "surface-20x12x4-fmt80", bytes(20 * 12 * 4))
    compared()
    pixels = np.fromfile("out/arg040.bin", np.float32).reshape(-1, 4).clip(0, 1)
    red, green, blue, alpha = np.rint(pixels * [1023, 1023, 1023, 3]).astype(np.uint32).T
    dumped(capture, 40).write_bytes((red | green << 10 | blue << 20 | alpha << 30).astype("<u4").tobytes())
    assert red.any()
    assert compared().code == 0
    assert compared("--blocks", "1").code == 0
    flip(dumped(capture, 40), 4 * int(red.argmax()))
    assert compared().code == 1


def test_a_run_without_its_record_is_paired_by_name_if_one_launch_fits(splice, compared, capture):
    compared()
    Path("out/.splice-run").write_text("{}")
    assert splice("compare", "out", capture).code == 2
    Path("out/.splice-run").unlink()
    assert splice("compare", "out", capture).code == 2
    for path in capture.glob("dump/launch-003-*"):
        path.unlink()
    assert splice("compare", "out", capture, "--kernel", "image").code == 0


def test_a_launch_files_run_is_paired_by_argument(splice, tmp_path):
    launch = ROOT / "recipes/mlp.launch.toml"
    write_capture(tmp_path / "made", [(read_module(SAMPLES / "mlp.ptx"), read_launch(launch))])
    assert splice("run", SAMPLES / "mlp.ptx", "--launch", launch, "-o", "out").code == 0
    assert splice("compare", "made", "out").code == 0
    flip(dumped(tmp_path / "made", 16, 1), 0)
    assert splice("compare", "made", "out").code == 1
