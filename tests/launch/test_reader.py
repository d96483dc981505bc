"""Launch files and their seeded fills."""

import hashlib
import subprocess
import sys

import numpy as np
import pytest

from splicer.launch import Buffer, Fill, Pointer, Scalar, Texture, read_launch
from splicer.launch.contents import contents
from splicer.numerics.formats import FORMATS, decode
from splicer.support.errors import SpliceError

TEXT = """entry = "k"
grid = [2, 3]
block = [33]
[buffers.a]
file = "a.bin"
size = 8
fill = [{ type = "u16", value = 258, offset = 4 }, { type = "s8", value = -1, offset = 7, count = 1 }]
[images.src]
width = 2
height = 1
format = "rg16f"
[[params]]
0 = { buffer = "a", offset = 4 }
8 = { f32 = 1 }
16 = { texture = "src" }
"""


@pytest.fixture
def write(tmp_path):
    def written(text):
        (tmp_path / "a.bin").write_bytes(b"abc")
        (tmp_path / "launch.toml").write_text(text)
        return tmp_path / "launch.toml"

    return written


def test_a_launch_is_read_whole(write):
    launch = read_launch(write(TEXT))
    assert (launch.grid, launch.warps, launch.block_at(5)) == ((2, 3, 1), 2, (1, 2, 0))
    assert launch.params == ({0: Pointer("a", 4), 8: Scalar("f32", 1.0), 16: Texture("src")},)
    assert contents(launch.buffers["a"]).tobytes() == b"abc\0\2\1\2\xff"
    assert contents(launch.images["src"]).tobytes() == bytes(8)


def test_reading_imports_no_numpy(write):
    script = "import sys, pathlib, splicer.launch as m; m.read_launch(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", script, write(TEXT)], text=True).split()


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("[2, 3]", "[2, 0]", 2, "positive"),
        ("[33]", "[64, 64]", 3, "limit"),
        ("buffers.a", 'buffers."../a"', 4, "file's name"),
        ("a.bin", "b.bin", 5, "no such file"),
        ("size = 8", "size = 2", 6, "more than"),
        ("count = 1", "count = 2", 7, "reaches byte 9"),
        ("value = -1", "value = 200", 7, "does not fit"),
        ("value = 258", "value = 1, std = 1", 7, "two distributions"),
        ("images.src", "images.A", 8, "two buffers or images"),
        ("rg16f", "rgb16f", 11, "unknown format"),
        ("offset = 4 }\n", "offset = 9 }\n", 13, "only 8 bytes"),
        ("8 = { f32", "4 = { f32", 14, "overlaps"),
        ('"src" }', '"scr" }', 15, "no image"),
    ],
)
def test_a_mistake_is_shown_at_its_line(write, old, new, line, message):
    with pytest.raises(SpliceError, match=message) as caught:
        read_launch(write(TEXT.replace(old, new)))
    assert caught.value.diagnostic.line == line


def filled(count, fill):
    return contents(Buffer(count, fills=(fill,)))


@pytest.mark.parametrize("name", FORMATS)
def test_float_fills_have_their_distributions(name):
    normal = decode(filled(80_000, Fill(name, 1, mean=1, std=2)).view(FORMATS[name].dtype), name)
    assert (normal.mean(), normal.std()) == pytest.approx((1, 2), abs=0.06)
    uniform = decode(filled(80_000, Fill(name, 1, min=-1, max=3)).view(FORMATS[name].dtype), name)
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((-1, 1, 3), abs=0.06)


def test_an_integer_range_includes_both_ends():
    assert set(filled(400, Fill("s16", min=-2, max=1)).view("<i2").tolist()) == {-2, -1, 0, 1}


def test_a_long_fill_starts_as_a_short_one_does():
    fill = Fill("e4m3", 4, std=1)
    np.testing.assert_array_equal(filled(600_000, fill)[:20_000], filled(20_000, fill))


def test_fills_never_change():
    fills = [Fill("u32", 1), Fill("f16", 2, std=3), Fill("f32", 3, min=0, max=1), Fill("s8", 4, min=-5, max=5)]
    assert hashlib.sha256(b"".join(filled(4096, fill) for fill in fills)).hexdigest()[:16] == "acaf04e2cdb15de7"
