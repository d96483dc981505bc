import random
import struct

import pytest

from splicer.launch import Pointer
from splicer.launch.capture import Capture, load_launch
from splicer.ptx import read_module
from splicer.support.errors import SpliceError
from tests.helpers import CASES, write_recipe

CASE = CASES / "networks" / "image-f16"
MANIFEST = """kernel image_f16
launch 3 2 1 32 1 1 0
args 48
alloc 0 0x7f3a00000000 {size}
pointer 8 0 512
texture 16
texture 24
surface 32
surface 40
"""
IMAGES = {
    "016-texture-20x12x4": "colour.bin",
    "024-texture-10x6x4": "history.bin",
    "032-surface-20x12x4": "expected/raw.bin",
    "040-surface-20x12x4": "expected/formatted.bin",
}


@pytest.fixture
def capture(tmp_path):
    """The recorded case as d4r would capture it, with a dump that also holds an earlier launch of other images."""
    replay, dump = tmp_path / "replay-000012-image_f16", tmp_path / "dump"
    replay.mkdir()
    dump.mkdir()
    allocation = bytes(512) + (CASE / "weights.bin").read_bytes()
    (replay / "alloc-0.bin").write_bytes(allocation)
    (replay / "args.bin").write_bytes(struct.pack("<2i5Q", 20, 12, 0x7F3A00000200, 1, 2, 3, 4))
    (replay / "manifest.txt").write_text(MANIFEST.format(size=len(allocation)), newline="\r\n")
    (replay / "sampling.toml").write_text("[arg024]\nfilter = 'linear'\n")
    for name, file in IMAGES.items():
        data = (CASE / file).read_bytes()
        (dump / f"launch-012-image_f16-arg{name}-fmt16.bin").write_bytes(data)
        (dump / f"launch-003-image_f16-arg{name}-fmt16.bin").write_bytes(bytes(len(data)))
    return Capture(replay, dump)


@pytest.fixture(scope="module")
def module():
    return read_module(CASE / "kernel.ptx")


def test_a_capture_runs_as_its_launch_file_does(splice, tmp_path, capture):
    assert splice("run", CASE / "kernel.ptx", "--launch", CASE / "launch.toml", "-o", "file").code == 0
    ran = splice("run", CASE / "kernel.ptx", "--launch", capture.folder, "--images", capture.images, "-o", "replay")
    assert ran.code == 0, ran.text
    for ours, theirs in (("raw", "arg032"), ("formatted", "arg040")):
        assert splice("compare", f"file/{ours}.bin", f"replay/{theirs}.bin").code == 0


@pytest.mark.parametrize("command", ["verify", "oracle"])
def test_chosen_blocks_of_a_capture_are_verified(splice, tmp_path, capture, command):
    recipe = write_recipe(tmp_path, CASE / "kernel.ptx", "phases = [1, 2]\nbody = 'ptx'", entry="image_f16")
    ran = splice(command, recipe, "--launch", capture.folder, "--images", capture.images, "--blocks", "1:2", "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "identical"), ran.text
    assert "2 of 6 blocks" in ran.json["comparisons"][0]
    assert any("arg016: point sampling" in assumption for assumption in ran.json["assumptions"])


def test_surfaces_do_not_start_with_the_dumped_answer(capture, module):
    launch = load_launch(capture, module)
    assert launch.images["arg032"].file is None
    assert launch.params[0][8] == Pointer("alloc-0", 512)


def test_arguments_are_divided_among_several_parameters(tmp_path):
    (tmp_path / "manifest.txt").write_text(
        "kernel k\nlaunch 1 1 1 32 1 1 0\nargs 16\nalloc 4 0x10 8\npointer 0 4 0\npointer 8 4 8\n"
    )
    (tmp_path / "args.bin").write_bytes(bytes(16))
    (tmp_path / "alloc-4.bin").write_bytes(bytes(8))
    launch = load_launch(tmp_path, read_module(CASES / "cuts" / "whole-loop" / "kernel.ptx"))
    assert launch.params == ({0: Pointer("alloc-4", 0)}, {0: Pointer("alloc-4", 8)})


def test_a_capture_with_images_asks_for_them(capture, module):
    capture.images.rename(capture.images.with_name("elsewhere"))
    with pytest.raises(SpliceError, match=r"D4R_CUDA_LAUNCH_DUMP_DIR.*--images"):
        load_launch(capture.folder, module)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("kernel image_f16", "kernel other", "no entry"),
        ("launch 3 2 1 32 1 1 0", "", "no `launch` line"),
        ("launch 3 2", "launch 0 2", "no thread"),
        ("launch 3 2", "launch 99999 99999", "limit"),
        ("32 1 1 0", "32 64 1 0", "limit"),
        ("args 48", "args 40", "args.bin holds 48"),
        ("args 48", "args 48\nargs 48", "a second"),
        ("0x7f3a00000000 ", "0x7f3a00000000 99999999", "holds"),
        ("alloc 0", "alloc 1", "is missing"),
        ("pointer 8 0 512", "pointer 8 1 512", "no allocation 1"),
        ("pointer 8 0 512", "pointer 8 0 99999999", "into an allocation"),
        ("pointer 8 0 512", "pointer 44 0 0", "8 bytes at 44"),
        ("pointer 8 0 512", "pointer 12 0 0", "overlaps"),
        ("pointer 8 0 512", "pointer -8 0 0", "should read"),
        ("surface 40", "texture 40", "no file for this texture"),
        ("surface 40", "image 40", "unknown line"),
    ],
)
def test_a_wrong_manifest_is_refused(capture, module, old, new, said):
    path = capture.folder / "manifest.txt"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SpliceError, match=said):
        load_launch(capture, module)


def test_images_of_an_unknown_launch_or_size_are_refused(capture, module):
    next(capture.images.glob("launch-012-*arg016*")).write_bytes(b"short")
    with pytest.raises(SpliceError, match="an image of that shape"):
        load_launch(capture, module)
    renamed = capture.folder.rename(capture.folder.with_name("replay-000013-image_f16"))
    with pytest.raises(SpliceError, match="none with the capture's number"):
        load_launch(Capture(renamed, capture.images), module)


def test_damaged_manifests_never_crash(capture, module):
    chance, path = random.Random(4), capture.folder / "manifest.txt"
    whole, refused = path.read_bytes(), 0
    for _ in range(400):
        at = chance.randrange(len(whole))
        junk = chance.choice([b"", b" ", b"\n", b"9" * 19, b"9" * 5000, b"0x", b"\0", b"\xff", b"-", "²".encode()])
        path.write_bytes(whole[:at] + junk + whole[at + chance.choice([0, 1, 9, 999]) :])
        try:
            load_launch(capture, module)
        except SpliceError:
            refused += 1
    assert refused > 300
