import random

import pytest

from splicer.api.compare import compare
from splicer.support.errors import SpliceError
from tests.oracle.kernels import codes

ARENA, WEIGHTS, PIXELS = bytes(range(256)) * 4, b"w" * 64, b"\x00\x3c" * 16


def folder(path, files):
    path.mkdir()
    for name, data in files.items():
        (path / name).write_bytes(data)
    return path


def launch(number, base=0x7F00, arena=ARENA, pixels=PIXELS, argument=8, kernel="swin_enc1"):
    stem = f"launch-{number:03}-{kernel}-arg"
    return {
        f"{stem}{argument:03}-buffer-base0x{base:x}+0x{argument:x}-fmt-1.bin": arena,
        f"{stem}040-buffer-base0x{base + 0x9000:x}+0x0-fmt-1.bin": WEIGHTS,
        f"{stem}112-surface-2x2x4-fmt16.bin": pixels,
    }


@pytest.fixture
def compared(splice, tmp_path):
    def run(first, second, *options):
        return splice("compare", folder(tmp_path / "a", first), folder(tmp_path / "b", second), "--json", *options)

    return run


def test_launch_numbers_and_addresses_may_shift(compared):
    ran = compared(launch(3), launch(12, base=0x5500))
    assert (ran.code, ran.json["verdict"], ran.json["compared_bytes"]) == (0, "identical", 1024 + 64 + 32)


def test_an_allocation_dumped_under_another_argument_is_compared(compared):
    ran = compared(launch(3), launch(3, argument=48, arena=ARENA[:-1] + b"x"))
    first = ran.json["first_difference"]
    assert (ran.code, first["buffer"], first["offset"]) == (1, "swin_enc1 #0 arg008/arg048 buffer", 1023)
    assert ran.json["problems"] == []


def test_launches_past_999_keep_their_order(compared):
    second = ARENA[::-1]
    assert compared(launch(999) | launch(1000, arena=second), launch(5) | launch(6, arena=second)).code == 0


def test_the_earliest_launch_is_the_first_difference(compared):
    first = launch(1, kernel="z") | launch(2, kernel="a")
    second = launch(1, kernel="z", pixels=PIXELS[:-2] + b"\x02\x3c") | launch(2, kernel="a", arena=ARENA[::-1])
    difference = compared(first, second).json["first_difference"]
    assert (difference["buffer"], difference["offset"], difference["ulps"]) == ("z #0 arg112 surface", 30, 2)


@pytest.mark.parametrize("files", [launch, lambda _, arena: {"arena.bin": arena}], ids=["d4r", "ours"])
def test_unequal_lengths_never_pass(compared, files):
    ran = compared(files(1, arena=ARENA), files(1, arena=ARENA[:512]))
    assert (ran.code, ran.json["first_difference"]["kind"]) == (1, "length")


@pytest.mark.parametrize("swap", [1, -1])
@pytest.mark.parametrize(
    "sides",
    [
        (launch(1), dict(list(launch(1).items())[1:])),
        (launch(1) | launch(2), launch(1)),  # another number of frames
        (launch(1), {}),
        ({"a.bin": b"1", "b.bin": b"2"}, {"a.bin": b"1"}),
    ],
)
def test_missing_files_never_pass(compared, sides, swap):
    ran = compared(*sides[::swap])
    assert (ran.code, codes(ran)) == (3, {"missing-file"})


@pytest.mark.parametrize("files", [{}, {"a.bin": b""}, {"notes.txt": b"same"}])
def test_empty_folders_never_pass(compared, files):
    ran = compared(files, files)
    assert (ran.code, codes(ran)) == (3, {"nothing-compared"})


@pytest.mark.parametrize("files", [launch(1, pixels=PIXELS[:8]), launch(1, arena=b"")])
def test_files_cut_off_alike_never_pass(compared, files):
    ran = compared(files, files)
    assert (ran.code, codes(ran)) == (3, {"damaged-file"})


@pytest.mark.parametrize(("kernel", "code"), [("enc1", 0), ("dec0", 1), ("enc9", 3)])
def test_choosing_a_kernel(compared, kernel, code):
    first, second = (launch(1) | launch(2, kernel="dec0", arena=arena) for arena in (ARENA, ARENA[::-1]))
    assert compared(first, second, "--kernel", kernel).code == code


def test_two_files_and_things_that_cannot_be_paired(splice, tmp_path):
    folder(tmp_path / "ours", {"a.bin": b"12", "b.bin": b"13"})
    folder(tmp_path / "theirs", launch(1))
    ran = splice("compare", "ours/a.bin", "ours/b.bin")
    assert ran.code == 1
    assert "at byte 1" in ran.text
    for other in ("theirs", "ours/a.bin", "nowhere"):
        assert splice("compare", "ours", other).code == 2


def test_no_damaged_folder_passes_or_crashes(tmp_path):
    chance, whole = random.Random(3), launch(1) | launch(2, arena=ARENA[::-1])
    reference = folder(tmp_path / "whole", whole)
    for turn in range(150):
        files = dict(whole)
        name = chance.choice(list(files))
        data, at = files.pop(name), chance.randrange(len(name))
        data = chance.choice([data[:-1], data + b"\0", b"", b"?" + data[1:]])
        if turn % 2:
            name = name[:at] + chance.choice(["", "9" * 30, "-", "é", "x"]) + name[at + 1 :]
        try:
            verdict = compare(reference, folder(tmp_path / str(turn), files | {name: data})).verdict.name
        except SpliceError:
            continue
        assert verdict != "identical", name
