"""Other widths and branch counts, against the samples' own sources compiled at those sizes."""

import shutil
import subprocess

import pytest

from extracted.samples import launches
from extracted.samples.launches import block_fields, matrix, vector
from tests.helpers import SAMPLES
from tests.templates.support import template_recipe

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]

THREE_BRANCHES = {"BRANCHES = C / 8": "BRANCHES = 3"}
NARROW_ENCODER = {
    "BlockLayout<64, 2>::SIZE, WH = WM + 256 * 96 + 2 * 96": "BlockLayout<32, 2>::SIZE, WH = WM + 128 * 64 + 2 * 64",
    "static_assert(WH + 64 * 16 + 2 * 16 == 96480);": "",
    "Codes<1, 8>": "Codes<1, 4>",
    "Codes<4, 2>": "Codes<4, 1>",
    "EACH(dy, 2) EACH(k, 2)": "EACH(dy, 2) EACH(k, 1)",
    "[4 * dy + k]": "[2 * dy]",
    "[4 * dy + 2 + k]": "[2 * dy + 1]",
    "load_codes<6, 2>": "load_codes<6, 1>",
    "linear<12>": "linear<8>",
}
WIDE_DECODER = {
    "64 * 128 + 2 * 128": "32 * 256 + 2 * 256",
    "static_assert(BLOCK + BlockLayout<32, 2>::SIZE == 47872);": "",
    "100 * 32": "200 * 32",
    "linear<16>(load_below<2>": "linear<32>(load_below<1>",
    "return k; }, [](int) { return 0;": "return k / 2; }, [](int k) { return k % 2;",
    "Values<4, 4> block = swin_block(patch.tokens<6, 1>": "Values<4, 8> block = swin_block(patch.tokens<6, 2>",
}


def compiled(folder, layer, changes):
    shutil.copytree(SAMPLES, folder / "source", ignore=shutil.ignore_patterns("*.ptx"))
    for name, replacements in ((f"{layer}.cu", changes), ("swin.cuh", THREE_BRANCHES)):
        text = (SAMPLES / name).read_text()
        for old, new in replacements.items():
            assert old in text
            text = text.replace(old, new)
        (folder / "source" / name).write_text(text)
    command = ["nvcc", "-ptx", "-arch=sm_89", "-std=c++17", f"{layer}.cu", "-o", "layer.ptx"]
    subprocess.run(command, cwd=folder / "source", check=True)
    return folder / "source" / "layer.ptx"


def three_branches(width):
    return list(block_fields(width, heads=2))[: -3 * (width // 8 - 3)]


def assert_identical(splice, recipe, target):
    assert splice("check", recipe, "--json").json["warnings"] == []
    ran = splice("verify", recipe, "--target", target, "--json")
    assert ran.json["verdict"] == "identical", ran.text


def test_a_narrow_encoder(splice, tmp_path, monkeypatch):
    fields = [*three_branches(32), matrix("Wm", 128, 64), vector("bm", 64), matrix("Wh", 32, 16), vector("bh", 16)]
    monkeypatch.setitem(launches.WEIGHTS, "enc1", fields)
    ptx = compiled(tmp_path, "enc1", NARROW_ENCODER)
    recipe = template_recipe(tmp_path, "enc1", "defines = { WIDTH = 32, BRANCHES = 3 }", ptx=ptx)
    assert_identical(splice, recipe, "gfx1100")


def test_a_wide_decoder(splice, tmp_path, monkeypatch):
    monkeypatch.setitem(launches.WEIGHTS, "dec0", [matrix("We", 32, 256), vector("be", 256), *three_branches(64)])
    usual = launches.decoder_params
    monkeypatch.setattr(launches, "decoder_params", lambda *launch, below, skip: usual(*launch, below=32, skip=64))
    ptx = compiled(tmp_path, "dec0", WIDE_DECODER)
    recipe = template_recipe(tmp_path, "dec0", "defines = { WIDTH = 64, INPUT_WIDTH = 32, BRANCHES = 3 }", ptx=ptx)
    assert_identical(splice, recipe, "gfx1201")
