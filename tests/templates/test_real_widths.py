"""Both languages at the real layers' widths and heads, against the samples' own sources compiled at those sizes."""

import shutil
import subprocess

import pytest

from extracted.samples import launches
from extracted.samples.launches import LaunchText, block_fields, matrix, vector
from tests.helpers import SAMPLES
from tests.templates.support import template_recipe
from tests.vulkan.support import needs_glslang

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]

ROLLED = '_Pragma("unroll 1") for (int {0} = 0; {0} < {1}; ++{0}) {{'


def block_changes(heads):
    return {
        "BlockLayout<8 * N, 2>": f"BlockLayout<8 * N, {heads}>",
        "perceptron<2>": f"perceptron<{heads}>",
        "EACH(h, 2) {\n        const u8* head": ROLLED.format("h", heads) + " const u8* head",
        "EACH(b, Layout::BRANCHES) {": ROLLED.format("b", "Layout::BRANCHES"),
    }


def encoder_changes(width, merged, heads):
    planes = width // 32
    return {
        "BlockLayout<64, 2>": f"BlockLayout<{width}, {heads}>",
        "256 * 96 + 2 * 96": str((4 * width + 2) * merged),
        "static_assert(WH + 64 * 16 + 2 * 16 == 96480);": "",
        "Codes<1, 8>": f"Codes<1, {4 * planes}>",
        "Codes<4, 2>": f"Codes<4, {planes}>",
        "EACH(dy, 2) EACH(k, 2)": f"EACH(dy, 2) EACH(k, {planes})",
        "[4 * dy + k]": f"[dy * {2 * planes} + k]",
        "[4 * dy + 2 + k]": f"[dy * {2 * planes} + {planes} + k]",
        "load_codes<6, 2>": f"load_codes<6, {planes}>",
        "linear<12>": f"linear<{merged // 8}>",
    }


def decoder_changes(width, below):
    planes = width // 32
    return {
        "64 * 128 + 2 * 128": str((below + 2) * 4 * width),
        "static_assert(BLOCK + BlockLayout<32, 2>::SIZE == 47872);": "",
        "100 * 32": f"100 * {width}",
        "linear<16>(load_below<2>": f"linear<{width // 2}>(load_below<{below // 32}>",
        "return k; }, [](int) { return 0;": f"return k / {planes}; }}, [](int k) {{ return k % {planes};",
        "Values<4, 4> block": f"Values<4, {width // 8}> block",
        "patch.tokens<6, 1>": f"patch.tokens<6, {planes}>",
    }


def compiled(folder, layer, changes, heads):
    shutil.copytree(SAMPLES, folder, ignore=shutil.ignore_patterns("*.ptx"))
    for name, replacements in ((f"{layer}.cu", changes), ("swin.cuh", block_changes(heads))):
        text = (SAMPLES / name).read_text()
        for old, new in replacements.items():
            assert old in text
            text = text.replace(old, new)
        (folder / name).write_text(text)
    command = ["nvcc", "-ptx", "-arch=sm_89", "-std=c++17", f"{layer}.cu", "-o", "layer.ptx"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "layer.ptx"


@pytest.fixture(scope="module")
def kernels():
    """So that the two languages share one compilation."""
    return {}


@pytest.mark.parametrize("language", ["hip", pytest.param("glsl", marks=needs_glslang)])
@pytest.mark.parametrize(
    ("layer", "width", "outer", "heads", "target"),
    [
        ("enc1", 160, 160, 8, "gfx1201"),
        ("dec0", 96, 128, 4, "gfx1100"),
        pytest.param("enc1", 128, 160, 4, "gfx1201", marks=pytest.mark.exhaustive),
    ],
)
def test_a_wide_layer(splice, tmp_path, monkeypatch, kernels, language, layer, width, outer, heads, target):
    block = list(block_fields(width, heads))
    if layer == "enc1":
        fields = [
            *block,
            matrix("Wm", 4 * width, outer),
            vector("bm", outer),
            matrix("Wh", width, 16),
            vector("bh", 16),
        ]
        changes = encoder_changes(width, outer, heads)
    else:
        fields = [matrix("We", outer, 4 * width), vector("be", 4 * width), *block]
        changes = decoder_changes(width, outer)
    monkeypatch.setitem(launches.WEIGHTS, layer, fields)
    tokens = LaunchText.tokens
    allocate = LaunchText.allocate
    # Every buffer of the arena gets room for the widest tokens.
    monkeypatch.setattr(LaunchText, "tokens", lambda launch, name, size: tokens(launch, name, 5 * size))
    monkeypatch.setattr(LaunchText, "allocate", lambda launch, size: allocate(launch, 3 * size))
    if layer not in kernels:
        kernels[layer] = compiled(tmp_path / "source", layer, changes, heads)

    outer_name = "MERGED_WIDTH" if layer == "enc1" else "INPUT_WIDTH"
    cut = f"language = '{language}'\ndefines = {{ WIDTH = {width}, {outer_name} = {outer}, HEADS = {heads} }}"
    ran = splice("verify", template_recipe(tmp_path, layer, cut, ptx=kernels[layer]), "--target", target, "--json")
    assert ran.json["verdict"] == "identical", ran.text
