"""Recipes and launches for the templates, and copies of their headers with a fault planted."""

from extracted.samples import launches
from tests.helpers import ROOT, SAMPLES, write_recipe

TEMPLATES = {"enc1": "swin_encoder", "dec0": "swin_decoder"}


def write_launch(folder, layer, width=11, height=9, shift=(4, 2)):
    (folder / "launch.toml").write_text(getattr(launches, layer)(width, height, shift))
    return folder / "launch.toml"


def template_recipe(folder, layer="dec0", cut="", *, more="", ptx=None, template=None):
    lines = f"whole = true\ntemplate = '{template or TEMPLATES[layer]}'\n{cut}"
    entry, launch = f"cuda_dldn_engine_swin_{layer}_kernel", write_launch(folder, layer)
    return write_recipe(folder, ptx or SAMPLES / f"{layer}.ptx", lines, entry=entry, launch=launch, more=more)


def planted(folder, header, right, wrong):
    """The line of a cut that makes it use a changed copy of one of splicer/include/swin."""
    text = (ROOT / "splicer" / "include" / "swin" / header).read_text()
    assert text.count(right) == 1
    (folder / "own" / "swin").mkdir(parents=True, exist_ok=True)
    (folder / "own" / "swin" / header).write_text(text.replace(right, wrong))
    return "include = ['own']"
