"""Recipes for the shaders, and copies of their parts with a fault planted."""

from importlib.util import find_spec

import pytest

from tests.helpers import ROOT
from tests.templates.support import template_recipe

needs_glslang = pytest.mark.skipif(not find_spec("slangpy"), reason="needs the extra `vulkan`")


def shader_recipe(folder, layer="dec0", cut="", **more):
    return template_recipe(folder, layer, f"language = 'glsl'\n{cut}", **more)


def planted(folder, part, right, wrong):
    """The line of a cut that makes it use a changed copy of one of splicer/vulkan/swin."""
    text = (ROOT / "splicer" / "vulkan" / "swin" / part).read_text()
    assert text.count(right) == 1
    (folder / "own" / "swin").mkdir(parents=True, exist_ok=True)
    (folder / "own" / "swin" / part).write_text(text.replace(right, wrong))
    return "include = ['own']"
